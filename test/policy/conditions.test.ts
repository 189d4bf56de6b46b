import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readGuard } from "../../src/guard/guard.js";
import { loadPolicy } from "../../src/policy/load.js";
import { projectRoot } from "../support/command.js";
import { folder } from "../support/folder.js";
import { callerOf, legal, policyFiles, policyOf, reading } from "../support/policy.js";

const allow = "p, acme, *, *, d/*, read, restricted, allow, -";
const deny = "p, acme, *, *, d/*, read, public, deny, -";
const problemOf = (text) =>
  policyOf(text).then(
    () => "loaded",
    ({ message }) => message,
  );

test.each([
  ["amount", "needs one of = != < <= > >="],
  ["amount == 1", 'not "=="'],
  ["amount >", "has no value"],
  ["amount > 10k", "needs a plain number"],
  ["amount > 10,000", "holds a comma"],
  ["amount > 10.000", "write 10000 or 10"],
  ["amount <= 2.500", "write 2500 or 2.5"],
  ["amount > 1 + 2", "no arithmetic"],
  ["amount > 99999999999999999999", "too large"],
  ["code = 007", "if it is text"],
  ["owner = User", "unclear value"],
  ["owner = user.", "unclear value"],
  ["owner = ｕｓｅｒ", "unclear value"],
  ["team = sales*", "no patterns"],
  ["team = 'sales", "not closed"],
  ["a = 1 or b = 2", "write two rules"],
  ["a = 1 AND b = 2", "in lower case"],
  ["a = 1 and", "no clause beside it"],
  ["claim:team = team", "an attribute on the left"],
  ["now > 2027-07-01", "only with < or >="],
  ["now < 2027-02-30", "a real date"],
  ["now < 2027-07-01T09:00", "with its zone"],
  ["holds confidental", "neither in classifications.csv"],
  ["holds web/*/x", "whole last segment"],
  ["a = 1 # why", "a comment"],
  ["team = mÃ¼ller", "damage"],
])("the condition %s is refused with its line and cause", async (when, cause) => {
  const problem = await problemOf({ data: `${allow}\n${deny}, ${when}` });
  expect([problem.slice(0, 12), problem]).toEqual(["data.csv:2: ", expect.stringContaining(cause)]);
});

test("the skill gate takes only time, and a quorum is a small whole number", async () => {
  expect(await problemOf({ skills: "p, *, *, *, x, deny, -, now >= 2027-07-01T09:00+02:00" })).toBe("loaded");
  expect(await problemOf({ skills: "p, *, *, *, x, deny, -, amount > 1" })).toContain('can test only "now"');
  for (const proof of ["approval:a*0", "approval:a*", "approval:a*2*2", "acr:mfa*2", "approval:confirmation"])
    expect(await problemOf({ skills: `p, *, *, *, x, deny, ${proof}` })).toContain("skills.csv:1: unless");
});

test.each([
  ["city = 'São Paulo'", "SA\u0303O PAULO", true],
  ['city = "São Paulo"', "Lima", false],
  ["city != 42", 42, false],
  ["city >= -0.5", -0.5, true],
  ["city = true", true, true],
  ...[[42], Number.NaN, Number.POSITIVE_INFINITY, "42", null, undefined].map((value) => [
    "city != 1",
    value,
    undefined,
  ]),
] as [string, any, boolean | undefined][])("%s is judged for %j, failing closed", async (when, city, isMet) => {
  const outcomeUnder = async (data) =>
    (await policyOf({ data })).data(callerOf(), { ...reading("d/1"), attributes: { city } }).outcome;
  expect([await outcomeUnder(`${allow}, ${when}`), await outcomeUnder(`${allow}\n${deny}, ${when}`)]).toEqual([
    isMet ? "allow" : "deny",
    isMet === false ? "allow" : "deny",
  ]);
});

test("spacing, semicolons and Unicode form do not change a policy", async () => {
  const text = {
    ...legal,
    data: `${legal.data}p, acme, *, user:corp/müller, contracts/*, *, public, deny, -, amount > 10\n`,
  };
  const saved = (change) =>
    policyOf(Object.fromEntries(Object.entries(text).map(([name, rows]) => [name, change(rows)])));
  const { hash } = await policyOf(text);
  const asExcel = (rows) => `\uFEFF${rows.replaceAll(", ", ";").replaceAll("\n", ";;\r\n;;;\r\n")}`;
  for (const change of [asExcel, (rows) => rows.normalize("NFD"), (rows) => rows.replace("amount > 10", "amount>10.0")])
    expect((await saved(change)).hash).toBe(hash);
});

test("a deny holds for a name in either Unicode form, and a damaged name is refused", async () => {
  const denying = (name) => ({ data: `${allow}\n${deny.replace("*, d/", `user:corp/${name}, d/`)}` });
  for (const [inFile, inToken] of [
    ["NFC", "NFD"],
    ["NFD", "NFC"],
  ]) {
    const policy = await policyOf(denying("müller".normalize(inFile)));
    expect(policy.data(callerOf({ user: "user:corp/müller".normalize(inToken) }), reading("d/1")).outcome).toBe("deny");
  }
  for (const name of ["mÃ¼ller", "m√ºller", "oâ€™brien", "Ð˜Ð²Ð°Ð½"])
    expect(await problemOf(denying(name))).toContain("damage");
  for (const name of ["JOÃO", "Åsa", "Úštěk", "françois", "李"]) expect(await problemOf(denying(name))).toBe("loaded");
});

test("a copy of the model from before conditions is still accepted", async () => {
  const model = readFileSync(`${projectRoot}policies/data.conf`, "utf8")
    .replace(", when\n", "\n")
    .replace(/ && \(!p\.when.*/, "");
  expect(model).not.toContain("p.when");
  await expect(loadPolicy(folder({ ...policyFiles(legal), "data.conf": model }))).resolves.toBeDefined();
});

test("a guard takes attributes from its input, with their types", async () => {
  const guardWith = (attributes: string) => {
    const text = `{ guards: shop, name: Shop, description: Shop, version: "1", skills: { order: { description: Orders.,
  input: { type: object, properties: { amount: { type: integer }, by: { type: string } }, additionalProperties: true },
  targets: [{ resource: orders/new, action: place, classification: public, attributes: ${attributes} }] } } }`;
    return readGuard(join(folder({ "guard.yaml": text }), "guard.yaml")).skills[0];
  };
  const skill = guardWith('{ amount: "{amount}", owner: "user:corp/{by}", rush: true }');
  const targetsFor = (input) => skill.targets(input, {} as any);
  expect(skill.attributes).toEqual({ amount: "number", owner: "string", rush: "boolean" });
  expect(targetsFor({ amount: 5, by: "sam" })).toMatchObject([
    { attributes: { amount: 5, owner: "user:corp/sam", rush: true } },
  ]);
  expect(targetsFor({})).toMatchObject([{ attributes: { amount: null, owner: null } }]);
  expect(targetsFor({ amount: 5, Amount: 90_000 })).toBeNull();
  expect(() => guardWith('{ amount: "{total}" }')).toThrow("which the input does not declare");
  expect(() => guardWith("{ amount: {amount} }")).toThrow("in quotes");
});

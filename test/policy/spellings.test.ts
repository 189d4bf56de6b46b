/** A deny holds for every spelling that a common store takes for the same resource. An allow stays exact. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { diffPolicies } from "../../src/review/diff.js";
import { explain } from "../../src/review/explain.js";
import { whoCan } from "../../src/review/who-can.js";
import { callerOf, policyOf, reading } from "../support/policy.js";

const rule = (resource: string, effect = "deny, -") => `p, acme, *, *, ${resource}, read, public, ${effect}\n`;
const allow = (resource: string) => rule(resource, "allow, -");
const denied = ["docs/hr/*", "docs/42", "docs/rémun", "docs/Straße/*", "docs/007", "docs/#board"];
const policy = await policyOf({
  data: [
    allow("docs/*"),
    allow("mail/a"),
    ...denied.map((each) => rule(each)),
    rule("docs/pay/*", "deny, acr:mfa"),
  ].join(""),
});
const outcome = (name: string, fields = {}) => policy.data(callerOf(fields), reading(name)).outcome;

test.each([
  ...[
    "HR/pay",
    "Hr/pay",
    "ｈｒ/pay",
    "h\u200br/pay",
    "h\u00adr/pay",
    "hr./pay",
    "hr /pay",
    " hr/pay",
    "hr／pay",
    "\u200b/hr/pay",
  ],
  ...["42.", "42 ", "042", "0042.", "42?x=1", "42#top", "42/?", "４２", "42.0", "+42", "42\u00a0", "42\ufeff", "7"],
  ...[
    "re\u0301mun",
    "RÉMUN",
    "rémun?x",
    "rémun#",
    "STRASSE/a",
    "straße/a",
    "#BOARD",
    "#board?x",
    "#board#top",
    "HR/...",
  ],
  ...[`a${"\u0301\u200b".repeat(16)}`, `a${"?".repeat(17)}`],
  ...["open/.. /hr/pay", "open/．．/hr/pay", "open/.\u200b./x", "open/..?"],
])("docs/%s is denied", (name) => {
  expect(outcome(`docs/${name}`)).toBe("deny");
});

test.each(["HRM/pay", "hr", "420", "4.2", "402", "42a", "remun", "Report?x", "#general", "70", "a...", "0"])(
  "docs/%s stays allowed",
  (name) => {
    expect(outcome(`docs/${name}`)).toBe("allow");
  },
);

test("an allow covers its own spelling alone", () => {
  expect(["mail/a", "mail/A", "mail/a.", "Docs/a"].map((name) => outcome(name))).toEqual([
    "allow",
    "deny",
    "deny",
    "deny",
  ]);
});

test("a proof lifts a deny under every spelling, and the deny is named", () => {
  expect([outcome("docs/PAY/a"), outcome("docs/PAY/a", { proofs: ["acr:mfa"] })]).toEqual(["needs", "allow"]);
  expect(explain(policy, { caller: callerOf(), target: reading("docs/HR/pay") }).rules).toMatchObject([
    { part: "allows" },
    { part: "denies", place: "data.csv:3" },
  ]);
});

test("where only denies count, a proof lifts one under another spelling, whichever is asked first", async () => {
  const fresh = await policyOf({ data: rule("docs/pay/*", "deny, acr:mfa") });
  const outcomes = ["docs/PAY/a", "docs/pay/a"].map(
    (name) => fresh.dataDenies(callerOf({ proofs: ["acr:mfa"] }), reading(name)).outcome,
  );
  expect(outcomes).toEqual(["allow", "allow"]);
});

test("a resource that would take quadratic time to fold is refused for that", () => {
  const name = `docs/a${"\u0301".repeat(200_000)}${"\u0316".repeat(200_000)}`;
  expect(policy.data(callerOf(), reading(name)).cause).toContain("more than 30 combining");
});

test("any mix of the changes that stores ignore leaves a resource denied", async () => {
  const segment = fc.stringMatching(/^[a-z1-9éßıİΣж][a-z0-9é-]{0,5}$/);
  const changes = [
    (text) => text.toUpperCase(),
    (text) => text.toLowerCase(),
    (text) => text.normalize("NFD"),
    (text) => `${text}.`,
    (text) => `${text} `,
    (text) => [...text].join("\u200d"),
    (text) => text.replace(/^\d+$/, "00$&"),
  ];
  const respelled = fc.tuple(segment, fc.shuffledSubarray(changes));
  const property = fc.asyncProperty(
    fc.array(respelled, { minLength: 1, maxLength: 3 }),
    fc.constantFrom("", "?a", "#b"),
    async (path, suffix) => {
      const strict = await policyOf({ data: allow("d/*") + rule(`d/${path.map(([name]) => name).join("/")}`) });
      const asked = path.map(([name, some]) => some.reduce((text, change) => change(text), name)).join("/");
      expect(strict.data(callerOf(), reading(`d/${asked}${suffix}`)).outcome).toBe("deny");
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 300 });
});

test.each([
  ["docs/HR/*", "docs/hr/*", "docs/HR/other"],
  ["docs/HR/*", "docs/hr/pay", "docs/HR/pay"],
  ["docs/HR/pay", "docs/hr/*", "docs/HR/pay"],
])("a review sees what the server does with an allow for %s and a deny for %s", async (allowed, closed, witness) => {
  const [before, after] = [
    await policyOf({ data: allow(allowed) + rule(closed) }),
    await policyOf({ data: allow(allowed) }),
  ];
  expect(diffPolicies(before, after)).toMatchObject({
    verdict: "widened",
    changes: [{ witness: { target: { resource: witness }, before: { outcome: "deny" }, after: { outcome: "allow" } } }],
  });
  expect(whoCan(before, { gate: "data", object: witness }).grants).toEqual([]);
});

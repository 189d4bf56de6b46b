import fc from "fast-check";
import { expect, test } from "vitest";
import { covers } from "../../src/policy/rule.js";
import { kindOf } from "../../src/review/access/change.js";
import { diffPolicies } from "../../src/review/diff.js";
import { decideRequest, sameAnswer } from "../../src/review/request.js";
import { whoCan } from "../../src/review/who-can.js";
import { randomWhen, read, situationsOf } from "../support/conditions.js";
import { callerOf, policyOf, textOf, world } from "../support/policy.js";

const pick = (...values: string[]) => fc.constantFrom(...values);
const effects = [
  "allow, -",
  "allow, -",
  "allow, -",
  ...["-", "acr:mfa", "approval:p", "approval:p*2", "confirmation"].map((proof) => `deny, ${proof}`),
];
const randomRow = (names: string[]) =>
  fc
    .tuple(
      pick("*", "acme"),
      pick("*", "*", "user:corp/sam", "user:corp/kim", "group:corp/x"),
      pick("d/*", "d/*", "d/1"),
      pick(...effects),
      randomWhen(names),
    )
    .map(
      ([tenant, user, resource, effect, when]) =>
        `p, ${tenant}, *, ${user}, ${resource}, read, ${effect[0] === "a" ? "high" : "low"}, ${effect}${when}`,
    );

/** Callers with one name that rules may mention, or with none. Sam in capitals is Sam only to a condition. */
const people = [
  ...["sam", "kim", "lee", "SAM"].map((name) => ({ user: `user:corp/${name}` })),
  { user: "user:corp/lee", groups: ["group:corp/x"] },
];
const requestsIn = (names: string[]) =>
  situationsOf(names).flatMap(({ attributes, claims, ...rest }) =>
    ["acme", "globex"].flatMap((tenant) =>
      people.flatMap((person) =>
        ["d/1", "d/2"].map((resource) => ({
          caller: callerOf({ tenant, claims, ...person }),
          target: { resource, action: "read", classification: "high", attributes },
          ...rest,
        })),
      ),
    ),
  );

function inScope({ names, except }, value: string) {
  const narrowness = (patterns) =>
    Math.max(
      -1,
      ...patterns.filter((each) => covers(each, value)).map((each) => (each.endsWith("*") ? each.length : 99)),
    );
  return narrowness(names) > narrowness(except);
}

function isIn(region, { caller, target, holds, time }, options) {
  const given = { ...caller, attributes: target.attributes, holds, time };
  return (
    inScope(region.tenants, caller.tenant) &&
    inScope(region.objects, target.resource) &&
    region.classifications.includes(target.classification) &&
    (region.when ?? []).every((range) => range.some((tests) => tests.every((each) => read(each, given, options))))
  );
}

/** Checks that each request is in exactly one region if its answer differs, and in none if it does not. */
function holdAgainstBruteForce(changes, requests, answersOf, chain) {
  const options = { chain, anySpelling: true };
  for (const request of requests) {
    // Whether a bare "holds web/*" takes other spellings depends on the rule's effect, so those are only looked for.
    const isOddlySpelled = request.holds?.[0]?.resource === "WEB/a";
    const [before, after] = answersOf(request);
    const name = request.caller.groups[0] ?? request.caller.user;
    const own = changes.filter((change) => change.alsoIn.length === 0 && inScope(change.users, name));
    const listed = own.filter(
      (change) =>
        isIn(change, request, options) || (isOddlySpelled && isIn(change, request, { chain, anySpelling: false })),
    );
    const agreeing = listed.filter((change) => sameAnswer(change.before, before) && sameAnswer(change.after, after));
    const expected = kindOf(before, after) ? 1 : 0;
    const isRight = isOddlySpelled
      ? agreeing.length >= expected
      : listed.length === expected && agreeing.length === expected;
    if (!isRight) expect.fail(JSON.stringify({ request, before, after, listed }));
  }
}

const numRuns = Number(process.env.PROPERTY_RUNS ?? 40);

test.for([["amounts", "times"], ["owners"], ["claims"], ["holdings"]].map((names) => ({ names })))(
  "with conditions on $names, diff and who-can agree with trying every request",
  { timeout: 180_000 },
  async ({ names }) => {
    const requests = requestsIn(names);
    const rows = (maxLength: number) => fc.array(randomRow(names), { maxLength, size: "max" });
    const chains = fc.constantFrom(world.levels, world.levels, ["low", "high", "mid"], ["mid", "low", "high"]);
    let ranges = 0;
    const exact = fc.asyncProperty(rows(7), rows(2), rows(2), chains, async (kept, dropped, added, chain) => {
      const before = await policyOf(textOf({ skills: [], roles: [], data: [...kept, ...dropped] }));
      const after = await policyOf(textOf({ skills: [], roles: [], data: [...kept, ...added], chain }));
      const { changes, verdict } = diffPolicies(before, after);
      expect(verdict).not.toBe("undecided");
      for (const change of changes) {
        const { witness } = change;
        expect([witness.before, witness.after]).toMatchObject([change.before, change.after]);
        expect([before, after].map((policy) => decideRequest(policy, witness))).toMatchObject([
          change.before,
          change.after,
        ]);
        if (change.when) ranges++;
      }
      // With two orders, a range does not always say in which one its classification is meant. Its witness was checked above.
      const bothAnswers = (request) => [decideRequest(before, request), decideRequest(after, request)];
      if (chain === world.levels || !names.includes("holdings"))
        holdAgainstBruteForce(changes, requests, bothAnswers, chain);

      const denied = { outcome: "deny", needs: [] };
      const { grants } = whoCan(after);
      for (const grant of grants) expect(sameAnswer(decideRequest(after, grant.witness), grant)).toBe(true);
      const asChanges = grants.map((grant) => ({ ...grant, before: denied, after: grant }));
      holdAgainstBruteForce(asChanges, requests, (request) => [denied, decideRequest(after, request)], chain);
    });
    await fc.assert(exact, { seed: names[0].length, numRuns });
    expect(ranges).toBeGreaterThan(20);
  },
);

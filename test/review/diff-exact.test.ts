import fc from "fast-check";
import { expect, test } from "vitest";
import { covers } from "../../src/policy/rule.js";
import { kindOf } from "../../src/review/access/change.js";
import { diffPolicies } from "../../src/review/diff.js";
import { decideRequest, gateOf, sameAnswer } from "../../src/review/request.js";
import { whoCan } from "../../src/review/who-can.js";
import { callerOf, policyOf, randomPolicy, randomRows, textOf, world } from "../support/policy.js";

const subsets = (names: string[]) =>
  names.reduce((all, name) => all.flatMap((set) => [set, [...set, name]]), [[]] as string[][]);

const callers = [...world.tenants, "initech"].flatMap((tenant) =>
  [...world.workloads, "workload:c"].flatMap((workload) =>
    [...world.users, "user:corp/lee"].flatMap((user) =>
      subsets(world.groups).map((groups) => callerOf({ tenant, workload, user, groups })),
    ),
  ),
);
const questions = [
  ...world.skills.map((skill) => ({ skill })),
  ...world.resources.flatMap((resource) =>
    [...world.actions, "sign"].flatMap((action) =>
      world.levels.map((classification) => ({ target: { resource, action, classification } })),
    ),
  ),
];

/** The narrowest pattern that matches decides, as the documentation says. */
function inScope({ names, except }, value: string, members = {}) {
  const narrowness = (patterns: string[]) =>
    Math.max(
      -1,
      ...patterns
        .flatMap((name) => members[name] ?? [name])
        .filter((pattern) => covers(pattern, value))
        .map((pattern) => (pattern.endsWith("*") ? pattern.length : 99)),
    );
  return narrowness(names) > narrowness(except);
}

const isAbout = (region, { skill, target }: any) =>
  skill
    ? region.gate === "skill" && inScope(region.objects, skill)
    : region.gate === "data" &&
      inScope(region.objects, target.resource) &&
      inScope(region.actions, target.action) &&
      region.classifications.includes(target.classification);

const ownNames = ({ user, groups }) => [user, ...groups].filter((name) => name !== "user:corp/lee");
const isFrom = (region, caller) =>
  inScope(region.tenants, caller.tenant) && inScope(region.workloads, caller.workload, region.members);

/** Whether the caller has the names that the region lists, and perhaps more. */
const hasNames = ({ users, alsoIn, members }, caller) =>
  [users.names, ...alsoIn].every((names) =>
    [caller.user, ...caller.groups].some((name) => inScope({ names, except: [] }, name, members)),
  );

function hasJustNames(region, caller) {
  const names = ownNames(caller);
  if (region.alsoIn.length > 0) return names.length === region.alsoIn.length + 1 && hasNames(region, caller);
  return names.length <= 1 && inScope(region.users, names[0] ?? caller.user, region.members);
}

const widening = ["gained", "eased", "swapped"];
const narrowing = ["lost", "tightened", "swapped"];

/** Tries every request of the world. Returns how many changes only a combination of names explains. */
function holdAgainstBruteForce(changes, answerBefore, answerAfter) {
  let combined = 0;
  for (const asked of questions) {
    const about = changes.filter((change) => isAbout(change, asked));
    for (const caller of callers) {
      const request = { caller, ...asked };
      const [before, after] = [answerBefore(request), answerAfter(request)];
      const kind = kindOf(before, after);
      const listed = about.filter((change) => isFrom(change, caller) && hasNames(change, caller));
      const exact = listed.filter((change) => hasJustNames(change, caller));
      const untrue = exact.some((change) => !sameAnswer(change.before, before) || !sameAnswer(change.after, after));
      const drops = (proof, { before, after }: any) => before.needs.includes(proof) && !after.needs.includes(proof);
      const unexplained = (proof) => !listed.some((change) => change.kind === "gained" || drops(proof, change));
      const missed =
        (after.outcome !== "deny" &&
          before.needs.some((proof) => drops(proof, { before, after }) && unexplained(proof))) ||
        (kind && ownNames(caller).length <= 1 && exact.length === 0) ||
        [widening, narrowing].some((way) => way.includes(kind) && !listed.some((change) => way.includes(change.kind)));
      if (untrue || missed) expect.fail(JSON.stringify({ untrue, missed, request, before, after, listed }));
      if (kind && listed.every(({ alsoIn }) => alsoIn.length > 0)) combined++;
    }
  }
  return combined;
}

const edits = (rows) =>
  fc.record({ drop: fc.array(fc.nat(12), { maxLength: 2 }), add: fc.array(rows, { maxLength: 2 }) });
const edit = fc.record({
  skills: edits(randomRows.skills),
  data: edits(randomRows.data),
  roles: edits(randomRows.roles),
  chain: fc.constantFrom(world.levels, world.levels, world.levels, ["mid", "low", "high"]),
});
const edited = (rows: string[], { drop, add }) => [...rows.filter((_, at) => !drop.includes(at)), ...add];

/** The same rows, but that a tenant's own only let named people in, as where tenants share their rules. */
const sharingRules = randomPolicy(14).map(({ skills, data, roles }) => {
  const shared = (row: string) => (/deny/.test(row) ? row.replace(/^p, \w+/, "p, *") : row);
  const named = (row: string) => !/^p, [^,]+, [^,]+, \*, .*allow/.test(row);
  return { skills: skills.map(shared).filter(named), data: data.map(shared).filter(named), roles };
});

/** The same rows, but that both tenants have the same ones of their own, each with a group that no other row names. */
const fromOnePattern = randomPolicy(14).map(({ skills, data, roles }) => {
  const mirrored = (row: string) => {
    const naming = (group: string) => row.replace(/corp\/[xy]/, `corp/${group}`);
    if (!/acme|globex/.test(row)) return [naming("z")];
    return [naming("x").replace("globex", "acme"), naming("y").replace("acme", "globex")];
  };
  return { skills: skills.flatMap(mirrored), data: data.flatMap(mirrored), roles: roles.flatMap(mirrored) };
});

test.for([
  ["whole", randomPolicy(14), {}],
  ["in batches", randomPolicy(14), { batchUsersFrom: 0 }],
  ["workload by workload", randomPolicy(14), { splitWorkloadsFrom: 0 }],
  ["of tenants that share rules", sharingRules, {}],
  ["of tenants from one pattern", fromOnePattern, {}],
] as const)(
  "a diff made %s lists every change that trying all requests finds, and nothing else",
  { timeout: 180_000 },
  async ([name, policies, options]) => {
    let combined = 0;
    const exact = fc.asyncProperty(policies, edit, async (rows, { skills, data, roles, chain }) => {
      const before = await policyOf(textOf(rows));
      const after = await policyOf(
        textOf({
          skills: edited(rows.skills, skills),
          data: edited(rows.data, data),
          roles: edited(rows.roles, roles),
          chain,
        }),
      );
      const { changes, verdict } = diffPolicies(before, after, options);
      expect(verdict).not.toBe("undecided");
      for (const change of changes) {
        const { witness } = change;
        expect([witness.before, witness.after]).toMatchObject([change.before, change.after]);
        expect(isAbout(change, witness) && isFrom(change, witness.caller) && hasNames(change, witness.caller)).toBe(
          true,
        );
      }
      combined += holdAgainstBruteForce(
        changes,
        (request) => decideRequest(before, request),
        (request) => decideRequest(after, request),
      );
    });
    await fc.assert(exact, { seed: name.length, numRuns: Number(process.env.PROPERTY_RUNS ?? 40) });
    expect(combined).toBeGreaterThan(100);
  },
);

test("who-can lists all access that trying all requests finds, for everyone, one question and one caller", async () => {
  const denied = { outcome: "deny", needs: [] };
  const exact = fc.asyncProperty(randomPolicy(14), fc.constantFrom(...callers), async (rows, caller) => {
    const policy = await policyOf(textOf(rows));
    const changes = whoCan(policy).grants.map((grant) => ({ ...grant, kind: "gained", before: denied, after: grant }));
    holdAgainstBruteForce(
      changes,
      () => denied,
      (request) => decideRequest(policy, request),
    );
    const { grants } = whoCan(policy, { caller });
    for (const [at, asked] of questions.entries()) {
      const { outcome, needs } = decideRequest(policy, { caller, ...asked });
      const { skill, target }: any = asked;
      const focus = { gate: gateOf(asked), object: skill ?? target.resource, ...target, tenant: caller.tenant };
      const lone = { ...caller, user: "user:corp/lee", groups: [world.groups[at % 3]] };
      const answer = decideRequest(policy, { caller: lone, ...asked });
      expect(
        whoCan(policy, focus).grants.filter((grant) => isFrom(grant, lone) && hasJustNames(grant, lone)),
      ).toMatchObject(answer.outcome === "deny" ? [] : [{ outcome: answer.outcome, needs: answer.needs }]);
      expect(grants.filter((grant) => isAbout(grant, asked))).toMatchObject(
        outcome === "deny" ? [] : [{ outcome, needs }],
      );
    }
  });
  await fc.assert(exact, { seed: 11, numRuns: 20 });
});

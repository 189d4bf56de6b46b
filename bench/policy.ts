/** What a decision, `policy check` and `policy diff` cost as policies grow. Run: npx tsx bench/policy.ts */
import { pathToFileURL } from "node:url";
import type { Caller } from "../src/core/caller.js";
import type { Target } from "../src/core/decision.js";
import { parseAndValidate } from "../src/policy/examine.js";
import type { PolicyFiles } from "../src/policy/files.js";
import { policyFrom } from "../src/policy/load.js";
import { Policy } from "../src/policy/policy.js";
import { checkFiles } from "../src/review/check/check.js";
import { diffPolicies } from "../src/review/diff.js";

export interface PolicyMeasurement {
  readonly what: string;
  readonly shape: string;
  readonly rules: number;
  readonly value: number;
  readonly unit: "µs" | "ms";
}

const teams = 1000;
const levels = ["public", "internal", "confidential", "restricted"];

/** For rule `n` of a policy, whom it allows and where. */
const shapes: Record<string, (n: number) => { user: string; folder: string }> = {
  "many roles and resources": (n) => ({ user: `role:team-${n % teams}`, folder: `docs/${n}` }),
  "all on one prefix": (n) => ({ user: `user:corp/user-${n}`, folder: "docs" }),
  "all for one role": (n) => ({ user: "role:staff", folder: `docs/${n}` }),
  "one wide and one narrow each": (n) => ({ user: `user:corp/user-${n >> 1}`, folder: n % 2 ? "docs" : `docs/${n}` }),
};
type Shape = (typeof shapes)[string];

const range = (length: number): number[] => Array.from({ length }, (_, n) => n);

/** A tenth of the rules have one of these conditions. Every request of the benchmark meets them. */
const conditions = ["amount <= 10000", "amount <= 25000 and owner = user", "team = claim:team", "now < 2100-01-01"];
const whenOf = (n: number): string =>
  Math.floor(n / 10) % 10 === n % 10 ? `, ${conditions[Math.floor(n / 100) % conditions.length]}` : "";

function filesOf(shape: Shape, rules: number, moreData: string[] = [], moreRoles: string[] = []): PolicyFiles {
  const data = range(rules - 2).map((n) => {
    const { user, folder } = shape(n);
    return `p, acme, role:services, ${user}, ${folder}/*, read, ${levels[2 + (n % 7 === 0 ? 1 : 0)]}, allow, -${whenOf(n)}`;
  });
  data.push("p, *, *, *, docs/*, read, confidential, deny, scope:confidential");
  data.push("p, *, *, role:contractors, docs/*, *, internal, deny, role:cleared");
  const roles = range(teams).flatMap((n) => [
    `g, group:corp/team-${n}, role:team-${n}, acme`,
    `g, role:team-${n}, role:staff, acme`,
  ]);
  roles.push("g, workload:sales, role:services, *", "g, group:corp/contractors, role:contractors, *");
  roles.push("g, group:corp/cleared, role:cleared, *");
  const rows = {
    "skills.csv": ["p, acme, role:services, role:staff, *, allow, -"],
    "data.csv": [...data, ...moreData],
    "roles.csv": [...roles, ...moreRoles],
    "classifications.csv": range(3).map((n) => `g2, ${levels[n + 1]}, ${levels[n]}`),
  };
  return new Map(Object.entries(rows).map(([name, lines]) => [name, Buffer.from(lines.join("\n"))]));
}

/** CPU time. Half are allowed and half need a proof. With `fresh`, no caller has been seen before. */
function microsecondsPerDecision(policy: Policy, shape: Shape, rules: number, fresh: boolean): number {
  const requests = range(teams).map((at): [Caller, Target] => {
    const n = (at * 7919) % (rules - 2);
    const user = shape(n).user.replace(/^role:/, "user:corp/");
    const names = { workload: "workload:sales", user, groups: [`group:corp/team-${n % teams}`] };
    const target = {
      resource: `${shape(n).folder}/${at}`,
      action: "read",
      classification: at % 2 ? "public" : "confidential",
      attributes: { amount: 1200, owner: user, team: "sales" },
    };
    return [{ tenant: "acme", ...names, proofs: [], actors: [], claims: { team: "Sales" } }, target];
  });
  const rounds = range(15).map(() => {
    const start = process.cpuUsage();
    for (const [caller, target] of requests) {
      const { outcome } = policy.data(fresh ? { ...caller } : caller, target);
      if (outcome !== (target.classification === "public" ? "allow" : "needs"))
        throw new Error(`${target.resource} has the wrong outcome: ${outcome}`);
    }
    const { user, system } = process.cpuUsage(start);
    return (user + system) / requests.length;
  });
  return rounds.sort((one, other) => one - other)[7] as number;
}

async function milliseconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Each is added to a policy, and the result compared with it. */
const changes: Record<string, [data: string[], roles: string[]]> = {
  "one allow": [["p, acme, *, role:team-1, docs/*, *, restricted, allow, -"], []],
  "a deny on everything": [["p, *, *, *, *, *, public, deny, acr:mfa"], []],
  "a threshold": [["p, *, *, *, docs/*, *, public, deny, acr:mfa, amount > 20000"], []],
  "a role link": [[], ["g, user:corp/kim, role:team-2, acme"]],
};

export async function* measurePolicy(
  sizes = { decisions: [100, 100_000], review: [1000, 10_000] },
): AsyncGenerator<PolicyMeasurement> {
  for (const [name, shape] of Object.entries(shapes)) {
    for (const rules of sizes.decisions) {
      const { source } = parseAndValidate(filesOf(shape, rules));
      const uncached = microsecondsPerDecision(await Policy.of(source, 0), shape, rules, true);
      yield { what: "decision, nothing cached", shape: name, rules, value: uncached, unit: "µs" };
      const cached = microsecondsPerDecision(await Policy.of(source), shape, rules, false);
      yield { what: "decision, cached", shape: name, rules, value: cached, unit: "µs" };
    }
    for (const rules of sizes.review) {
      const files = filesOf(shape, rules);
      yield { what: "check", shape: name, rules, value: await milliseconds(() => checkFiles(files)), unit: "ms" };
      for (const [change, [data, roles]] of Object.entries(changes)) {
        const changed = filesOf(shape, rules, data, roles);
        const value = await milliseconds(async () => {
          const { verdict } = diffPolicies(await policyFrom(files, "old"), await policyFrom(changed, "new"));
          if (verdict === "undecided") throw new Error(`The diff of ${change} is undecided (${name}, ${rules} rules)`);
        });
        yield { what: `diff: ${change}`, shape: name, rules, value, unit: "ms" };
      }
    }
  }
}

if (import.meta.url === pathToFileURL(process.argv[1] ?? "").href) {
  for await (const { what, shape, rules, value, unit } of measurePolicy()) {
    const size = `${rules.toLocaleString("en")} rules`;
    console.log(`${shape.padEnd(29)}${size.padStart(14)}  ${what.padEnd(28)}${value.toFixed(1).padStart(9)} ${unit}`);
  }
}

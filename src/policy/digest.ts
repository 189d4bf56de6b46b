/**
 * Computes the values that depend on all of a policy's rows. This work cannot be split into time slices, so a reload
 * does it in a worker thread.
 */
import { createHash } from "node:crypto";
import { groupBy } from "../core/get-or-add.js";
import { type HoldsCondition, isHolds } from "./condition.js";
import { RoleGraph } from "./roles.js";
import { allRules, type GateName, issuerOf, type PolicySource, type RoleLink, type Rule, rowText } from "./rule.js";

export interface PolicyDigest {
  /** A hash of the files' meaning. Row order, spacing, comments and duplicate rows do not affect it. */
  readonly hash: string;
  /** The lines that repeat an earlier rule. */
  readonly repeated: Readonly<Record<GateName, ReadonlySet<number>>>;
  /** The groups that a deny depends on, directly or through roles, by their issuer. */
  readonly groupsUnderDeny: ReadonlyMap<string, readonly string[]>;
  /** The claims that conditions name. */
  readonly claimNames: readonly string[];
  /** The moments at which a `now` condition changes its answer, earliest first. */
  readonly dates: readonly number[];
  /** Each distinct `holds` condition, with the effect of its rule. */
  readonly holds: readonly (readonly [HoldsCondition, Rule["effect"]])[];
}

function conditionsOf(source: PolicySource): Pick<PolicyDigest, "claimNames" | "dates" | "holds"> {
  const [claims, dates] = [new Set<string>(), new Set<number>()];
  const holds = new Map<string, PolicyDigest["holds"][number]>();
  for (const { when = [], effect } of allRules(source)) {
    for (const condition of when) {
      if (condition.kind === "claim") claims.add(condition.claim);
      if (condition.kind === "time") dates.add(condition.time);
      if (isHolds(condition)) holds.set(`${effect} ${condition.text}`, [condition, effect]);
    }
  }
  return {
    claimNames: [...claims].sort(),
    dates: [...dates].sort((one, other) => one - other),
    holds: [...holds.values()],
  };
}

export function digestOf(source: PolicySource): PolicyDigest {
  const hash = createHash("sha256").update(JSON.stringify(source.classifications));
  /** Adds the rows to the hash, and returns the lines that repeat one. */
  const include = (name: string, rows: readonly (Rule | RoleLink)[]): Set<number> => {
    const [texts, repeated] = [new Set<string>(), new Set<number>()];
    for (const row of rows) if (texts.size === texts.add(rowText(row)).size) repeated.add(row.line);
    hash.update(`\n[${name}]\n${[...texts].sort().join("\n")}`);
    return repeated;
  };
  const repeated = { skill: include("skill", source.rules.skill), data: include("data", source.rules.data) };
  include("roles", source.links);
  const denied = new RoleGraph(source.links).deniedNames(allRules(source));
  const groups = new Set(denied.map(({ name }) => name).filter((name) => name.startsWith("group:")));
  return {
    hash: hash.digest("hex"),
    repeated,
    groupsUnderDeny: groupBy([...groups], (name) => issuerOf(name) ?? ""),
    ...conditionsOf(source),
  };
}

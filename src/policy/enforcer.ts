import { createRequire } from "node:module";
import type * as Casbin from "casbin";
import { shippedModel } from "./models.js";
import { columnsOf, type GateName, type Rule, whenText } from "./rule.js";
import type { RuleQuery } from "./rule-index.js";
import type { Subject } from "./subject.js";

// Casbin's CommonJS build decides three times as fast as its ES module.
const casbin: typeof Casbin = createRequire(import.meta.url)("casbin");

/**
 * Asks Casbin whether a request is allowed, using only the given rules, whose conditions must be met. `held` lists the
 * proofs that are held.
 */
export type Enforce = (rules: readonly Rule[], subject: Subject, query: RuleQuery, held: string[]) => boolean;

export async function openEnforcer(gate: GateName, classifications: readonly string[]): Promise<Enforce> {
  const model = casbin.newModelFromString(shippedModel(gate));
  const enforcer = await casbin.newEnforcer(model);
  if (gate === "data") {
    const chain = classifications.slice(1).map((higher, at) => [higher, classifications[at] as string]);
    model.addPolicies("g", "g2", chain);
    await enforcer.buildRoleLinks();
  }
  const rows = model.model.get("p")?.get("p") as Casbin.Assertion;

  return (rules, { tenant, workloads, users }, { object, action, classification }, held) => {
    // With no rows, Casbin runs the matcher on empty strings, and can allow.
    if (rules.length === 0) return false;
    rows.policy = rules.map(columnsOf);
    const what = gate === "skill" ? [object] : [object, action, classification];
    const met = rules.flatMap((rule) => (rule.when ? `${rule.effect} ${whenText(rule)}` : []));
    return enforcer.enforceSync(tenant, [...workloads], [...users], ...what, held.concat(met));
  };
}

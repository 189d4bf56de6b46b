import { getOrAdd } from "../core/get-or-add.js";
import { PatternMap } from "./pattern-map.js";
import { any, type Rule, reachesLevel } from "./rule.js";
import type { Subject } from "./subject.js";

/** A skill or a target, expressed with the columns of a rule. */
export type RuleQuery = Pick<Rule, "object" | "action" | "classification" | "level">;

/**
 * Rules with equal values in the columns indexed so far. A short list is scanned. A longer one is split by the next of
 * `splitColumns`.
 */
type Bucket = Rule[] | Map<string, Bucket>;

const splitColumns = ["user", "workload", "action"] as const;
const maxScannedRules = 8;

/** Finds the rules that match a request without scanning the others. */
export class RuleIndex {
  readonly #byTenant = new Map<string, PatternMap<{ bucket: Bucket }>>();

  /** Indexes the rule under `pattern`. The same row must not be added twice. */
  add(rule: Rule, pattern = rule.object): void {
    const objects = getOrAdd(this.#byTenant, rule.tenant, () => new PatternMap());
    const entry = objects.getOrAdd(pattern, () => ({ bucket: [] }));
    entry.bucket = withRule(entry.bucket, rule, 0);
  }

  /** Returns the rules that match in every column except `unless`, in file order. */
  matching(subject: Subject, { object, action, level }: RuleQuery): Rule[] {
    const found: Rule[] = [];
    const visit = (bucket: Bucket | undefined, depth: number): void => {
      if (!bucket) return;
      if (Array.isArray(bucket)) {
        for (const rule of bucket) {
          const named = subject.users.has(rule.user) && subject.workloads.has(rule.workload);
          if (named && (rule.action === any || rule.action === action) && reachesLevel(rule, level)) found.push(rule);
        }
        return;
      }
      const values = depth === 0 ? subject.users : depth === 1 ? subject.workloads : new Set([any, action]);
      if (values.size <= bucket.size) for (const value of values) visit(bucket.get(value), depth + 1);
      else for (const [value, inner] of bucket) if (values.has(value)) visit(inner, depth + 1);
    };
    for (const tenant of subject.tenant === any ? [any] : [any, subject.tenant]) {
      for (const { bucket } of this.#byTenant.get(tenant)?.matching(object) ?? []) visit(bucket, 0);
    }
    return found.length > 1 ? found.sort((one, other) => one.line - other.line) : found;
  }
}

function withRule(bucket: Bucket, rule: Rule, depth: number): Bucket {
  const column = splitColumns[depth];
  if (Array.isArray(bucket)) {
    bucket.push(rule);
    if (!column || bucket.length <= maxScannedRules) return bucket;
    return bucket.reduce<Bucket>((split, each) => withRule(split, each, depth), new Map());
  }
  const value = rule[column as (typeof splitColumns)[number]];
  return bucket.set(value, withRule(bucket.get(value) ?? [], rule, depth + 1));
}

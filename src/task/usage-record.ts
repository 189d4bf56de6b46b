import { type ModelUsage, sumUsage, type Usage } from "../protocol/usage.js";
import type { UsageEntry } from "./entries.js";

/** Counts `key` once more. Most tasks report nothing, so the map is made on demand. */
export function increment(counts: Map<string, number> | undefined, key: string): Map<string, number> {
  return (counts ?? new Map()).set(key, (counts?.get(key) ?? 0) + 1);
}

/** What a task and the agents that it called have used. */
export class UsageRecord {
  #own: readonly ModelUsage[] = [];
  /** By the name of the call. A callee reports its total, so each report replaces the last. */
  #callees: Map<string, readonly ModelUsage[]> | undefined;

  /** Undefined until something is reported. */
  get total(): Usage | undefined {
    if (this.#own.length === 0 && !this.#callees) return undefined;
    return sumUsage([this.#own, ...(this.#callees?.values() ?? [])].flat());
  }

  ofCallee(call: string): readonly ModelUsage[] {
    return this.#callees?.get(call) ?? [];
  }

  apply(entry: UsageEntry): void {
    if ("call" in entry) this.#callees = (this.#callees ?? new Map()).set(entry.call, entry.models);
    else this.#own = sumUsage([...this.#own, entry.used]).models;
  }

  copy(): UsageRecord {
    const copy = new UsageRecord();
    copy.#own = this.#own;
    copy.#callees = this.#callees && new Map(this.#callees);
    return copy;
  }
}

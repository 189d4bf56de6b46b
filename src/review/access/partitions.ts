/**
 * Splits the values of one column into partitions that no rule distinguishes, and merges the partitions that have the
 * same result. Partitions form a tree: `docs/hr/*` is a child of `docs/*`, which is a child of `*`.
 */
import { getOrAdd } from "../../core/get-or-add.js";
import { PatternMap } from "../../policy/pattern-map.js";
import { any, covers } from "../../policy/rule.js";
import type { ChangeScope } from "./change.js";

/** The values that `names` match, except the values of the child partitions. */
export interface Partition {
  readonly names: readonly string[];
  readonly parent?: Partition;
  readonly children: readonly Partition[];
  /** Returns one value that is in the partition. */
  sample(): string;
}

export interface PatternPartition<T> extends Partition {
  parent?: PatternPartition<T>;
  readonly children: PatternPartition<T>[];
  /** The items that have exactly this pattern. The items of the ancestors match this partition too. */
  readonly own: T[];
}

/**
 * Returns a partition for `*`, for each item's pattern and for each pattern in `more`. Parents come before children.
 */
export function partitionByPattern<T>(
  items: readonly T[],
  patternOf: (item: T) => string,
  more: Iterable<string> = [],
): PatternPartition<T>[] {
  const byPattern = new PatternMap<PatternPartition<T>>();
  const partitions = new Map<string, PatternPartition<T>>();
  const sampleOf = (pattern: string): string => {
    if (!pattern.endsWith(any)) return pattern;
    for (let attempt = 0; ; attempt++) {
      const value = pattern.slice(0, -1) + unusedEnding(attempt);
      if (byPattern.matching(value).at(-1) === partitions.get(pattern)) return value;
    }
  };
  const partitionOf = (pattern: string): PatternPartition<T> =>
    getOrAdd(partitions, pattern, () =>
      byPattern.getOrAdd(pattern, () => ({ names: [pattern], children: [], own: [], sample: () => sampleOf(pattern) })),
    );

  const ordered = [partitionOf(any)];
  for (const item of items) partitionOf(patternOf(item)).own.push(item);
  for (const pattern of more) partitionOf(pattern);
  for (const [pattern, partition] of partitions) {
    partition.parent = byPattern.matching(pattern).at(-2);
    partition.parent?.children.push(partition);
  }
  for (const { children } of ordered) for (const child of children) ordered.push(child);
  return ordered;
}

/**
 * Returns a suffix to try for a sample value. After the first attempt, each suffix starts with a different character,
 * so a finite set of longer prefixes cannot match them all.
 */
function unusedEnding(attempt: number): string {
  if (attempt === 0) return "other";
  return attempt < 36 ? attempt.toString(36) : String.fromCodePoint(0x4e00 + attempt);
}

export function matchingItems<T>({ own, parent }: PatternPartition<T>): T[] {
  return parent ? matchingItems(parent).concat(own) : own;
}

/** The facts that hold in exactly the same partitions. */
export interface MergedFacts<F> {
  readonly scope: ChangeScope;
  /** A value from the first of those partitions, which is not below any of the others. */
  readonly sample: string;
  /** Each fact as it was found in the partition that `sample` comes from. */
  readonly facts: F[];
}

/** Computes the facts of each partition, and groups them by the set of partitions in which they hold. */
export function mergePartitions<C extends Partition, F extends { readonly key: string | number }>(
  partitions: readonly C[],
  factsOf: (partition: C, at: number) => readonly F[],
): MergedFacts<F>[] {
  const found = new Map<F["key"], { fact: F; where: number[] }>();
  for (const [at, partition] of partitions.entries()) {
    for (const fact of factsOf(partition, at)) getOrAdd(found, fact.key, () => ({ fact, where: [] })).where.push(at);
  }
  const merged = new Map<string, MergedFacts<F>>();
  for (const { fact, where } of found.values()) {
    getOrAdd(merged, where.join(), () => mergedScopeOf(where.map((at) => partitions[at] as C))).facts.push(fact);
  }
  return [...merged.values()];
}

function mergedScopeOf<F>(partitions: readonly Partition[]): MergedFacts<F> {
  const within = new Set<Partition | undefined>(partitions);
  const names = partitions.flatMap((partition) => (within.has(partition.parent) ? [] : partition.names));
  const except = partitions.flatMap(({ children }) =>
    children.flatMap((child) => (within.has(child) ? [] : child.names)),
  );
  return {
    scope: { names: names.sort(), except: except.sort() },
    sample: (partitions[0] as Partition).sample(),
    facts: [],
  };
}

/** Returns the intersection of two patterns, if any. Two patterns are always either nested or disjoint. */
export function overlapOf(one: string, other: string = any): string | undefined {
  if (covers(one, other)) return other;
  return covers(other, one) ? one : undefined;
}

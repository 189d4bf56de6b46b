/** Cuts the values of one column into cells that no rule tells apart, and joins again the cells that fare alike. */
import { getOrAdd } from "../../core/get-or-add.js";
import { PatternMap } from "../../policy/pattern-map.js";
import { any, covers } from "../../policy/rule.js";
import type { ChangeScope } from "./change.js";

/** The values that `names` match, less those of the cells below. */
export interface Cell {
  readonly names: readonly string[];
  readonly parent?: Cell;
  readonly children: readonly Cell[];
  /** One value in the cell. */
  sample(): string;
}

export interface PatternCell<T> extends Cell {
  parent?: PatternCell<T>;
  readonly children: PatternCell<T>[];
  /** The items with just this pattern. Those of the cells above match here too. */
  readonly own: T[];
}

/** A cell for `*`, for each item's pattern and for each of `more`, every one after its parent. */
export function patternCells<T>(
  items: readonly T[],
  patternOf: (item: T) => string,
  more: Iterable<string> = [],
): PatternCell<T>[] {
  const byPattern = new PatternMap<PatternCell<T>>();
  const cells = new Map<string, PatternCell<T>>();
  const sampleOf = (pattern: string): string => {
    if (!pattern.endsWith(any)) return pattern;
    for (let attempt = 0; ; attempt++) {
      const value = pattern.slice(0, -1) + unusedEnding(attempt);
      if (byPattern.matching(value).at(-1) === cells.get(pattern)) return value;
    }
  };
  const cellOf = (pattern: string): PatternCell<T> =>
    getOrAdd(cells, pattern, () =>
      byPattern.getOrAdd(pattern, () => ({ names: [pattern], children: [], own: [], sample: () => sampleOf(pattern) })),
    );

  const ordered = [cellOf(any)];
  for (const item of items) cellOf(patternOf(item)).own.push(item);
  for (const pattern of more) cellOf(pattern);
  for (const [pattern, cell] of cells) {
    cell.parent = byPattern.matching(pattern).at(-2);
    cell.parent?.children.push(cell);
  }
  for (const { children } of ordered) for (const child of children) ordered.push(child);
  return ordered;
}

/** After the first, each starts with a letter or digit of its own, so no set of prefixes matches them all. */
function unusedEnding(attempt: number): string {
  if (attempt === 0) return "other";
  return attempt < 36 ? attempt.toString(36) : String.fromCodePoint(0x4e00 + attempt);
}

export function itemsOf<T>({ own, parent }: PatternCell<T>): T[] {
  return parent ? itemsOf(parent).concat(own) : own;
}

/** The facts that hold in exactly the same cells. */
export interface Joined<F> {
  readonly scope: ChangeScope;
  /** A value of the widest of those cells. */
  readonly sample: string;
  /** Each as it was found in that cell. */
  readonly facts: F[];
}

/** Finds the facts of each cell, and says for each fact where it holds. */
export function join<C extends Cell, F extends { readonly key: string | number }>(
  cells: readonly C[],
  factsOf: (cell: C, at: number) => readonly F[],
): Joined<F>[] {
  const found = new Map<F["key"], { fact: F; where: number[] }>();
  for (const [at, cell] of cells.entries()) {
    for (const fact of factsOf(cell, at)) getOrAdd(found, fact.key, () => ({ fact, where: [] })).where.push(at);
  }
  const joined = new Map<string, Joined<F>>();
  for (const { fact, where } of found.values()) {
    getOrAdd(joined, where.join(), () => spanOf(where.map((at) => cells[at] as C))).facts.push(fact);
  }
  return [...joined.values()];
}

function spanOf<F>(cells: readonly Cell[]): Joined<F> {
  const within = new Set<Cell | undefined>(cells);
  const names = cells.flatMap((cell) => (within.has(cell.parent) ? [] : cell.names));
  const except = cells.flatMap(({ children }) => children.flatMap((child) => (within.has(child) ? [] : child.names)));
  return { scope: { names: names.sort(), except: except.sort() }, sample: (cells[0] as Cell).sample(), facts: [] };
}

/** What two patterns both match. They are nested, or else apart. */
export function overlapOf(one: string, other: string = any): string | undefined {
  if (covers(one, other)) return other;
  return covers(other, one) ? one : undefined;
}

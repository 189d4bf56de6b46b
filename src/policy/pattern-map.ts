import { any } from "./rule.js";

/**
 * A map whose keys are exact strings or `prefix*` patterns. The cost of a lookup does not grow with the number of keys.
 */
export class PatternMap<T> {
  readonly #exact = new Map<string, T>();
  readonly #prefixes = new Map<string, T>();
  /** For each prefix length, the last characters of the prefixes of that length. This avoids most map lookups. */
  readonly #endings: (Set<string | undefined> | undefined)[] = [];

  getOrAdd(pattern: string, make: () => T): T {
    const isPrefix = pattern.endsWith(any);
    const key = isPrefix ? pattern.slice(0, -1) : pattern;
    const values = isPrefix ? this.#prefixes : this.#exact;
    const known = values.get(key);
    if (known !== undefined) return known;
    const value = make();
    values.set(key, value);
    if (isPrefix)
      this.#endings[key.length] = (this.#endings[key.length] ?? new Set<string | undefined>()).add(key.at(-1));
    return value;
  }

  /** Returns the values of all the patterns that match `text`, widest pattern first. */
  matching(text: string): T[] {
    const found: T[] = [];
    const longest = Math.min(text.length, this.#endings.length - 1);
    for (let length = 0; length <= longest; length++) {
      if (!this.#endings[length]?.has(length === 0 ? undefined : text[length - 1])) continue;
      const value = this.#prefixes.get(text.slice(0, length));
      if (value !== undefined) found.push(value);
    }
    const exact = this.#exact.get(text);
    if (exact !== undefined) found.push(exact);
    return found;
  }
}

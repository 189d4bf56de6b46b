import { LRUCache } from "lru-cache";

/** Keeps the `most` latest entries. With `max`, lru-cache would set aside room for all, and wipe it whenever it empties. */
export function recentEntries<Value extends {}>(most: number): LRUCache<string, Value> {
  return new LRUCache({ maxSize: most, sizeCalculation: () => 1 });
}

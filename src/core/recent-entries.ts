import { LRUCache } from "lru-cache";

/**
 * Creates an LRU cache of at most `maxEntries` entries, which expire after `ttlMs` if that is given. It uses `maxSize`
 * because with `max`, lru-cache allocates room for all entries in advance, and wipes all of it whenever it becomes empty.
 */
export function recentEntries<Value extends {}>(maxEntries: number, ttlMs?: number): LRUCache<string, Value> {
  return new LRUCache({ maxSize: maxEntries, sizeCalculation: () => 1, ttl: ttlMs });
}

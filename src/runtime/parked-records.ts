import { LRUCache } from "lru-cache";
import type { Store } from "../store/store.js";
import type { TaskRecord } from "../task/record.js";

/** A shorter log costs less to load than to keep. */
const minEvents = 32;
/** What an event takes in a record beyond its content. */
const bytesPerEvent = 200;

/**
 * Caches the records of long tasks that parked on this replica, so that each follow-up need not load the whole log
 * again.
 */
export class ParkedRecords {
  readonly #store: Store;
  readonly #records: LRUCache<string, TaskRecord>;

  constructor(store: Store, maxBytes: number) {
    this.#store = store;
    const sizeCalculation = ({ heldBytes, seq }: TaskRecord): number => heldBytes + seq * bytesPerEvent;
    this.#records = new LRUCache({ maxSize: Math.ceil(maxBytes), sizeCalculation });
  }

  /**
   * Caches a record, which must be committed. The response is built from the record in this turn of the event loop, so
   * it is cached only afterwards, when it is safe for another call to change it.
   */
  keep(record: TaskRecord): void {
    if (record.seq >= minEvents) setImmediate(() => this.#records.set(record.id, record));
  }

  /** Removes a record from the cache and returns it, unless the stored log has changed since it was cached. */
  async take(taskId: string): Promise<TaskRecord | undefined> {
    const record = this.#records.get(taskId);
    if (!record) return undefined;
    this.#records.delete(taskId);
    const [end] = await this.#store.tasks.ends([taskId]);
    return end?.seq === record.seq && end.writer === record.writer ? record : undefined;
  }
}

import { LRUCache } from "lru-cache";
import type { Store } from "../store/store.js";
import type { TaskRecord } from "../task/record.js";

/** A shorter log costs less to load than to keep. */
const minEvents = 32;
/** What an event takes in a record beyond its content. */
const bytesPerEvent = 200;

/** The records of long tasks that have parked here, so that a turn does not load every turn before it. */
export class ParkedRecords {
  readonly #store: Store;
  readonly #records: LRUCache<string, TaskRecord>;

  constructor(store: Store, maxBytes: number) {
    this.#store = store;
    const sizeCalculation = ({ heldBytes, seq }: TaskRecord): number => heldBytes + seq * bytesPerEvent;
    this.#records = new LRUCache({ maxSize: Math.ceil(maxBytes), sizeCalculation });
  }

  /** `record` must be committed. Its caller is answered from it in this turn of the event loop, so it is kept after that. */
  keep(record: TaskRecord): void {
    if (record.seq >= minEvents) setImmediate(() => this.#records.set(record.id, record));
  }

  /** Hands a record over to be changed, if the log still ends where it does. */
  async take(taskId: string): Promise<TaskRecord | undefined> {
    const record = this.#records.get(taskId);
    if (!record) return undefined;
    this.#records.delete(taskId);
    const [end] = await this.#store.tasks.ends([taskId]);
    return end?.seq === record.seq && end.writer === record.writer ? record : undefined;
  }
}

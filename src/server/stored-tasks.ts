import { messageOf } from "../core/errors.js";
import { readKeys } from "../store/keys/keys.js";
import { openReadOnly } from "../store/location.js";
import { checkStore } from "../store/migrations.js";
import { TaskReader } from "../store/task-reader.js";
import { accessDetail, foldPages } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import type { Config } from "./config.js";

const pageSize = 500;

/** Yields every stored task without its content. It only reads, so it is safe while a server is running. */
export async function* storedTasks({ store, keys }: Pick<Config, "store" | "keys">): AsyncGenerator<TaskRecord> {
  let db: Awaited<ReturnType<typeof openReadOnly>> | undefined;
  try {
    db = await openReadOnly(store);
    await checkStore(db, readKeys(keys).ids);
    const tasks = new TaskReader(db);
    for (
      let page = await tasks.all("", pageSize);
      page.length > 0;
      page = await tasks.all(page.at(-1)?.id ?? "", pageSize)
    ) {
      for (const { id, seq } of page) {
        const record = await foldPages({ store: { tasks } }, id, seq, accessDetail);
        record.damaged = record.seq < seq || !record.opened;
        yield record;
      }
    }
  } catch (error) {
    throw new Error(`The store cannot be read: ${messageOf(error)}`);
  } finally {
    await db?.destroy();
  }
}

/** Keeps files in the store's own database, so that a backup of the store has them. */
import { setTimeout as sleep } from "node:timers/promises";
import { unavailable } from "../../core/errors.js";
import { ConnectionLost, type Driver, type Query } from "../driver.js";
import { plainFault, read } from "../fault.js";
import { type ByteRange, blocksOf, type Shelf, writeBlocks } from "./shelf.js";

/** This is part of the stored format. It is small, because on SQLite other writes wait while a block is written. */
export const blockBytes = 512 * 1024;
const blocksPerDelete = 8;
/** A transfer outlasts an outage of about this many seconds. */
const maxTries = 15;

export class DatabaseShelf implements Shelf {
  readonly place = "store";
  readonly #driver: Pick<Driver, "db" | "writeBulk">;

  constructor(driver: Pick<Driver, "db" | "writeBulk">) {
    this.#driver = driver;
  }

  async write(id: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const { db } = this.#driver;
    const written = await writeBlocks(blocksOf(content, blockBytes), (body, n) => {
      const insert = db.insertInto("file_blocks").values({ file_id: id, n, body });
      return this.#write(insert.onConflict((conflict) => conflict.doNothing()).compile());
    });
    // A failover may have lost blocks that were acknowledged.
    const [stored] = await read(
      db.selectFrom("file_blocks").select(db.fn.countAll().as("n")).where("file_id", "=", id),
    );
    if (Number(stored?.n) !== written) throw unavailable("The store has lost a part of the file; send it again");
  }

  async *read(id: string, { start, end }: ByteRange): AsyncGenerator<Uint8Array> {
    const blocks = this.#driver.db.selectFrom("file_blocks").select("body").where("file_id", "=", id);
    for (let n = Math.floor(start / blockBytes); n * blockBytes < end; n++) {
      const [block] = await read(blocks.where("n", "=", n));
      if (!block) return;
      yield block.body.subarray(Math.max(0, start - n * blockBytes), end - n * blockBytes);
      // SQLite answers at once, so a fast reader would otherwise keep every other call waiting.
      await new Promise(setImmediate);
    }
  }

  /** Deletes a few blocks at a time, so that no other write waits for a whole file. */
  async remove(id: string): Promise<void> {
    const { db } = this.#driver;
    const last = db.selectFrom("file_blocks").select("n").where("file_id", "=", id).orderBy("n", "desc").limit(1);
    for (let [block] = await read(last); block; [block] = await read(last)) {
      const after = block.n - blocksPerDelete;
      await this.#write(db.deleteFrom("file_blocks").where("file_id", "=", id).where("n", ">", after).compile());
    }
  }

  async #write(query: Query): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#driver.writeBulk(query);
      } catch (error) {
        if (!(error instanceof ConnectionLost) || tries === maxTries)
          throw unavailable("The store cannot be written; try again", plainFault(error));
      }
      if (tries > 1) await sleep(1000);
    }
  }
}

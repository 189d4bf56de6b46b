import { AsyncResource } from "node:async_hooks";
import type { Histogram } from "@opentelemetry/api";
import { unavailable } from "../core/errors.js";
import { secondsHistogram } from "../telemetry/metrics.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { type ChainHead, chainHas, extendChain, readHead } from "./audit/chain.js";
import { Conflict } from "./conflict.js";
import { type Batch, ConnectionLost, type Driver, type Refusal, type Replica } from "./driver.js";
import { encodeEvents } from "./events.js";
import { isDataError, plainFault } from "./fault.js";
import type { KeyRing } from "./keys/key-ring.js";
import { operatorReplica, whileKeyIs } from "./operator-replica.js";
import type { TaskReader } from "./task-reader.js";
import { type EncodedWrite, type TaskChange, toBatch, type Write } from "./write.js";

interface Queued extends EncodedWrite {
  resolve(): void;
  reject(error: Error): void;
}

const hangMs = 4000;
const maxTurns = 8;
const maxWrites = 256;
const maxBytes = 16 * 1024 * 1024;

export interface CommitterParts {
  readonly driver: Driver;
  readonly replica: Replica;
  readonly tasks: TaskReader;
  readonly keys: KeyRing;
  readonly telemetry: Telemetry;
  /** Called for each change once it is on disk, before the writer's promise resolves. */
  committed(change: TaskChange): void;
}

/** Group commit: the writes that arrive during one transaction share the next, and its fsync. */
export class Committer {
  readonly #parts: CommitterParts;
  readonly #duration: Histogram;
  #queue: Queued[] = [];
  #draining: Promise<void> | undefined;
  /** The end of this replica's audit chain. It is unknown after a failure, when the transaction may or may not have gone through. */
  #head: ChainHead | undefined;
  #failing = false;
  /** Commits serve many tasks, so they must not run in the async context of the one that happened to start them. */
  readonly #ownContext = new AsyncResource("Committer");

  constructor(parts: CommitterParts) {
    this.#parts = parts;
    this.#duration = secondsHistogram(parts.telemetry.meter, "warden.store.commit.duration", "Transactions");
  }

  get depth(): number {
    return this.#queue.length;
  }

  commit({ task, audit, queries }: Write): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ task, audit, queries, rows: task ? encodeEvents(task, task.kinds) : [], resolve, reject });
      this.#draining ??= this.#ownContext.runInAsyncScope(this.#drain, this);
    });
  }

  async idle(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    do {
      await this.#gather();
      await this.#attempt(this.#take());
    } while (this.#queue.length > 0);
    this.#draining = undefined;
  }

  /** Lets writes join for as long as each turn of the event loop brings more. A lone write waits for no timer. */
  async #gather(): Promise<void> {
    for (let turn = 0, before = 0; turn < maxTurns && this.#queue.length > before && before < maxWrites; turn++) {
      before = this.#queue.length;
      await new Promise(setImmediate);
    }
  }

  async #attempt(writes: Queued[]): Promise<void> {
    const started = performance.now();
    try {
      await this.#write(writes);
    } catch (error) {
      // One caller's unstorable value must not fail those who happened to share its transaction.
      if (isDataError(error) && writes.length > 1) for (const write of writes) await this.#attempt([write]);
      // Behind a store that hangs, each transaction of the queue would wait out a time-out of its own.
      else if (performance.now() - started > hangMs) this.#fail([...writes, ...this.#queue.splice(0)], error);
      else this.#fail(writes, error);
    }
  }

  /** Takes the writes for the next transaction. Two writes to one task, or of one message, never share one, so the first wins. */
  #take(): Queued[] {
    const writes: Queued[] = [];
    const claimed = new Set<string | undefined>();
    let bytes = 0;
    this.#queue = this.#queue.filter((write) => {
      const { task } = write;
      if (writes.length >= maxWrites || bytes >= maxBytes) return true;
      if (task && (claimed.has(task.row.id) || (task.messageKey && claimed.has(task.messageKey)))) return true;
      claimed.add(task?.row.id).add(task?.messageKey);
      for (const { body } of write.rows) bytes += body.length;
      writes.push(write);
      return false;
    });
    return writes;
  }

  async #write(writes: Queued[]): Promise<void> {
    const { driver, replica, keys, committed, telemetry } = this.#parts;
    if (this.#head?.chain !== replica.slot) this.#head = await readHead(driver.db, replica.slot);
    const before = this.#head;
    const { rows, head } = extendChain(
      keys.current.audit,
      before,
      writes.flatMap(({ audit }) => audit ?? []),
    );
    const { batch, sources } = toBatch(writes, head.chain, rows);
    const started = performance.now();
    const auditHead = rows.length > 0 ? before : undefined;
    const statements =
      replica === operatorReplica ? [...batch.statements, whileKeyIs(keys.current.id)] : batch.statements;
    const refusal = await this.#commitOnce({ ...batch, statements, auditHead }, () =>
      this.#wentThrough(writes, auditHead && head),
    );
    if (refusal === "audit head") {
      telemetry.log.warn(
        { chain: before.chain, seq: before.seq },
        "The audit chain does not end as this replica left it, as after a failover; it goes on from what is stored",
      );
      this.#head = undefined;
      return this.#write(writes);
    }
    // The only statement after the batch's own is `whileKeyIs`.
    if (refusal?.statement === batch.statements.length) {
      for (const { reject } of writes)
        reject(new Error("The store's key was changed meanwhile. Run the command again."));
      return;
    }
    if (refusal) {
      const losers = new Set(refusal.rows.map((row) => sources[refusal.statement]?.[row]));
      for (const loser of losers) loser?.reject(new Conflict());
      const rest = writes.filter((write) => !losers.has(write));
      return rest.length > 0 ? this.#write(rest) : undefined;
    }
    this.#duration.record((performance.now() - started) / 1000);
    this.#head = head;
    if (this.#failing) telemetry.log.info("The store takes writes again");
    this.#failing = false;
    for (const { task, resolve } of writes) {
      if (task) committed(task);
      resolve();
    }
  }

  /** Sends a batch again if its connection fails. Its guards keep it from being written twice. */
  async #commitOnce(batch: Batch, wentThrough: () => Promise<boolean>): Promise<Refusal | undefined> {
    const { driver } = this.#parts;
    try {
      return await driver.commit(batch);
    } catch (error) {
      if (!(error instanceof ConnectionLost)) throw error;
      const refusal = await driver.commit(batch);
      // If only the acknowledgement of the first attempt was lost, the batch now conflicts with its own rows.
      return refusal && (await wentThrough()) ? undefined : refusal;
    }
  }

  /**
   * Whether the transaction was stored. Its audit rows prove that, because they are made anew for each transaction.
   * Without any, every change has to be there: one alone may be a retry of a write that an earlier transaction stored.
   */
  async #wentThrough(writes: readonly Queued[], head: ChainHead | undefined): Promise<boolean> {
    const { driver, tasks } = this.#parts;
    if (head) return chainHas(driver.db, head);
    const changes = writes.flatMap(({ task }) => task ?? []);
    const found = await Promise.all(changes.map((change) => tasks.holds(change.row.id, change)));
    return found.length > 0 && !found.includes(false);
  }

  #fail(writes: Queued[], cause: unknown): void {
    const error = plainFault(cause);
    if (!this.#failing) this.#parts.telemetry.log.error({ err: error }, "The store cannot be written");
    this.#failing = true;
    this.#head = undefined;
    const refusal = unavailable("The store cannot be written; try again", error);
    for (const { reject } of writes) reject(refusal);
  }
}

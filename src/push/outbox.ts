/** Finds the webhooks that are behind: at once after a commit here, and by a steady scan for all else. */

import { clock } from "../core/clock.js";
import { repeat } from "../core/repeat.js";
import { type Backlog, nameOf } from "../store/webhook-table.js";
import { gauge } from "../telemetry/metrics.js";
import { Courier, type PushParts } from "./courier.js";
import { Receivers } from "./receivers.js";

const gatherMs = 20;
const idsPerLook = 1000;
const scanMs = 250;
const scanSize = 2000;
/** The scan is punctual enough for a longer wait, and holds no timer for it. */
const maxTimerMs = 10_000;

export class Outbox {
  readonly #parts: PushParts;
  readonly #courier: Courier;
  readonly #receivers = new Receivers();
  /** Those that wait for a lane or are being delivered, oldest first. */
  readonly #taken = new Map<string, { since: number; done: Promise<void> }>();
  readonly #changed = new Set<string>();
  readonly #stopScanning: () => Promise<void>;
  readonly #stopReporting: () => void;
  #gathering: NodeJS.Timeout | undefined;
  #scanned = "";
  /** The start of the oldest failure, in the last whole scan and in this one. */
  #failingSince = { last: Infinity, current: Infinity };
  #stopped = false;

  constructor(parts: PushParts) {
    this.#parts = parts;
    this.#courier = new Courier(parts);
    this.#stopScanning = repeat(scanMs, () => this.#scan(), this.#postpone);
    parts.store.onCommit(({ row }) => this.wake(row.id));
    const description = "How long the longest-waiting webhook has had an event to deliver";
    const lag = (): number => this.#lagMs() / 1000;
    this.#stopReporting = gauge(parts.telemetry.meter, "warden.outbox.lag", { unit: "s", description }, lag);
  }

  /** Looks soon whether the task has a webhook that is behind. */
  wake(taskId: string): void {
    this.#changed.add(taskId);
    this.#gathering ??= setTimeout(() => this.#look().catch(this.#postpone), gatherMs).unref();
  }

  async close(): Promise<void> {
    this.#stopped = true;
    this.#stopReporting();
    await Promise.all([this.#stopScanning(), this.#courier.stop()]);
    await Promise.all(Array.from(this.#taken.values(), ({ done }) => done));
  }

  readonly #postpone = (error: unknown): void => {
    this.#parts.telemetry.log.debug({ err: error }, "Webhooks wait for the store");
  };

  async #look(): Promise<void> {
    const ids = [...this.#changed];
    this.#changed.clear();
    this.#gathering = undefined;
    while (ids.length > 0 && !this.#stopped) {
      this.#take(await this.#parts.store.webhooks.behind(ids.splice(0, idsPerLook)));
    }
  }

  async #scan(): Promise<void> {
    const { webhooks, replica } = this.#parts.store;
    const { behind, next } = await webhooks.scan(this.#scanned, scanSize);
    // Read second, so that a worker that joins in between is not taken for dead.
    this.#take(behind, behind.some(({ worker }) => worker !== null) ? await replica.live() : undefined);
    const { last, current } = this.#failingSince;
    const oldest = behind.reduce((first, { failing_since }) => Math.min(first, failing_since ?? first), current);
    this.#failingSince = next ? { last, current: oldest } : { last: oldest, current: Infinity };
    this.#scanned = next ?? "";
  }

  #take(behind: readonly Backlog[], live?: readonly string[]): void {
    const own = this.#parts.store.replica.worker;
    for (const webhook of behind) {
      const { worker, retry_at } = webhook;
      const free = worker === null || worker === own || live?.includes(worker) === false;
      if (!free || retry_at > clock.now() || this.#stopped || this.#taken.has(nameOf(webhook))) continue;
      if (this.#receivers.isCrowded(webhook)) continue;
      this.#taken.set(nameOf(webhook), { since: clock.now(), done: this.#deliver(webhook).catch(this.#postpone) });
    }
  }

  async #deliver(webhook: Backlog): Promise<void> {
    const { task_id } = webhook;
    let waitMs: number | undefined;
    try {
      await this.#receivers.inTurn(webhook, async () => {
        waitMs = await this.#courier.deliver(webhook);
      });
    } finally {
      this.#taken.delete(nameOf(webhook));
    }
    // Whatever was committed while the webhook was held woke nobody.
    if (waitMs === undefined) this.wake(task_id);
    else if (waitMs < maxTimerMs) setTimeout(() => this.wake(task_id), waitMs).unref();
  }

  #lagMs(): number {
    const [oldest] = this.#taken.values();
    const now = clock.now();
    return now - Math.min(now, oldest?.since ?? now, this.#failingSince.last, this.#failingSince.current);
  }
}

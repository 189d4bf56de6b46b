/**
 * Finds the webhooks that have undelivered events, and hands them to the courier. A commit in this process triggers a look
 * at its task. A periodic scan finds the rest: long retries, and work left by a restart or by another replica.
 */

import { clock } from "../core/time/clock.js";
import { repeat } from "../core/time/repeat.js";
import { type Backlog, nameOf } from "../store/tables/webhook-table.js";
import { gauge } from "../telemetry/metrics.js";
import { Courier, type PushParts } from "./courier.js";
import { Receivers } from "./receivers.js";

/** Commits within this time share one query. */
const gatherMs = 20;
const idsPerLook = 1000;
const scanMs = 250;
const scanSize = 2000;
/** A retry that is further away than this gets no timer of its own. The scan finds it. */
const maxTimerMs = 10_000;

export class Outbox {
  readonly #parts: PushParts;
  readonly #courier: Courier;
  readonly #receivers = new Receivers();
  /** The webhooks that are waiting for their turn or being delivered, oldest first. */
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

  /** Schedules a check of whether the task has a webhook with undelivered events. */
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
    const holders = [...new Set(behind.flatMap(({ worker }) => worker ?? []))];
    this.#take(behind, holders.length > 0 ? await replica.gone(holders) : []);
    const { last, current } = this.#failingSince;
    const oldest = behind.reduce((first, { failing_since }) => Math.min(first, failing_since ?? first), current);
    this.#failingSince = next ? { last, current: oldest } : { last: oldest, current: Infinity };
    this.#scanned = next ?? "";
  }

  #take(behind: readonly Backlog[], gone: readonly string[] = []): void {
    const own = this.#parts.store.replica.worker;
    for (const webhook of behind) {
      const { worker, retry_at } = webhook;
      const free = worker === null || worker === own || gone.includes(worker);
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
    // `#take` skipped this webhook during the delivery, so look again for events that were committed meanwhile.
    if (waitMs === undefined) this.wake(task_id);
    else if (waitMs < maxTimerMs) clock.setTimer(waitMs, () => this.wake(task_id), true);
  }

  #lagMs(): number {
    const [oldest] = this.#taken.values();
    const now = clock.now();
    return now - Math.min(now, oldest?.since ?? now, this.#failingSince.last, this.#failingSince.current);
  }
}

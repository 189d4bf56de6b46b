/** Delivers one webhook's backlog in order. Each event's delivery is committed before the next is sent. */

import { SpanStatusCode, trace } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import { Lanes } from "../core/lanes.js";
import { type Limits, memoryBytesOf } from "../core/limits.js";
import { recentEntries } from "../core/recent-entries.js";
import { clock } from "../core/time/clock.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import { jsonCodec } from "../protocol/proto-json.js";
import { isTerminal } from "../protocol/states.js";
import { writeEvent } from "../protocol/v03/write.js";
import type { LogEvent, LogPosition } from "../store/events.js";
import type { KeyRing } from "../store/keys/key-ring.js";
import type { Store } from "../store/store.js";
import { type Backlog, type DeliveryState, nameOf, type WebhookRow } from "../store/tables/webhook-table.js";
import { BrokenLog } from "../store/task-reader.js";
import { traceIds } from "../telemetry/log.js";
import { attribute } from "../telemetry/names.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { Audience } from "./audience.js";
import type { PushSettings } from "./origins.js";
import { type Registration, unseal } from "./registration.js";
import { Sender } from "./sender.js";

export interface PushParts {
  readonly settings: PushSettings;
  readonly store: Store;
  readonly keys: KeyRing;
  readonly limits: Limits;
  readonly telemetry: Telemetry;
  audienceOf(taskId: string): Audience;
}

/** How far an audience has read its task's log. */
interface Progress {
  readonly audience: Audience;
  place: LogPosition;
}

const payload = jsonCodec<StreamResponse>("lf.a2a.v1.StreamResponse");
const maxWaitMs = 600_000;
const copiesOfEvents = 4;
const flowing = { failures: 0, failing_since: null };

export function backOffMs(failures: number): number {
  return Math.round(Math.min(1000 * 2 ** (failures - 1), maxWaitMs) * (0.9 + 0.2 * Math.random()));
}

export class Courier {
  readonly #parts: PushParts;
  readonly #sender: Sender;
  /** Remembers each webhook's place, so that the log is not read from its start for each new chunk. */
  readonly #places = recentEntries<Progress>(20_000);
  readonly #allBytes: Lanes;
  readonly #registrantBytes: Lanes;
  #stopped = false;

  constructor(parts: PushParts) {
    this.#parts = parts;
    this.#allBytes = new Lanes(memoryBytesOf(parts.limits) / 2);
    this.#registrantBytes = new Lanes(memoryBytesOf(parts.limits) / 8);
    this.#sender = new Sender(parts.settings, parts.limits.webhookSeconds, parts.telemetry);
  }

  /** Delivers what is waiting. If an attempt fails, resolves with the milliseconds until the next one. */
  async deliver(seen: Backlog): Promise<number | undefined> {
    if (this.#stopped) return undefined;
    const { store, audienceOf } = this.#parts;
    await store.commit({ queries: [store.webhooks.claim(seen, store.replica.worker)] });
    const row = await this.#held(seen);
    if (!row) return undefined;
    const kept = this.#places.get(nameOf(row));
    const progress =
      kept && kept.place.seq <= row.sent ? kept : { audience: audienceOf(row.task_id), place: { seq: 0, writer: 0 } };
    this.#places.set(nameOf(row), progress);
    try {
      return await this.#whenThereIsMemory(row, progress);
    } catch (error) {
      if (!(error instanceof BrokenLog)) throw error;
      this.#places.delete(nameOf(row));
      // A database failover can undo events that were read earlier. So read the log from its start before giving up.
      if (progress === kept) return 0;
      this.#parts.telemetry.log.warn(
        { taskId: row.task_id },
        "A webhook was given up, because its task's log is damaged",
      );
      return this.#close(row, {});
    }
  }

  /** Reserves memory, and then delivers. A delivery holds a page of the log, its decoded events, and one of them as JSON. */
  async #whenThereIsMemory(row: WebhookRow, progress: Progress): Promise<number | undefined> {
    const { store, limits } = this.#parts;
    const stored = await store.tasks.shownBytesAfter(row.task_id, progress.place.seq);
    const bytes = 1 + copiesOfEvents * Math.min(stored, Math.ceil(limits.taskBytes));
    const deliver = (): Promise<number | undefined> => this.#deliverFrom(row, progress);
    return this.#registrantBytes.run(row.registrant, () => this.#allBytes.run("", deliver, bytes), bytes);
  }

  async #deliverFrom(held: WebhookRow, progress: Progress): Promise<number | undefined> {
    let row = held;
    if (this.#stopped) return undefined;
    for await (const { follows, seq: end, writer, events } of this.#parts.store.tasks.eventsAfter(
      row.task_id,
      progress.place,
    )) {
      for (const [index, event] of events.entries()) {
        const seq = follows + index + 1;
        progress.audience.learn(event);
        if (seq > row.sent && (event.$case === "status" || event.$case === "chunk")) {
          const next = await this.#deliverEvent(row, progress.audience, event, seq);
          if (typeof next !== "object") return next;
          row = next;
        }
        progress.place = { seq, writer };
      }
      progress.place = { seq: end, writer };
    }
    await this.#save(row, { sent: progress.place.seq, worker: null });
    return undefined;
  }

  /** Aborts the deliveries under way. Their events stay in the store, and are sent again later. */
  stop(): Promise<void> {
    this.#stopped = true;
    return this.#sender.close();
  }

  /** Resolves with the webhook's current row if the next event may follow. Otherwise it resolves as `deliver` does. */
  async #deliverEvent(
    row: WebhookRow,
    audience: Audience,
    event: LogEvent,
    seq: number,
  ): Promise<WebhookRow | number | undefined> {
    const to = unseal(this.#parts.keys, row);
    const shown = await audience.show(event, to);
    if (shown === "barred") return this.#giveUp(row, audience, to, "its registrant may no longer read the task");
    if (shown !== "nothing") {
      const json = payload.toJson(shown);
      const body = JSON.stringify(to.version === "0.3" ? writeEvent(json) : json);
      const attempt = { taskId: row.task_id, seq, number: row.failures + 1, body, context: audience.context(to) };
      const failure = await this.#sender.send(to, attempt);
      if (failure) return this.#stopped ? undefined : this.#failed(row, audience, to, failure);
    }
    if (event.$case === "status" && isTerminal(event.value.state)) return this.#close(row, { ...flowing, sent: seq });
    if (shown === "nothing") return row;
    await this.#save(row, { ...flowing, sent: seq });
    return this.#held(row);
  }

  async #failed(row: WebhookRow, audience: Audience, to: Registration, failure: string): Promise<number | undefined> {
    const { limits, telemetry } = this.#parts;
    const failures = row.failures + 1;
    const { origin } = new URL(to.url);
    if (failures >= limits.webhookAttempts)
      return this.#giveUp(row, audience, to, `${failures} attempts at ${origin} failed, the last with ${failure}`);
    const facts = { ...traceIds(audience.context(to)), taskId: row.task_id, origin, failures, failure };
    telemetry.log.debug(facts, "A webhook was not delivered");
    const [now, waitMs] = [clock.now(), backOffMs(failures)];
    await this.#save(row, { failures, failing_since: row.failing_since ?? now, retry_at: now + waitMs, worker: null });
    return waitMs;
  }

  async #giveUp(row: WebhookRow, audience: Audience, to: Registration, reason: string): Promise<undefined> {
    // The webhook may have been deleted or replaced during the attempt. It is then not given up, and nothing is audited.
    const now = await this.#held(row);
    if (!now || Buffer.compare(now.registration, row.registration) !== 0) return;
    const audit = audience.givenUp(to, reason);
    await this.#close(row, { failures: row.failures + 1 }, [audit]);

    const { tracer, log } = this.#parts.telemetry;
    const { id: decisionId, taskId, contextId, skill } = audit;
    const parent = audience.context(to);
    const attributes = { [attribute.taskId]: taskId, [attribute.decisionId]: decisionId, [attribute.cause]: reason };
    const span = tracer.startSpan("webhook given up", { attributes }, parent);
    span.setStatus({ code: SpanStatusCode.ERROR }).end();
    const ids = { ...traceIds(trace.setSpan(parent, span)), taskId, contextId, skill, decisionId };
    log.warn({ ...ids, reason }, "A webhook was given up");
  }

  async #close(row: WebhookRow, state: DeliveryState, audit?: AuditRecord[]): Promise<undefined> {
    this.#places.delete(nameOf(row));
    await this.#save(row, { ...state, open: 0, worker: null }, audit);
  }

  #save(row: WebhookRow, state: DeliveryState, audit?: AuditRecord[]): Promise<void> {
    const { store } = this.#parts;
    return store.commit({ audit, queries: [store.webhooks.update(row, state)] });
  }

  /** Reads the webhook's row. Returns undefined if it has been deleted, or claimed by another replica. */
  async #held(key: Backlog): Promise<WebhookRow | undefined> {
    const { store } = this.#parts;
    const row = await store.webhooks.find(key);
    return row?.worker === store.replica.worker ? row : undefined;
  }
}

/**
 * Tells the receivers in `notify` that an approval request waits. Each receiver gets one request at a time, so a slow one
 * holds up no other. A notification has no task content, and nothing that could decide the request.
 */

import { ROOT_CONTEXT } from "@opentelemetry/api";
import { clock } from "../../core/time/clock.js";
import { repeat } from "../../core/time/repeat.js";
import { auditRecord } from "../../gates/audit.js";
import { backOffMs } from "../../push/courier.js";
import { Sender } from "../../push/sender.js";
import type { Host } from "../../runtime/host.js";
import type { NotificationRow } from "../../store/tables/notification-table.js";
import { approvalUrl } from "../../task/notices.js";
import type { NotifyEntry } from "./notify-settings.js";

type Parts = Pick<Host, "agent" | "consoleUrl" | "limits" | "store" | "telemetry">;

interface Receiver extends NotifyEntry {
  /** Its name in the store. The address is no part of it, so that what waits goes to a corrected address. */
  readonly name: string;
}

const scanMs = 400;
/** A replica that dies during an attempt keeps its claim for this long after the attempt's time-out. */
const claimMarginMs = 5000;

function nameReceivers(entries: readonly NotifyEntry[]): Receiver[] {
  return entries.map((entry, index) => {
    const alike = entries.slice(0, index).filter(({ role, tenant }) => role === entry.role && tenant === entry.tenant);
    return { ...entry, name: JSON.stringify([entry.role, entry.tenant, alike.length]) };
  });
}

export class Notifier {
  readonly #host: Parts;
  readonly #sender: Sender;
  readonly #stops: (() => Promise<void>)[];
  #stopped = false;

  constructor(host: Parts, entries: readonly NotifyEntry[]) {
    const { store, limits, telemetry } = host;
    const receivers = nameReceivers(entries);
    this.#host = host;
    this.#sender = new Sender(
      { allow: entries.map(({ url }) => new URL(url).origin) },
      limits.webhookSeconds,
      telemetry,
    );
    store.notifications.receiversOf = (request) =>
      receivers
        .filter(({ role, tenant = request.tenant }) => role === request.role && tenant === request.tenant)
        .map(({ name }) => name);
    const postpone = (err: unknown): void => telemetry.log.debug({ err }, "Notifications wait for the store");
    this.#stops = receivers.map((receiver) => repeat(scanMs, () => this.#deliverDue(receiver), postpone));
  }

  /** Aborts the attempts under way. Their notifications stay in the store, and are sent again later. */
  async close(): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#stops.map((stop) => stop()), this.#sender.close()]);
  }

  async #deliverDue(receiver: Receiver): Promise<void> {
    const { store, limits } = this.#host;
    const { notifications, replica } = store;
    while (!this.#stopped) {
      const seen = await notifications.next(receiver.name);
      if (!seen) return;
      const until = Math.ceil(clock.now() + limits.webhookSeconds * 1000 + claimMarginMs);
      await store.commit({ queries: [notifications.claim(seen, replica.worker, until)] });
      const row = await notifications.find(seen);
      if (row?.worker === replica.worker) await this.#attempt(receiver, row);
    }
  }

  async #attempt(receiver: Receiver, row: NotificationRow): Promise<void> {
    const { store, limits, telemetry } = this.#host;
    const { notifications } = store;
    const { id: approvalId, task_id: taskId, skill } = row;
    const { url, role } = receiver;
    const failures = row.failures + 1;
    const body = JSON.stringify(this.#contentOf(receiver, row));
    const failure = await this.#sender.send({ url }, { taskId, number: failures, body, context: ROOT_CONTEXT });
    if (!failure) return store.commit({ queries: [notifications.remove(row)] });
    if (this.#stopped)
      return store.commit({ queries: [notifications.release(row, { failures: row.failures, retry_at: 0 })] });

    // The rest of the address may be a secret.
    const { origin } = new URL(url);
    const facts = { taskId, approvalId, role, origin, failures, failure };
    if (failures < limits.webhookAttempts) {
      // The operator configured this receiver, so its first failure is worth their attention.
      telemetry.log[failures === 1 ? "warn" : "debug"](facts, "A notification was not delivered");
      const retry_at = clock.now() + backOffMs(failures);
      return store.commit({ queries: [notifications.release(row, { failures, retry_at })] });
    }
    const reason = `${failures} attempts to notify ${origin} failed, the last with ${failure}`;
    const audit = auditRecord("webhook", "deny", undefined, ROOT_CONTEXT, { taskId, skill, approvalId, role, reason });
    await store.commit({ audit: [audit], queries: [notifications.remove(row)] });
    telemetry.log.warn({ ...facts, decisionId: audit.id }, "A notification was given up");
  }

  /** Every word of the text comes from the agent's author or its operator, and none from a caller. */
  #contentOf({ role }: Receiver, { id, skill }: NotificationRow): object {
    const { agent, consoleUrl } = this.#host;
    const url = consoleUrl && approvalUrl(consoleUrl, id);
    const where = url ? `Review it at ${url}` : `Its id is ${id}; see it with: warden approvals list`;
    return { text: `A request to ${agent.name} (${skill}) waits for approval by ${role}. ${where}`, url, role, id };
  }
}

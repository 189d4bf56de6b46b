/** Decides what a webhook may be sent. The service implements it, with the same check as for any other read of a task. */
import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import type { LogEvent } from "../store/events.js";
import type { Registration } from "./registration.js";

/** One webhook's view of its task. */
export interface Audience {
  /** Must be given every event of the task in order, even those that are not sent. Repeating the latest one is harmless. */
  learn(event: LogEvent): void;
  /** Returns what the current policy lets the registrant see of the event. "barred" means that they may not read the task. */
  show(event: LogEvent, to: Registration): Promise<StreamResponse | "nothing" | "barred">;
  /** The trace context for the spans of the webhook's deliveries. */
  context(to: Registration): Context;
  /** Makes the audit record for giving the webhook up. */
  givenUp(to: Registration, reason: string): AuditRecord;
}

/** The read check, which the service passes in. */
import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import type { LogEvent } from "../store/events.js";
import type { Registration } from "./registration.js";

/** One webhook's view of its task. */
export interface Audience {
  /** Takes every event of the task in order, shown or not. Taking the latest one again changes nothing. */
  learn(event: LogEvent): void;
  /** What the registrant may have of the event just learned, under the policy of this moment. */
  show(event: LogEvent, to: Registration): Promise<StreamResponse | "nothing" | "barred">;
  /** Where the spans of its deliveries belong. */
  context(to: Registration): Context;
  givenUp(to: Registration, reason: string): AuditRecord;
}

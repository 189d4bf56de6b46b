import { pino } from "pino";
import { silentTelemetry, type Telemetry } from "../telemetry/telemetry.js";

/** The errors that the agent's code threw, by the error id that the caller receives instead of the error. */
export type Errors = ReadonlyMap<unknown, unknown>;

/** Telemetry that prints nothing, and keeps the errors that would have been logged. */
export function errorLog(): { telemetry: Telemetry; errors: Errors } {
  const errors = new Map<unknown, unknown>();
  const logMethod = ([fields]: unknown[]): void => {
    const { errorId, err } = Object(fields) as { errorId?: string; err?: unknown };
    if (errorId) errors.set(errorId, err);
  };
  const log = pino({ level: "error", hooks: { logMethod } }, { write: () => {} });
  return { telemetry: silentTelemetry(log), errors };
}

import { type Context, context } from "@opentelemetry/api";
import { WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import { withTimeout } from "../core/time/patient-timeout.js";
import { outsideAnyRun } from "../skill/scope.js";
import { markFailed } from "../telemetry/gate-span.js";
import { traceIds } from "../telemetry/log.js";
import type { GateHost } from "./host.js";

/**
 * Runs code by the agent's author that is needed before the skill starts: `route`, a schema or `targets`. If the code
 * throws or times out, the call is refused. The caller gets an error id instead of the error's message.
 */
export function runAuthorCode<T>(
  host: Pick<GateHost, "limits" | "telemetry">,
  what: string,
  within: Context,
  code: () => T | Promise<T>,
): T | Promise<T> {
  const refuse = (error: unknown): never => {
    const errorId = newId();
    host.telemetry.log.error({ ...traceIds(within), errorId, err: error }, `${what} failed`);
    markFailed(within, errorId);
    const reason = error instanceof TooSlow ? "UNAVAILABLE" : "INTERNAL";
    throw new WardenError(reason, `${what} failed (error id ${errorId})`, { metadata: { errorId } });
  };
  try {
    const result = outsideAnyRun(host.telemetry.log, () => context.with(within, code));
    if (!(result instanceof Promise)) return result;
    const seconds = host.limits.targetsSeconds;
    return withTimeout(result, seconds * 1000, () => tooSlow(seconds)).catch(refuse);
  } catch (error) {
    return refuse(error);
  }
}

class TooSlow extends Error {}

function tooSlow(seconds: number): never {
  throw new TooSlow(`it took more than ${seconds} s`);
}

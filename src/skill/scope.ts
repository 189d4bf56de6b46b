/**
 * Tracks which task the running code belongs to, so that an uncaught exception fails that task and not the process.
 * Node keeps the scope across the timers, callbacks and promises that a skill starts.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import type { Logger } from "pino";

export const interruptionMessage = "This run of the task is over";

/** Thrown inside a skill whose run has stopped. Catching it does not make the run continue. */
export class Interrupted extends Error {
  override readonly name: string = "Interrupted";
  override readonly message: string = interruptionMessage;
}

/** Whether the error or one of its causes is `Interrupted`. Libraries often wrap the errors that they pass on. */
export function isInterruption(error: unknown, depth = 0): boolean {
  return (
    error instanceof Interrupted || (depth < 10 && error instanceof Error && isInterruption(error.cause, depth + 1))
  );
}

/** Handles the uncaught exceptions of a piece of the agent's code. */
export interface UncaughtHandler<Step> {
  uncaught(error: unknown, step: Step | undefined): void;
}

export interface SkillScope<Step = unknown> {
  /**
   * A socket that a skill opens keeps its scope for as long as it lives. A finished run therefore replaces `current`,
   * so that the socket no longer refers to the run.
   */
  readonly owner: { current: UncaughtHandler<Step> };
  readonly step?: Step;
}

export const scopes = new AsyncLocalStorage<SkillScope>();

/** Returns a handler that only logs the exception. It is for code that belongs to no running task. */
export function logOnlyHandler(log: Logger, facts: object = {}): UncaughtHandler<unknown> {
  return { uncaught: (err) => log.error({ ...facts, err }, "An agent's code threw outside any running task") };
}

/** Runs agent code that is called before a run starts, such as `targets`. Its uncaught exceptions are logged. */
export function outsideAnyRun<T>(log: Logger, code: () => T): T {
  return scopes.run({ owner: { current: logOnlyHandler(log) } }, code);
}

/** Whether an uncaught error is known to come from an agent's code. Call it from the process's own handler. */
export function isFromAgent(error: unknown): boolean {
  return isInterruption(error) || scopes.getStore() !== undefined;
}

/** Fails the task that an uncaught error comes from. Returns false if the error is not known to come from an agent. */
export function failOwningTask(error: unknown): boolean {
  const scope = scopes.getStore();
  if (!isInterruption(error)) scope?.owner.current.uncaught(error, scope.step);
  return isFromAgent(error);
}

let hadOrphanException = false;

/** Whether an uncaught exception could not be traced to a task. Any running task may have caused it. */
export function hasHadOrphanException(): boolean {
  return hadOrphanException;
}

function onUncaught(error: unknown): void {
  const isBlamed = failOwningTask(error);
  hadOrphanException ||= !isBlamed;
  if (isBlamed || process.listenerCount("uncaughtException") > 1) return;
  // The exception comes from the host program, which has no handler for it. Throw it again, so that the process ends as
  // it would have without this handler.
  process.off("uncaughtException", onUncaught);
  process.nextTick(() => {
    throw error;
  });
}

let serverCount = 0;

/** Prevents uncaught exceptions in agent code from ending the process. Returns a function that undoes this. */
export function containExceptions(): () => void {
  if (serverCount++ === 0) process.on("uncaughtException", onUncaught);
  return () => {
    if (--serverCount === 0) process.off("uncaughtException", onUncaught);
  };
}

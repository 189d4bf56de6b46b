/**
 * Says whose code is running, so that an exception which nothing catches fails that task and not the process. Node keeps
 * the scope across the timers, callbacks and promises that a skill starts.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import type { Logger } from "pino";

export const interruptionMessage = "This run of the task is over";

/** Thrown into a skill whose run is over. Catching it changes nothing. */
export class Interrupted extends Error {
  override readonly name: string = "Interrupted";
  override readonly message: string = interruptionMessage;
}

/** Libraries wrap the errors that they pass on, so the causes count too. */
export function isInterruption(error: unknown, depth = 0): boolean {
  return (
    error instanceof Interrupted || (depth < 10 && error instanceof Error && isInterruption(error.cause, depth + 1))
  );
}

/** Whoever answers for some code of an author's. */
export interface Answerable<Step> {
  uncaught(error: unknown, step: Step | undefined): void;
}

export interface SkillScope<Step = unknown> {
  /** A socket that a skill opens keeps its scope for as long as it lives, so a run that is over takes itself out of this. */
  readonly owner: { current: Answerable<Step> };
  readonly step?: Step;
}

export const scopes = new AsyncLocalStorage<SkillScope>();

/** For code that belongs to no task that is still running. */
export function onlyLogged(log: Logger, facts: object = {}): Answerable<unknown> {
  return { uncaught: (err) => log.error({ ...facts, err }, "An agent's code threw outside any running task") };
}

/** Runs an author's code that comes before a run, such as `targets`. */
export function outsideAnyRun<T>(log: Logger, code: () => T): T {
  return scopes.run({ owner: { current: onlyLogged(log) } }, code);
}

/** Whether an uncaught error is known to come from an agent's code. Call it from the process's own handler. */
export function isFromAgent(error: unknown): boolean {
  return isInterruption(error) || scopes.getStore() !== undefined;
}

/** Fails the task that an uncaught error comes from. Returns false if that is not known. */
export function blameAgent(error: unknown): boolean {
  const scope = scopes.getStore();
  if (!isInterruption(error)) scope?.owner.current.uncaught(error, scope.step);
  return isFromAgent(error);
}

let hadOrphanException = false;

/** Whether an exception came that no task could be blamed for. Any task that is running may have been its cause. */
export function hasHadOrphanException(): boolean {
  return hadOrphanException;
}

function onUncaught(error: unknown): void {
  const isBlamed = blameAgent(error);
  hadOrphanException ||= !isBlamed;
  if (isBlamed || process.listenerCount("uncaughtException") > 1) return;
  // It is the program's own, and the program has no handler. So it ends as it would have without this one.
  process.off("uncaughtException", onUncaught);
  process.nextTick(() => {
    throw error;
  });
}

let servers = 0;

/** Keeps the exceptions of agents' code from ending the process. Returns the function that stops it. */
export function containExceptions(): () => void {
  if (servers++ === 0) process.on("uncaughtException", onUncaught);
  return () => {
    if (--servers === 0) process.off("uncaughtException", onUncaught);
  };
}

/** Builds the log of a task that retries a failed one. It is a copy of the failed task's log, from which the skill replays. */

import { WardenError } from "../core/errors.js";
import { retryKey } from "../core/owner.js";
import { clock } from "../core/time/clock.js";
import { State } from "../protocol/states.js";
import { type LogEvent, RowKind } from "../store/events.js";
import type { Entry } from "./entries.js";
import { changeState } from "./lifecycle.js";
import type { LoaderHost } from "./loader.js";
import type { TaskLog } from "./log.js";
import type { TaskRecord } from "./record.js";
import { entryOf } from "./summary.js";

export interface RetryPlan {
  /** The steps whose recorded outcome the new task replays. */
  readonly reused: readonly string[];
  /** The steps that run again. */
  readonly again: readonly string[];
}

/**
 * The entries that belong to the failed task alone. No approval is copied, because the log does not say which later steps
 * an approval was meant for. A finished step replays without asking, so the approvals inside it are not needed again.
 */
const notCopied: ReadonlySet<Entry["kind"]> = new Set(["opened", "approved", "ignored", "taken", "released", "lost"]);

const refuse = (message: string): WardenError => new WardenError("UNSUPPORTED_OPERATION", message);

/** Reads a task's whole log. */
export async function eventsOf({ store }: LoaderHost, id: string): Promise<LogEvent[]> {
  const events: LogEvent[] = [];
  for await (const run of store.tasks.eventsAfter(id, { seq: 0, writer: 0 }, Object.values(RowKind)))
    for (const event of run.events) events.push(event);
  return events;
}

/** A call that may have reached its agent starts a new task there when it runs again, so it is not safe to repeat. */
function isSafeToRepeat({ steps, calls }: TaskRecord, name: string): boolean {
  const call = calls.get(name);
  return call ? call.sent === 0 && !call.unconfirmed : steps.get(name)?.repeatable === true;
}

/** Decides which steps run again. Throws if one of them is not safe to repeat, and `redo` does not name it. */
export function planRetry(failed: TaskRecord, events: readonly LogEvent[], redo: readonly string[]): RetryPlan {
  const { steps } = failed;
  const threw = new Set<string>();
  for (const entry of events.flatMap((event) => (event.$case === "entry" ? [entryOf(event)] : []))) {
    if (entry.kind === "lostStep")
      throw refuse("The store lost a part of the task's log in a failover, so it is not known which steps ran");
    if (entry.kind === "step") threw.delete(entry.name);
    if (entry.kind === "stepped" && "error" in entry.result) threw.add(entry.name);
  }
  const lastSuccessBegan = [...steps].reduce(
    (latest, [name, { result, began }]) => (result && !threw.has(name) ? Math.max(latest, began) : latest),
    0,
  );
  const runsAgain = (name: string): boolean => {
    const { result, within } = steps.get(name) ?? {};
    if (within !== undefined && !runsAgain(within)) return false;
    // The skill caught an error if it went on to finish a later step. That step may have done the same work in another
    // way, so the error is replayed.
    return !result || (threw.has(name) && (result.seq > lastSuccessBegan || redo.includes(name)));
  };
  const again = [...steps.keys()].filter(runsAgain);
  const isAgain = new Set(again);

  for (const name of redo.filter((each) => !isAgain.has(each))) {
    const step = steps.get(name);
    if (!step) throw refuse(`The task has no step ${JSON.stringify(name)}`);
    if (step.result && !threw.has(name))
      throw refuse(`The step ${JSON.stringify(name)} finished, so it is never run again`);
    throw refuse(
      `The step ${JSON.stringify(name)} is part of ${JSON.stringify(step.within)}, which does not run again`,
    );
  }
  const unsafe = again.filter((name) => !isSafeToRepeat(failed, name) && !redo.includes(name));
  if (unsafe.length > 0) {
    const names = unsafe.map((name) => JSON.stringify(name)).join(", ");
    throw refuse(
      `These steps did not finish and are not repeatable: ${names}. Check what each has done, then name it with --redo`,
    );
  }
  return { again, reused: [...steps.keys()].filter((name) => !isAgain.has(name)) };
}

/** Copies what a replay and the gates need. Of the waits, that is the questions, because the answers are filed under them. */
function copyEvents(log: TaskLog, events: readonly LogEvent[], restartedCalls: readonly string[]): void {
  // A callee that starts again asks its own questions again.
  const isCopied = (question?: string): boolean =>
    question !== undefined && !restartedCalls.some((call) => question.startsWith(`${call}#`));
  let isWaitCopied = true;
  for (const event of events) {
    if (event.$case === "entry") {
      const entry = entryOf(event);
      if (entry.kind === "parked") isWaitCopied = isCopied(entry.wait.question);
      // The holdings must keep their order, because `holds` conditions are judged on positions in that list.
      if (entry.kind === "parked" && !isWaitCopied)
        log.quote(entry.wait.pending.flatMap(({ targets, byRun }) => (byRun ? [] : targets)));
      else if (!notCopied.has(entry.kind)) log.add(event);
    } else if (event.$case === "status") {
      if (event.value.state === State.inputRequired && isWaitCopied) log.add(event);
    } else if (event.$case === "chunk" || isWaitCopied) {
      log.add(event);
    }
  }
}

/** Fills the empty `log` with a task that has been handed over, so that any server takes it through the gates and runs it. */
export function openRetry(log: TaskLog, failed: TaskRecord, events: readonly LogEvent[], { again }: RetryPlan): void {
  const { id, opened, steps, calls } = failed;
  const retry = { of: id, first: opened.retry?.first ?? id };
  log.addEntry({ ...opened, at: clock.now(), direct: false, retry });
  copyEvents(
    log,
    events,
    again.filter((name) => calls.has(name)),
  );
  // The owner has not called, so their claims are no younger than they were.
  log.addEntry({ kind: "claims", owner: failed.owner, at: failed.claimsAt });
  for (const name of again) {
    const call = calls.get(name);
    const { within, request } = steps.get(name) ?? {};
    log.addEntry({ kind: "step", name, repeatable: true, redo: true, within, request, progress: 0 });
    if (call)
      log.addEntry({
        kind: "call",
        name,
        state: { agent: call.agent, skill: call.skill, sent: 0, scopes: call.scopes },
      });
  }
  log.addEntry({ kind: "released", crashed: false });
  changeState(log, State.working);
  log.accept(retryKey(id));
}

/** `warden tasks inspect`: where a task stands and how it got there, with no content. It only reads, and needs no keys. */

import type { Kysely } from "kysely";
import type { Caller } from "../core/caller.js";
import { taskNotFound, WardenError } from "../core/errors.js";
import { retryKey } from "../core/owner.js";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { isTerminal } from "../protocol/states.js";
import { AuditReader } from "../store/audit/reader.js";
import { RowKind } from "../store/events.js";
import { requireCurrentFormat } from "../store/migrations.js";
import type { Tables } from "../store/schema.js";
import { BrokenLog, TaskReader } from "../store/task-reader.js";
import { TaskRecord } from "../task/record.js";
import { describeDecision, describeEvent, describeWait, failureIn, type Happening, timeOf } from "./timeline.js";

export interface Inspection {
  readonly id: string;
  readonly contextId: string;
  readonly skill: string;
  readonly state: TaskState;
  readonly owner: Pick<Caller, "tenant" | "user" | "workload" | "actors">;
  /** The replica that has the task. It is empty while the task waits for one to take it up. */
  readonly worker?: string;
  readonly waitsFor?: string;
  /** The steps that began and have no result: running now or, in a task that has ended, cut off. */
  readonly unfinishedSteps: readonly string[];
  readonly error?: string;
  readonly traceId?: string;
  readonly retryOf?: string;
  readonly retriedAs?: string;
  readonly timeline: readonly (Happening & { readonly time: string })[];
}

type Timed = Happening & { at: number };

/** These come just before the change of state or the step that they lead to, which may be days after the event before. */
const leadsToNext: readonly Happening["kind"][] = ["message", "task", "grant", "wait"];

/** Folds the log into `record`. An event that records no time gets that of its neighbour. */
async function readLog(tasks: TaskReader, record: TaskRecord): Promise<Timed[]> {
  const lines: Timed[] = [];
  let at = 0;
  const untimed: Timed[] = [];
  try {
    for await (const { events } of tasks.eventsAfter(record.id, { seq: 0, writer: 0 }, Object.values(RowKind))) {
      for (const event of events) {
        const happening = describeEvent(event, record.status);
        const time = timeOf(event);
        at = Math.max(at, time ?? at);
        if (time !== undefined) for (const line of untimed.splice(0)) line.at = at;
        if (happening) {
          const line = { ...happening, at };
          // The first message has the time at which the task was made.
          const isFirstMessage = line.kind === "message" && !lines.some(({ kind }) => kind === "message");
          lines.push(line);
          if (time === undefined && !isFirstMessage && (untimed.length > 0 || leadsToNext.includes(line.kind)))
            untimed.push(line);
        }
        record.apply(event);
      }
    }
  } catch (error) {
    if (!(error instanceof BrokenLog)) throw error;
  }
  return lines;
}

export async function inspectTask(db: Kysely<Tables>, id: string): Promise<Inspection> {
  await requireCurrentFormat(db);
  const tasks = new TaskReader(db);
  const [head] = await tasks.heads([id], [RowKind.core]);
  const record = new TaskRecord(id);
  const lines = await readLog(tasks, record);
  if (head && record.seq < head.seq)
    lines.push({ kind: "error", text: `the log is damaged after event ${record.seq}`, at: head.status_at });
  // A run's decision comes before the work that it allows, though both may have the same millisecond.
  const permissions: typeof lines = [];
  for await (const decision of new AuditReader(db).list({ taskId: id })) {
    if (decision.kind === "erase")
      throw new WardenError("TASK_NOT_FOUND", `The task was erased at ${decision.time} (decision ${decision.id})`);
    (decision.kind === "authorize" ? permissions : lines).push({
      ...describeDecision(decision),
      at: Date.parse(decision.time),
    });
  }
  if (!head || !record.opened) throw taskNotFound();

  const { contextId, skill, state, status, opened, wait, steps } = record;
  const { tenant, user, workload, actors } = record.owner;
  return {
    ...{ id, contextId, skill, state, owner: { tenant, user, workload, actors } },
    worker: isTerminal(state) ? undefined : (head.worker ?? undefined),
    waitsFor: wait && describeWait(wait),
    unfinishedSteps: [...steps].flatMap(([name, { result }]) => (result ? [] : [name])),
    error: failureIn(status),
    traceId: opened.trace?.split("-")[1],
    retryOf: opened.retry?.of,
    retriedAs: await tasks.taskOfMessage(retryKey(id)),
    timeline: [...permissions, ...lines]
      .sort((one, other) => one.at - other.at)
      .map(({ at, kind, text }) => ({ time: new Date(at).toISOString(), kind, text })),
  };
}

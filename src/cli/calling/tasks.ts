import { listTasks } from "../../client/pages.js";
import { RemoteTask } from "../../client/remote-task.js";
import { TaskFold } from "../../client/task-fold.js";
import { withRetries } from "../../client/tries.js";
import { statusData, statusText } from "../../client/waits.js";
import { isJsonObject, type JsonObject } from "../../core/json.js";
import { printableLine } from "../../core/printable.js";
import type { Task, TaskState } from "../../gen/lf/a2a/v1/a2a.js";
import { State, stateName } from "../../protocol/states.js";
import { report, warn } from "../output.js";
import { withConnection } from "./caller.js";
import type { CallerFlags } from "./flags.js";
import { conclude, followToEnd, type OutcomeFlags, showEvents, taskCodec } from "./outcome.js";

export interface ListFlags extends CallerFlags {
  readonly state?: TaskState;
  readonly context?: string;
  readonly handOffs?: boolean;
  readonly limit: number;
}

function handOffOf(task: Task): JsonObject | undefined {
  return task.status?.state === State.failed ? [statusData(task).handOff].find(isJsonObject) : undefined;
}

function lineOf(task: Task): string {
  const { state = "TASK_STATE_UNSPECIFIED", timestamp } = task.status ?? {};
  const handOff = handOffOf(task);
  const text = task.metadata?.withheld === true ? "(withheld)" : statusText(task).replace(/\s+/g, " ");
  const about = handOff
    ? `${handOff.agent} did not answer; hand off to ${handOff.team} (${handOff.contact})`
    : text.replace(/^(.{79}).{2,}$/su, "$1…");
  const time = timestamp?.toISOString().replace(/\.\d+/, "") ?? "-";
  return printableLine(`${task.id}  ${time.padEnd(20)}  ${stateName(state).padEnd(14)}  ${about}`.trimEnd());
}

export function list(flags: ListFlags): Promise<void> {
  const { state, context: contextId, handOffs, limit } = flags;
  return withConnection(flags, async ({ connection, options }) => {
    const pageSize = handOffs ? 100 : Math.min(100, limit + 1);
    const filter = { status: handOffs ? State.failed : state, contextId, pageSize, historyLength: 0 };
    const found: Task[] = [];
    for await (const task of listTasks(connection, filter, options))
      if ((!handOffs || handOffOf(task)) && found.push(task) > limit) break;
    const shown = found.slice(0, limit);
    report(
      flags,
      shown.map(taskCodec.toJson),
      () => shown.map(lineOf).join("\n") || (handOffs ? "No hand-offs." : "No tasks."),
    );
    if (found.length > limit) warn(`These are the latest ${limit}. For more, raise --limit.`);
  });
}

export function getOrCancel(operation: "get" | "cancel", id: string, flags: OutcomeFlags): Promise<void> {
  return withConnection(flags, async (connected) => {
    const { connection, options } = connected;
    const fold = new TaskFold();
    const value = await withRetries(connection.tries, options, () => connection[operation]({ id }, options));
    fold.isTolerant = !(await connection.describe()).conventions;
    await showEvents(fold.take({ $case: "task", value }), flags);
    await conclude(connected, fold, flags, false);
  });
}

export function watch(id: string, flags: OutcomeFlags): Promise<void> {
  return withConnection(flags, (connected) => {
    const { connection, options } = connected;
    const remote = new RemoteTask(connection, id);
    return followToEnd(connected, remote, flags, () =>
      showEvents(remote.watch({ ...options, waitsThrough: () => true }), flags),
    );
  });
}

/** `warden erase --yes`: cancels the tasks that are live, and deletes them all. Running it again finishes an interrupted one. */

import { setTimeout as sleep } from "node:timers/promises";
import { ROOT_CONTEXT } from "@opentelemetry/api";
import { messageOf } from "../core/errors.js";
import { ownerKey } from "../core/owner.js";
import { slices } from "../core/slices.js";
import { isTerminal, State } from "../protocol/states.js";
import { deleteTasks, tasksAtOnce } from "../runtime/upkeep/deletion.js";
import { Conflict } from "../store/conflict.js";
import { changeState } from "../task/lifecycle.js";
import { accessDetail, fullDetail, loadTask } from "../task/loader.js";
import { TaskLog } from "../task/log.js";
import { eraseConnections, type FoundConnection } from "./erase-connections.js";
import { type Operator, operatorRecord } from "./operator.js";
import { type FoundTask, type Selection, type Subject, selectTasks, summarize } from "./select.js";

export interface Erasure extends Selection {
  readonly connections: readonly FoundConnection[];
  /** Why some content may be left, and what to do about it. */
  readonly problems: readonly string[];
}

const pollMs = 100;
/** How long a run gets to stop, and then how long a server gets to cancel the task's callees. */
const waitMs = { run: 30_000, callees: 15_000 };
const maxPasses = 5;

/** Cancels a task, unless its server does so first. Returns the task as it ended, or undefined if it is gone. */
async function cancel(operator: Operator, id: string): Promise<FoundTask | undefined> {
  for (const deadline = Date.now() + waitMs.run; Date.now() < deadline; await sleep(pollMs)) {
    const record = await loadTask(operator, id, fullDetail);
    if (!record || isTerminal(record.state)) return record && summarize(record);
    const log = new TaskLog(operator, record, ROOT_CONTEXT);
    changeState(log, State.canceled);
    try {
      await log.commit();
      return summarize(record);
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
    }
  }
  throw new Error(`The task ${id} could not be canceled. Run the command again.`);
}

/** A server needs a task's log to cancel what it left running at other agents, and clears its worker when that is done. */
async function waitForCallees({ store }: Operator, tasks: readonly FoundTask[]): Promise<void> {
  const ids = tasks.filter(({ agents }) => agents.length > 0).map(({ id }) => id);
  for (const deadline = Date.now() + waitMs.callees; ids.length > 0 && Date.now() < deadline; await sleep(pollMs))
    if ((await store.tasks.heads(ids, accessDetail)).every(({ worker }) => worker === null)) return;
}

async function eraseBatch(operator: Operator, found: readonly FoundTask[], subject: Subject): Promise<FoundTask[]> {
  const { store } = operator;
  const live = found.filter(({ state }) => !isTerminal(state));
  if (live.length > 0) {
    await store.commit({
      audit: live.map((task) => operatorRecord("cancel", "allow", task, { reason: "the task is to be erased" })),
      queries: live.map(({ id }) => store.cancelRequests.add(id)),
    });
  }
  const tasks: FoundTask[] = [];
  for (const task of found) {
    const ended = isTerminal(task.state) ? task : await cancel(operator, task.id);
    if (ended) tasks.push(ended);
  }
  await waitForCallees(operator, tasks);
  const reason = subject.user
    ? `the tasks of ${subject.user} were erased`
    : `the tasks that held ${subject.resource} were erased`;
  const audit = tasks.map((task) => operatorRecord("erase", "allow", task, { reason }));
  await deleteTasks(
    operator,
    found.map(({ id }) => id),
    { leaveTombstones: true, audit },
  );
  const owners = subject.user ? [...new Set(tasks.map(({ owner }) => ownerKey(owner)))] : [];
  if (owners.length > 0) await store.commit({ queries: [store.files.table.expireUnused(owners)] });
  return tasks;
}

export async function erase(operator: Operator, subject: Subject): Promise<Erasure> {
  const tasks: FoundTask[] = [];
  let selection = await selectTasks(operator, subject);
  // While one pass runs, another task may take in content that the pass has not deleted yet. So look again.
  for (let pass = 0; pass < maxPasses && selection.tasks.length > 0; pass++) {
    for (const batch of slices(selection.tasks, tasksAtOnce))
      tasks.push(...(await eraseBatch(operator, batch, subject)));
    selection = await selectTasks(operator, subject);
  }
  // This comes after the tasks, so that their cancels can still reach other agents.
  const connections = await eraseConnections(operator, subject);
  const problems: string[] = [];
  if (selection.tasks.length > 0)
    problems.push("New tasks keep matching. Stop their source with a deny, and run the command again.");
  await operator.store.files
    .sweep()
    .catch((error) => problems.push(`Some files could not be removed (${messageOf(error)}). Run the command again.`));
  if (!(await operator.store.purge()))
    problems.push(
      "A long read, such as a backup, kept deleted content in SQLite's log. Run the command again after it.",
    );
  return { tasks, connections, unreadable: selection.unreadable, problems };
}

/** The implementation of `warden tasks inspect`, `warden tasks retry` and `warden erase`. */

import { printableLine } from "../core/printable.js";
import { erase } from "../operator/erase.js";
import { type FoundConnection, selectConnections } from "../operator/erase-connections.js";
import { type Inspection, inspectTask } from "../operator/inspect.js";
import { asOperator } from "../operator/operator.js";
import { retryTask } from "../operator/retry.js";
import { type FoundTask, type Subject, selectTasks } from "../operator/select.js";
import { quoted } from "../operator/timeline.js";
import { nameError, valueError } from "../policy/values.js";
import { isTerminal, stateName } from "../protocol/states.js";
import { readContentConfig, readPolicyFolder, readStoreConfig, readStoreLocation } from "../server/config.js";
import { openStoreToRead } from "../server/open-audit.js";
import { line, rows } from "./calling/layout.js";
import type { ConfigFlag } from "./options.js";
import { exitCode, type JsonFlag, report, UsageError, warn } from "./output.js";

export type StoreFlags = ConfigFlag & JsonFlag;
export type RetryFlags = StoreFlags & { readonly redo?: string[] };
export type EraseFlags = StoreFlags & Subject & { readonly yes?: boolean };

const listSteps = (names: readonly string[]): string => names.map(quoted).join(", ");

function describeInspection(task: Inspection): string {
  const { id, state, owner, worker, timeline } = task;
  const facts = rows([
    line("skill", task.skill),
    line("tenant", owner.tenant),
    line("user", owner.user),
    line("workload", owner.workload),
    line("through", owner.actors.join(", ")),
    line("context", task.contextId),
    line("worker", worker === "" ? "none yet; the next server with room takes it up" : worker),
    line("waits for", task.waitsFor),
    line(isTerminal(state) ? "cut off in" : "in step", listSteps(task.unfinishedSteps)),
    line("error", task.error),
    line("trace", task.traceId),
    line("retry of", task.retryOf),
    line("retried as", task.retriedAs),
  ]);
  const history = timeline.map(({ time, kind, text }) => printableLine(`${time}  ${kind.padEnd(8)}  ${text}`));
  return [`Task ${id} is ${stateName(state)}`, ...facts, "", ...history].join("\n");
}

export async function inspect(id: string, flags: StoreFlags): Promise<void> {
  const db = await openStoreToRead(readStoreLocation(flags.config));
  report(flags, await inspectTask(db, id).finally(() => db.destroy()), describeInspection);
}

export async function retry(id: string, flags: RetryFlags): Promise<void> {
  const { loadPolicy } = await import("../policy/load.js");
  const policy = await loadPolicy(readPolicyFolder(flags.config));
  const result = await asOperator(readStoreConfig(flags.config), (operator) =>
    retryTask(operator, policy, id, flags.redo ?? []),
  );
  report(flags, result, ({ id: newId, reused, again }) =>
    [
      `Task ${newId} retries ${id}. A running server takes it up.`,
      ...rows([line("reuses", listSteps(reused)), line("runs again", listSteps(again))]),
    ].join("\n"),
  );
}

/** A name that cannot match is refused, because an empty list would look as if nothing were left to erase. */
function subjectOf({ user: name, resource, tenant }: EraseFlags): Subject {
  if (tenant === "" || tenant?.includes("*"))
    throw new UsageError("--tenant must be one tenant. Leave it out for all.");
  if (resource !== undefined) {
    const error = valueError("resource", resource);
    if (error) throw new UsageError(`--${error}.`);
    return { resource, tenant };
  }
  if (name === undefined) throw new UsageError("Say what to erase: give --user or --resource.");
  const user = name.startsWith("user:") ? name : `user:${name}`;
  if (nameError(user, ["user"]) || user.includes("*"))
    throw new UsageError("--user must be one user with their issuer, as in corp/sam.");
  return { user, tenant };
}

function describeTasks(tasks: readonly FoundTask[], isErased: boolean): string {
  if (tasks.length === 0) return "No task matches.";
  const lines = tasks.map(({ id, state, skill, owner }) =>
    printableLine([id, stateName(state).padEnd(14), skill, owner.tenant, owner.user ?? owner.workload].join("  ")),
  );
  const count = tasks.length === 1 ? "1 task" : `${tasks.length} tasks`;
  lines.push(isErased ? `Erased ${count}.` : `Found ${count}. Nothing was deleted; add --yes to erase.`);
  const agents = [...new Set(tasks.flatMap((task) => task.agents))];
  if (agents.length > 0)
    lines.push(printableLine(`These agents were called, and may have copies: ${agents.join(", ")}.`));
  return lines.join("\n");
}

function describeConnections(connections: readonly FoundConnection[], isErased: boolean): string {
  if (connections.length === 0) return "";
  const names = printableLine(connections.map(({ name, tenant }) => `${name} (${tenant})`).join(", "));
  return isErased
    ? `\nErased the tokens of these connections, without telling their providers: ${names}.`
    : `\nWith --yes, these connections are erased too: ${names}.`;
}

export async function eraseTasks(flags: EraseFlags): Promise<void> {
  const subject = subjectOf(flags);
  const erased = flags.yes === true;
  const {
    tasks,
    connections,
    unreadable,
    problems: left,
  } = await asOperator(readContentConfig(flags.config), async (operator) =>
    erased
      ? erase(operator, subject)
      : {
          ...(await selectTasks(operator, subject)),
          connections: await selectConnections(operator, subject),
          problems: [],
        },
  );
  const listed = tasks.map(({ owner: { tenant, user, workload }, ...task }) => ({ ...task, tenant, user, workload }));
  const problems =
    unreadable.length > 0 ? [`These tasks are too damaged to check: ${unreadable.join(", ")}.`, ...left] : left;
  report(
    flags,
    { erased, tasks: listed, connections, problems },
    () => describeTasks(tasks, erased) + describeConnections(connections, erased),
  );
  for (const problem of problems) warn(problem);
  if (problems.length > 0) process.exitCode = exitCode.finding;
}

/** Compacts the logs of tasks that have ended or parked, soon after they do. It also goes through the tasks of format 1. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { WardenError } from "../../core/errors.js";
import { repeat } from "../../core/time/repeat.js";
import { State } from "../../protocol/states.js";
import { ConnectionLost } from "../../store/driver.js";
import { compactEvents, decodeEvents, type EventRow, type LogEvent, RowKind } from "../../store/events.js";
import { BrokenLog, type PagedRow, type TaskHead } from "../../store/task-reader.js";
import { eventsWorthCompacting, workingState } from "../../store/write.js";
import { accessDetail, fullDetail, type LoaderHost, loadTask } from "../../task/loader.js";
import { rowKindOf } from "../../task/row-kinds.js";
import { entryOf } from "../../task/summary.js";

const tasksAtOnce = 100;
const tickMs = 50;
/** The store is polled once in this many ticks, unless a local commit signals that there is work. */
const ticksPerPoll = 40;
/** In format 1, a step's result shared its row with what readers need. Below this size that costs nothing. */
const smallBytes = 16 * 1024;

/** Groups consecutive rows that have the same writer. Only such rows can be merged. */
function byWriter(rows: readonly PagedRow[]): PagedRow[][] {
  const groups: PagedRow[][] = [];
  for (const [index, row] of rows.entries()) {
    if (rows[index - 1]?.writer !== row.writer) groups.push([]);
    groups.at(-1)?.push(row);
  }
  return groups;
}

/** `begun` collects the names of the steps seen so far. It is undefined where earlier steps are not known. */
function compactRows(rows: readonly PagedRow[], begun: Set<string> | undefined): EventRow[] {
  return byWriter(rows).flatMap((group) => {
    const events: LogEvent[] = [];
    const kinds: RowKind[] = [];
    for (const row of group) {
      for (const event of decodeEvents(row.body as Uint8Array)) {
        // The task has ended or parked, so a later status has replaced every progress report.
        const isProgress = event.$case === "status" && event.value.state === State.working && event.value.message;
        kinds.push(
          isProgress ? RowKind.progress : rowKindOf(event, (step) => begun?.has(step) ?? row.kind !== RowKind.replay),
        );
        events.push(event);
        const entry = event.$case === "entry" ? entryOf(event) : undefined;
        if (entry?.kind === "step") begun?.add(entry.name);
      }
    }
    const { follows, writer } = group[0] as PagedRow;
    return compactEvents({ follows, seq: follows + events.length, writer, events }, kinds);
  });
}

async function compact({ store }: LoaderHost, head: TaskHead): Promise<void> {
  const begun = head.compacted === 0 ? new Set<string>() : undefined;
  const start = { seq: head.compacted, writer: (await store.tasks.writerAt(head.id, head.compacted)) ?? 0 };
  for await (const { rows, after } of store.tasks.rowsAfter(head.id, start, fullDetail)) {
    // Another replica has already compacted these rows, or the task has changed.
    if (rows[0]?.follows !== after) return;
    if (!(await store.compaction.replace({ ...head, compacted: after }, compactRows(rows, begun)))) return;
    await nextTurn();
  }
}

/** Returns whether there may be more to do. */
async function compactSome(host: LoaderHost, stopped: () => boolean): Promise<boolean> {
  const { store, telemetry } = host;
  const ids = await store.compaction.due(tasksAtOnce);
  const heads = ids.length > 0 ? await store.tasks.heads(ids, fullDetail) : [];
  const isWorthIt = ({ seq, bytes, events }: TaskHead): boolean =>
    seq >= eventsWorthCompacting || bytes > smallBytes || events !== seq;
  const isRunning = ({ worker, wake_at }: TaskHead): boolean => worker !== null && wake_at === null;
  await store.compaction.skip(heads.filter((head) => !isWorthIt(head)));
  // A running task is marked for compaction again when it ends or parks.
  await store.compaction.postpone(heads.filter((head) => isWorthIt(head) && isRunning(head)));
  for (const head of heads.filter((each) => isWorthIt(each) && !isRunning(each))) {
    if (stopped()) break;
    try {
      if (head.events !== head.seq) throw new BrokenLog();
      await compact(host, head);
    } catch (error) {
      if (error instanceof WardenError || error instanceof ConnectionLost) throw error;
      telemetry.log.warn({ taskId: head.id, err: error }, "A task's log cannot be compacted");
      // Loading a damaged task fails it.
      await loadTask(host, head.id, accessDetail);
      await store.compaction.skip([head]);
    }
  }
  return ids.length === tasksAtOnce;
}

/** Starts the compactor, and returns the function that stops it. */
export function startCompactor(host: LoaderHost): () => Promise<void> {
  let ticksLeft = 0;
  let stopped = false;
  host.store.onCommit(({ row }) => {
    if (row.seq >= eventsWorthCompacting && row.state !== workingState) ticksLeft = 0;
  });
  const tick = async (): Promise<void> => {
    if (ticksLeft-- > 0) return;
    ticksLeft = ticksPerPoll;
    if (await compactSome(host, () => stopped)) ticksLeft = 0;
  };
  const stop = repeat(tickMs, tick, (error) =>
    host.telemetry.log.debug({ err: error }, "Compaction waits for the store"),
  );
  return () => {
    stopped = true;
    return stop();
  };
}

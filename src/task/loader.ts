/** Loads tasks. A reader gets only the parts that it asks for, and a large log is folded a page at a time. */

import { unavailable } from "../core/errors.js";
import { groupBy } from "../core/get-or-add.js";
import { isId } from "../core/id.js";
import { Lanes } from "../core/lanes.js";
import { slices } from "../core/slices.js";
import { taskStateToNumber } from "../gen/lf/a2a/v1/a2a.js";
import { notice } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { Conflict } from "../store/conflict.js";
import { decodeEvents, decodeJoined, RowKind } from "../store/events.js";
import type { Store } from "../store/store.js";
import { BrokenLog, type PagedRow, pageBytes, type TaskHead } from "../store/task-reader.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { TaskRecord } from "./record.js";

export interface LoaderHost {
  readonly store: Store;
  readonly telemetry: Telemetry;
}

/** The rows that a reader needs. */
export type Detail = readonly RowKind[];

/**
 * Returns the row kinds needed to show a task: those for its state and access, and optionally its artifacts and
 * history.
 */
export function shownDetail({
  artifacts = true,
  historyLength,
}: {
  artifacts?: boolean;
  historyLength?: number;
} = {}): Detail {
  return [RowKind.core, ...(artifacts ? [RowKind.artifacts] : []), ...(historyLength === 0 ? [] : [RowKind.history])];
}

/** The row kinds for a reader that shows none of the content. */
export const accessDetail: Detail = shownDetail({ artifacts: false, historyLength: 0 });
/** All row kinds. Code that changes a task needs them all. */
export const fullDetail: Detail = Object.values(RowKind);

export interface LoadOptions {
  /** Called before each task is loaded. It may throw to refuse a task that is too large to load now. */
  readonly admit?: (head: TaskHead) => void;
}

const headsAtOnce = 100;
/** Loads larger than this are queued for each tenant, so that a burst of them does not fill the memory. */
const largeBytes = 64 * 1024;
const largeLoads = new Lanes(2);

function queueIfLarge<T>(tenant: string, bytes: number, load: () => Promise<T>): Promise<T> {
  return bytes > largeBytes ? largeLoads.run(tenant, load) : load();
}

/** Applies a row's events to the record. `after` is the number of the last event that was already applied. */
function foldRow(record: TaskRecord, { follows, seq, writer, body }: PagedRow, after = follows): void {
  record.seq = Math.max(follows, after);
  const events = !body ? [] : after > follows ? decodeEvents(body).slice(after - follows) : decodeJoined(body);
  for (const event of events) record.apply(event);
  record.seq = seq;
  record.writer = writer;
}

/** Folds a log up to the event numbered `upTo`, or as far as it can be read. */
export async function foldPages(
  { store }: { readonly store: Pick<Store, "tasks"> },
  id: string,
  upTo: number,
  detail: Detail,
): Promise<TaskRecord> {
  const record = new TaskRecord(id);
  try {
    for await (const { rows, after } of store.tasks.rowsAfter(id, { seq: 0, writer: 0 }, detail)) {
      for (const row of rows) if (row.follows < upTo && !tryFold(() => foldRow(record, row, after))) return record;
      if (record.seq >= upTo) break;
    }
  } catch (error) {
    if (!(error instanceof BrokenLog)) throw error;
  }
  return record;
}

/** Returns false for a row that cannot be decoded. */
function tryFold(fold: () => void): boolean {
  try {
    fold();
    return true;
  } catch {
    return false;
  }
}

/**
 * Marks a task with a damaged log as failed, and removes it from every queue. If its first event is lost, the owner is
 * unknown, so the task is not listed at all. Returns the part of the task that can still be shown.
 */
async function failDamagedTask(
  host: LoaderHost,
  head: TaskHead,
  readable: TaskRecord,
): Promise<TaskRecord | undefined> {
  const { store, telemetry } = host;
  const { id, seq, writer, status_at } = head;
  const isShown = readable.opened !== undefined;
  const state = isShown ? taskStateToNumber(State.failed) : 0;
  if (head.state !== state || head.worker !== null || head.wake_at !== null) {
    const row = { ...head, state, worker: null, wake_at: null };
    const task = {
      row,
      stateBefore: head.state,
      follows: seq,
      seq,
      writer,
      followsWriter: writer,
      events: [],
      kinds: [],
    };
    await store
      .commit({
        task,
        queries: [
          ...store.approvals.replace(id, []),
          store.notifications.keepOnly(id, []),
          store.webhooks.closeAll(id),
        ],
      })
      .catch((error) => {
        if (!(error instanceof Conflict)) throw error;
      });
    telemetry.log.error(
      { taskId: id, readable: readable.seq, events: seq },
      "A task's log is damaged, so the task is failed",
    );
  }
  if (!isShown) return undefined;
  const message = { ...notice("The store has lost a part of this task, so it cannot be shown whole"), messageId: id };
  readable.apply({ $case: "status", value: { state: State.failed, message, timestamp: new Date(status_at) } });
  readable.damaged = true;
  return readable;
}

async function loadPaged(
  host: LoaderHost,
  head: TaskHead,
  upTo: number,
  detail: Detail,
): Promise<TaskRecord | undefined> {
  const record = await queueIfLarge(head.tenant, head.bytes, () => foldPages(host, head.id, upTo, detail));
  if (record.seq >= upTo && record.opened) return record;
  // The task may have been deleted, or set back by a failover, since its head was read.
  const [now] = await host.store.tasks.ends([head.id]);
  if (!now) return undefined;
  if (now.seq !== head.seq || now.writer !== head.writer)
    throw unavailable("The task changed while it was read; try again");
  return failDamagedTask(host, head, record);
}

/**
 * Builds a record from rows that are already loaded. Returns undefined if a row cannot be decoded or the first event is
 * missing.
 */
function foldSmall(head: TaskHead, upTo: number, rows: readonly PagedRow[]): TaskRecord | undefined {
  const record = new TaskRecord(head.id);
  const folded = rows.every((row) => row.follows >= upTo || tryFold(() => foldRow(record, row)));
  if (!folded || !record.opened) return undefined;
  if (record.seq < upTo) Object.assign(record, { seq: upTo, writer: head.writer });
  return record;
}

const isSmall = ({ events, seq, bytes }: TaskHead): boolean => events === seq && bytes <= pageBytes;

/** Splits tasks into groups that one query can read. A large or damaged task gets a group of its own. */
function groupsOf(heads: readonly TaskHead[]): TaskHead[][] {
  const groups: TaskHead[][] = [];
  let room = -1;
  for (const head of heads) {
    const bytes = isSmall(head) ? head.bytes : Infinity;
    if (bytes > room) {
      groups.push([]);
      room = pageBytes;
    }
    groups.at(-1)?.push(head);
    room -= bytes;
  }
  return groups;
}

/** Yields the tasks that still exist, in order. A task that is given with a `seq` is loaded only up to that event. */
export async function* loadTasks(
  host: LoaderHost,
  wanted: readonly { readonly id: string; readonly seq?: number }[],
  detail: Detail,
  { admit }: LoadOptions = {},
): AsyncGenerator<TaskRecord> {
  const { tasks } = host.store;
  for (const some of slices(
    wanted.filter(({ id }) => isId(id)),
    headsAtOnce,
  )) {
    const found = new Map(
      (
        await tasks.heads(
          some.map(({ id }) => id),
          detail,
        )
      ).map((head) => [head.id, head]),
    );
    const ends = new Map(some.map(({ id, seq }) => [id, seq]));
    for (const group of groupsOf(some.flatMap(({ id }) => found.get(id) ?? []))) {
      if (admit) for (const head of group) admit(head);
      const ids = group.filter(isSmall).map(({ id }) => id);
      const bytes = group.reduce((sum, head) => sum + head.bytes, 0);
      const rows = groupBy(
        ids.length > 0 ? await queueIfLarge(group[0]?.tenant ?? "", bytes, () => tasks.rowsOf(ids, detail)) : [],
        ({ task_id }) => task_id,
      );
      for (const head of group) {
        const upTo = Math.min(head.seq, ends.get(head.id) ?? head.seq);
        const record = foldSmall(head, upTo, rows.get(head.id) ?? []) ?? (await loadPaged(host, head, upTo, detail));
        if (record) yield record;
      }
    }
  }
}

/** Undefined for a task that does not exist. */
export async function loadTask(
  host: LoaderHost,
  id: string,
  detail: Detail,
  options?: LoadOptions,
): Promise<TaskRecord | undefined> {
  for await (const record of loadTasks(host, [{ id }], detail, options)) return record;
  return undefined;
}

/** Loads the `stepped` entries that were too large to keep in the record, keyed by event number. */
export function loadStepResults({ store }: LoaderHost, record: TaskRecord): Promise<Map<number, string>> {
  const wanted = new Set(
    [...record.steps.values()].flatMap(({ result }) => (result && !result.json ? [result.seq] : [])),
  );
  return queueIfLarge(record.owner.tenant, record.unloadedBytes, async () => {
    const results = new Map<number, string>();
    for await (const { follows, events } of store.tasks.eventsAfter(record.id, { seq: 0, writer: 0 }, [
      RowKind.core,
      RowKind.replay,
    ])) {
      for (const [index, { value }] of events.entries())
        if (wanted.has(follows + index + 1)) results.set(follows + index + 1, value as string);
    }
    if (results.size < wanted.size) throw new BrokenLog();
    return results;
  });
}

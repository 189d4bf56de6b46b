import type { AuditRecord } from "../core/audit-record.js";
import { taskStateToNumber } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import type { Batch, Query, Rows } from "./driver.js";
import type { EventRow, EventRun, RowKind } from "./events.js";
import type { Tables } from "./schema.js";

export type TaskRow = Omit<Tables["tasks"], "writer" | "compacted" | "to_compact">;

export interface TaskChange extends EventRun {
  /** The writer of the event that these follow. The write is refused unless the log ends with exactly that event. */
  readonly followsWriter: number;
  /** The kind of each event. */
  readonly kinds: readonly RowKind[];
  /** The task after these events. */
  readonly row: TaskRow;
  /** Its state before them; 0 for a new task. */
  readonly stateBefore: number;
  /** The key of the message that caused the change. A key is accepted once. */
  readonly messageKey?: string;
}

/** What is committed together, or not at all. */
export interface Write {
  readonly task?: TaskChange;
  readonly audit?: readonly AuditRecord[];
  readonly queries?: readonly Query[];
}

export interface EncodedWrite extends Write {
  readonly rows: readonly EventRow[];
}

export const workingState = taskStateToNumber(State.working);

/** A task that has ended or parked is compacted once it has this many new events. */
export const eventsWorthCompacting = 32;

/**
 * Whether the `counts` table tracks this state. Working tasks are few and short-lived, so they are counted directly in
 * `tasks`.
 */
const isCounted = (state: number): boolean => state !== 0 && state !== workingState;

/** Compares strings by code units, so that every replica sorts in the same order whatever its locale. */
export function byCodeUnits(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

const once = "on conflict do nothing";

/**
 * Returns the statement that updates task rows. A row is updated only if its log still ends at the event that the
 * writer expects.
 */
function updateTasks(rows: unknown[][]): Rows {
  const changed = "state, status_at, seq, worker, wake_at, writer, to_compact";
  return {
    head: `update tasks set (${changed}) = (v.state::integer, v.status_at::bigint, v.seq::integer, v.worker,
      v.wake_at::bigint, v.writer::integer, (v.worth::integer >= tasks.compacted)::integer) from (values`,
    tail: `) as v (state, status_at, seq, worker, wake_at, writer, worth, task, follows, follows_writer)
      where tasks.id = v.task and tasks.seq = v.follows::integer and tasks.writer = v.follows_writer::integer`,
    single: `update tasks set (${changed}) = (?, ?, ?, ?, ?, ?, ? >= compacted) where id = ? and seq = ? and writer = ?`,
    rows,
    guard: { columns: ["id"], at: 7 },
  };
}

/** The transaction for these writes and, for each row of its guarded statements, the write that it is from. */
export function toBatch<W extends EncodedWrite>(
  writes: readonly W[],
  slot: number,
  audit: unknown[][],
): { batch: Batch; sources: W[][] } {
  const messages: unknown[][] = [];
  const events: unknown[][] = [];
  const updated: unknown[][] = [];
  const created: unknown[][] = [];
  const counts = new Map<string, [string, string, string, number, number, number]>();
  const sources: [W[], W[], W[]] = [[], [], []];
  const count = ({ tenant, owner, skill }: TaskRow, state: number, change: number): void => {
    if (!isCounted(state)) return;
    const key = `${owner}${state}${skill}`;
    counts.set(key, [tenant, owner, skill, state, slot, (counts.get(key)?.[5] ?? 0) + change]);
  };

  for (const write of writes) {
    if (!write.task) continue;
    const { row, stateBefore, messageKey, follows, followsWriter, writer } = write.task;
    const { id, state, status_at, seq, worker, wake_at } = row;
    if (messageKey) {
      messages.push([messageKey, id]);
      sources[0].push(write);
    }
    for (const each of write.rows) {
      events.push([id, each.follows, each.seq, writer, each.kind, each.body]);
      sources[1].push(write);
    }
    if (follows === 0) {
      created.push([
        id,
        row.tenant,
        row.owner,
        row.skill,
        row.context_id,
        state,
        status_at,
        seq,
        worker,
        wake_at,
        writer,
        0,
      ]);
    } else {
      // Compaction is due if `compacted` is at most this number. For a running task it is -1, so compaction is never
      // due.
      const worth = worker === null || wake_at !== null ? seq - eventsWorthCompacting : -1;
      updated.push([state, status_at, seq, worker, wake_at, writer, worth, id, follows, followsWriter]);
      sources[2].push(write);
    }
    if (stateBefore === state) continue;
    count(row, stateBefore, -1);
    count(row, state, 1);
  }

  const statements: Rows[] = [
    {
      head: "insert into messages (id, task_id) values",
      tail: once,
      rows: messages,
      guard: { columns: ["id"], at: 0 },
    },
    {
      head: "insert into events (task_id, follows, seq, writer, kind, body) values",
      tail: once,
      rows: events,
      guard: { columns: ["task_id", "follows"], at: 0 },
    },
    updateTasks(updated),
    {
      head: `insert into tasks (id, tenant, owner, skill, context_id, state, status_at, seq, worker, wake_at, writer,
        to_compact) values`,
      tail: "",
      rows: created,
    },
    {
      head: "insert into counts (tenant, owner, skill, state, slot, n) values",
      tail: "on conflict (tenant, owner, skill, state, slot) do update set n = counts.n + excluded.n",
      rows: [...counts.values()],
    },
    { head: "insert into audit (chain, seq, id, task_id, body, mac) values", tail: "", rows: audit },
  ];
  const queries = writes
    .flatMap((write) => write.queries ?? [])
    .sort((a, b) => byCodeUnits(a.locks ?? "", b.locks ?? ""))
    .map(({ sql, parameters }) => ({ sql, parameters }));
  return { batch: { statements, queries }, sources };
}

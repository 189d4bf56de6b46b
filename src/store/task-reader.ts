import { type Kysely, type RawBuilder, sql } from "kysely";
import { slices } from "../core/slices.js";
import type { Query } from "./driver.js";
import { decodeEvents, type EventRow, type EventRun, type LogPosition, RowKind } from "./events.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";

/** A task at one point of its log. */
export interface Position {
  readonly id: string;
  readonly seq: number;
}

export type OwnedPosition = Position & Pick<Tables["tasks"], "tenant" | "owner">;

/** A task's row, with totals for its log. */
export type TaskHead = Tables["tasks"] & {
  /** How many events the task's rows hold. If this differs from `seq`, events are missing. */
  readonly events: number;
  /** The size of the rows that were asked for. */
  readonly bytes: number;
};

/** A row whose kind was not asked for comes without its body. */
export type PagedRow = Omit<EventRow, "body"> & { readonly body: Uint8Array | null };

/** The log does not continue from the reader's position: events are missing, or a failover has replaced them. */
export class BrokenLog extends Error {
  override readonly name: string = "BrokenLog";
  override readonly message: string = "The task's log does not continue from this event";
}

/** The row kinds that a stream or a webhook needs. */
export const shownKinds: readonly RowKind[] = Object.values(RowKind).filter((kind) => kind !== RowKind.replay);

/** One query reads about this much, or one row if that is larger. */
export const pageBytes = 2 * 1024 * 1024;
const pageRows = 2000;
const idsPerQuery = 1000;

const isAmong = (kinds: readonly RowKind[]): ReturnType<typeof sql<boolean>> =>
  sql<boolean>`kind in (${sql.raw(kinds.join())})`;

/** Reads what has been committed. */
export class TaskReader {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns the heads of these tasks, in any order. Tasks that do not exist are left out. */
  heads(ids: readonly string[], kinds: readonly RowKind[]): Promise<TaskHead[]> {
    const own = sql`from events where task_id = tasks.id`;
    return this.#read(sql`select *, (select coalesce(sum(events.seq - follows), 0) ${own}) as events,
      (select coalesce(sum(length(body)), 0) ${own} and ${isAmong(kinds)}) as bytes from tasks where id in (${sql.join(ids)})`);
  }

  /** The rows of these kinds, in order within each task. It is for tasks that `heads` has shown to be small. */
  rowsOf(ids: readonly string[], kinds: readonly RowKind[]): Promise<Tables["events"][]> {
    return this.#read(
      sql`select * from events where task_id in (${sql.join(ids)}) and ${isAmong(kinds)} order by task_id, follows`,
    );
  }

  /**
   * A task's rows a page at a time, from the one that holds the event numbered `from`. Each page begins with the row that
   * holds the last event of the page before, which compaction may have replaced in between.
   */
  async *#pages(taskId: string, from: number, kinds: readonly RowKind[]): AsyncGenerator<PagedRow[]> {
    const own = sql`from events where task_id = ${taskId}`;
    for (let seq = from, more = true; more; ) {
      const isWanted = sql`seq > ${seq} and ${isAmong(kinds)}`;
      const first = sql`coalesce((select max(follows) ${own} and follows < ${seq}), 0)`;
      const page = await this.#read<PagedRow>(sql`
        select follows, seq, writer, kind, case when ${isWanted} then body end as body ${own} and follows in (
          select follows from (
            select follows, sum(bytes) over (order by follows) - bytes as earlier from (
              select follows, case when ${isWanted} then length(body) else 0 end as bytes
              ${own} and follows >= ${first} order by follows limit ${pageRows}
            ) as sized
          ) as summed where earlier < ${pageBytes}
        ) order by follows`);
      more = page.length === pageRows || page.reduce((bytes, { body }) => bytes + (body?.length ?? 0), 0) >= pageBytes;
      seq = page.at(-1)?.seq ?? seq;
      yield page;
    }
  }

  /**
   * Yields the rows that have events after `place`. The first row may begin before `place`. Throws `BrokenLog` if there
   * is a gap or the writer does not match.
   */
  async *rowsAfter(
    taskId: string,
    place: LogPosition,
    kinds: readonly RowKind[],
  ): AsyncGenerator<{ rows: PagedRow[]; after: number }> {
    let { seq, writer } = place;
    for await (const page of this.#pages(taskId, seq, kinds)) {
      const [first] = page;
      if (seq > 0 && !(first && first.follows < seq && first.seq >= seq && first.writer === writer))
        throw new BrokenLog();
      const gap = page.findIndex((row, index) => row.follows !== (page[index - 1]?.seq ?? (seq > 0 ? row.follows : 0)));
      const rows = (gap < 0 ? page : page.slice(0, gap)).filter((row) => row.seq > seq);
      yield { rows, after: seq };
      if (gap >= 0) throw new BrokenLog();
      ({ seq, writer } = rows.at(-1) ?? { seq, writer });
    }
  }

  /** The events after `place`, one for each number. A run of a kind that was not asked for comes without its events. */
  async *eventsAfter(taskId: string, place: LogPosition, kinds = shownKinds): AsyncGenerator<EventRun> {
    for await (const { rows, after } of this.rowsAfter(taskId, place, kinds)) {
      for (const { follows, seq, writer, body } of rows) {
        const events = body ? decodeEvents(body).slice(Math.max(0, after - follows)) : [];
        yield { follows: Math.max(follows, after), seq, writer, events };
      }
    }
  }

  /** The size of the rows that a stream or a webhook would read after the event numbered `seq`. */
  async shownBytesAfter(taskId: string, seq: number): Promise<number> {
    const own = sql`from events where task_id = ${taskId}`;
    const [row] = await this.#read<{ bytes: number }>(sql`select coalesce(sum(length(body)), 0) as bytes ${own}
      and follows >= coalesce((select max(follows) ${own} and follows <= ${seq}), 0) and ${isAmong(shownKinds)}`);
    return row?.bytes ?? 0;
  }

  /** Who wrote the event of this number. Undefined if the log does not have it. */
  async writerAt(taskId: string, seq: number): Promise<number | undefined> {
    const rows = this.#db.selectFrom("events").select(["seq", "writer"]).where("task_id", "=", taskId);
    const [row] = await read(rows.where("follows", "<", seq).orderBy("follows", "desc").limit(1));
    return row && row.seq >= seq ? row.writer : undefined;
  }

  /** Whether the log has exactly this event. It tells whether a commit that reported failure was in fact stored. */
  async holds(taskId: string, { seq, writer }: LogPosition): Promise<boolean> {
    return (await this.writerAt(taskId, seq)) === writer;
  }

  /** Where each task's log ends. A task that does not exist is left out. */
  async ends(ids: readonly string[]): Promise<(Position & LogPosition)[]> {
    const ends: (Position & LogPosition)[] = [];
    for (const some of slices(ids, idsPerQuery))
      ends.push(...(await read(this.#db.selectFrom("tasks").select(["id", "seq", "writer"]).where("id", "in", some))));
    return ends;
  }

  /** A page of all tasks, direct replies included, in the order of their ids. */
  all(after: string, limit: number): Promise<OwnedPosition[]> {
    return read(
      this.#db
        .selectFrom("tasks")
        .select(["id", "seq", "tenant", "owner"])
        .where("id", ">", after)
        .orderBy("id")
        .limit(limit),
    );
  }

  async taskOfMessage(messageKey: string): Promise<string | undefined> {
    return (await read(this.#db.selectFrom("messages").select("task_id").where("id", "=", messageKey)))[0]?.task_id;
  }

  /** The ids of an owner's latest tasks in a context that began before `taskId`, oldest first. */
  async earlier(owner: string, contextId: string, taskId: string, limit: number): Promise<string[]> {
    const query = this.#db
      .selectFrom("tasks")
      .select("id")
      .where("context_id", "=", contextId)
      .where("owner", "=", owner);
    return (await read(query.where("id", "<", taskId).orderBy("id", "desc").limit(limit)))
      .map(({ id }) => id)
      .reverse();
  }

  /** Returns the workers that have at least one task assigned to them. */
  async workers(): Promise<string[]> {
    const rows = await read(this.#db.selectFrom("tasks").select("worker").distinct().where("worker", "is not", null));
    return rows.map(({ worker }) => worker as string);
  }

  runBy(worker: string): Promise<OwnedPosition[]> {
    return read(this.#db.selectFrom("tasks").select(["id", "seq", "tenant", "owner"]).where("worker", "=", worker));
  }

  /** Returns the query that clears the worker of an ended task, so that `runBy` no longer finds it. */
  clearWorker(id: string): Query {
    return { ...this.#db.updateTable("tasks").set({ worker: null }).where("id", "=", id).compile(), locks: id };
  }

  /** Returns the parked tasks whose `wake_at` has passed. */
  due(now: number, limit: number): Promise<Position[]> {
    return read(
      this.#db.selectFrom("tasks").select(["id", "seq"]).where("wake_at", "<=", now).orderBy("wake_at").limit(limit),
    );
  }

  #read<Row>(query: RawBuilder<unknown>): Promise<Row[]> {
    return read({ execute: async () => (await query.execute(this.#db)).rows as Row[] });
  }
}

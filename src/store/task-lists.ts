import { type Kysely, type SelectQueryBuilder, sql } from "kysely";
import { slices } from "../core/slices.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";
import type { Position } from "./task-reader.js";
import { workingState } from "./write.js";

/** Whose tasks a caller sees: their own, and everybody's in the tenant for some skills. */
export interface ListScope {
  readonly tenant: string;
  readonly owner: string;
  readonly skills: readonly string[];
}

export interface ListFilter {
  readonly states: readonly number[];
  readonly contextId?: string;
  /** Only pages are filtered by it, and totals are not. */
  readonly skill?: string;
  /** The earliest status time. */
  readonly since?: number;
}

export interface Cursor {
  readonly status_at: number;
  readonly id: string;
}

type Tasks = SelectQueryBuilder<Tables, "tasks", object>;

type Listed = SelectQueryBuilder<Tables, never, Position & Cursor>;

/**
 * How values are split into index ranges. A range is sorted only for one skill and one state, so paging needs a range
 * for each value. Counting can use one range for all values.
 */
type Grouping = <Value>(values: readonly Value[]) => (readonly Value[])[];
const oneGroupEach: Grouping = (values) => values.map((value) => [value]);
const singleGroup: Grouping = (values) => (values.length > 0 ? [values] : []);

/** SQLite refuses a union of more than 500. */
const maxInUnion = 100;

function newest(rows: Listed, size: number): Listed {
  return rows.orderBy("status_at", "desc").orderBy("id", "desc").limit(size);
}

/** Pages and totals that cost the same however many tasks are stored. */
export class TaskLists {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns a page, newest status first. It takes the first rows of a few index ranges and merges them. */
  async page(
    scope: ListScope,
    filter: ListFilter,
    after: Cursor | undefined,
    size: number,
  ): Promise<(Position & Cursor)[]> {
    const tops = this.#ranges(scope, filter, oneGroupEach).map((all) => {
      const range = filter.skill === undefined ? all : all.where("skill", "=", filter.skill);
      const rest = after ? range.where(sql<boolean>`(status_at, id) < (${after.status_at}, ${after.id})`) : range;
      return newest(rest.select(["id", "seq", "status_at"]), size);
    });
    return read(this.#merged(tops, size));
  }

  async total(scope: ListScope, filter: ListFilter): Promise<number> {
    const narrowed = filter.contextId !== undefined || filter.since !== undefined;
    const uncounted = narrowed ? filter.states : filter.states.filter((state) => state === workingState);
    const counts = this.#ranges(scope, { ...filter, states: uncounted }, singleGroup).map((range) =>
      range.select(sql<number>`count(*)`.as("n")),
    );
    const kept = this.#db
      .selectFrom("counts")
      .select(sql<number>`sum(n)`.as("n"))
      .where("tenant", "=", scope.tenant)
      .where("state", "in", filter.states);
    const own = kept.where("owner", "=", scope.owner);
    const others = kept.where("owner", "!=", scope.owner).where("skill", "in", scope.skills);
    const sums = narrowed ? [] : scope.skills.length > 0 ? [own, others] : [own];
    const rows = await Promise.all([...counts, ...sums].map((query) => read<{ n: number }>(query)));
    return rows.reduce((total, [row]) => total + Number(row?.n ?? 0), 0);
  }

  #merged(tops: readonly Listed[], size: number): Listed {
    const terms = tops.length > maxInUnion ? slices(tops, maxInUnion).map((some) => this.#merged(some, size)) : tops;
    const union = terms
      .map((term) => this.#db.selectFrom(term.as("top")).selectAll())
      .reduce((all, term) => all.unionAll(term));
    return newest(union, size);
  }

  /** Ranges that do not overlap, each served by one index. */
  #ranges({ tenant, owner, skills }: ListScope, { states, contextId, since }: ListFilter, grouped: Grouping): Tasks[] {
    const all = this.#db.selectFrom("tasks");
    const tasks = since === undefined ? all : all.where("status_at", ">=", since);
    const own = tasks.where("owner", "=", owner);
    const others = tasks.where("tenant", "=", tenant).where("owner", "!=", owner);
    if (contextId !== undefined) {
      // The unary plus stops the planner from using the indexes by state, which would read all of an owner's tasks.
      const inContext = (range: Tasks): Tasks =>
        range.where("context_id", "=", contextId).where(sql`+state`, "in", states);
      return (skills.length > 0 ? [own, others.where(sql`skill || ''`, "in", skills)] : [own]).map(inContext);
    }
    const ranges = [own, ...grouped(skills).map((some) => others.where("skill", "in", some))];
    const notWorking = ranges.flatMap((range) =>
      grouped(states.filter((state) => state !== workingState)).map((some) =>
        range.where("state", "in", some).where("state", "!=", sql.lit(workingState)),
      ),
    );
    if (!states.includes(workingState)) return notWorking;
    // Working tasks are not in the indexes by state. They are few, and are found through the index by worker.
    const working = tasks
      .where("worker", "is not", null)
      .where("worker", ">=", "")
      .where("state", "=", workingState)
      .where("tenant", "=", tenant);
    return [
      ...notWorking,
      working.where((row) =>
        row.or([row("owner", "=", owner), ...singleGroup(skills).map((all) => row("skill", "in", all))]),
      ),
    ];
  }
}

import { setImmediate as nextTurn } from "node:timers/promises";
import { type Kysely, sql } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Outcome } from "../../core/decision.js";
import { firstIdAt } from "../../core/id.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";
import { parseRecord } from "./chain.js";

export interface AuditQuery {
  readonly tenant: string;
  /** A decision id or a task id. */
  readonly id?: string;
  /**
   * Each must be in the name of the user, the requester, the workload, the skill, the role, the connection or a
   * resource, or in the verdict. The case of ASCII letters is ignored.
   */
  readonly words?: readonly string[];
  readonly outcome?: Outcome;
  readonly since?: Date;
  /** Only records with a lower id are searched. */
  readonly before?: string;
}

export interface AuditPage {
  readonly records: readonly AuditRecord[];
  /** The `before` that continues the search. It is absent when no older record is left. */
  readonly next?: string;
}

const rowsPerQuery = 2000;
/** Only ids are indexed, so one search reads a bounded part of the log, and says where it stopped. */
const queriesPerSearch = 10;

/** SQLite's `lower` changes only ASCII letters. */
const lowerAscii = (text: string): string => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

function matches(record: AuditRecord, { tenant, outcome, words = [] }: AuditQuery): boolean {
  if (record.tenant !== tenant || (outcome !== undefined && record.outcome !== outcome)) return false;
  const { user, requester, workload, skill, role, verdict, connection, targets = [], checks = [] } = record;
  const resources = [...targets, ...checks.map(({ target }) => target)].map((target) => target?.resource);
  const names = lowerAscii(
    [user, requester?.user, workload, skill, role, verdict, connection, ...resources].join("\n"),
  );
  return words.every((word) => names.includes(lowerAscii(word)));
}

/** Returns `like` patterns that the lowered text of every matching record meets, so the database can skip the rest. */
function patternsOf({ tenant, outcome, words = [] }: AuditQuery): string[] {
  const inJson = words.map((word) => JSON.stringify(word).slice(1, -1));
  const fragments = [...inJson, outcome && `"outcome":"${outcome}"`, JSON.stringify(tenant)];
  // The two databases lower other letters differently, so those match anything.
  const pattern = (fragment: string): string =>
    lowerAscii(fragment)
      .replace(/[!%_]/g, "!$&")
      .replace(/[^ -~]+/g, "%");
  return fragments.flatMap((fragment) => (fragment ? [`%${pattern(fragment)}%`] : []));
}

/** Searches one tenant's audit records, newest first, on a running server. */
export class AuditSearch {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  async page(query: AuditQuery, size: number): Promise<AuditPage> {
    const { id, since } = query;
    let all = this.#db.selectFrom("audit").orderBy("id", "desc");
    if (id !== undefined) all = all.where((row) => row.or([row("id", "=", id), row("task_id", "=", id)]));
    if (since) all = all.where("id", ">", firstIdAt(since));
    // SQLite's `like` ignores the case of ASCII letters by itself, but PostgreSQL's does not.
    const isLikely = sql<boolean>`${sql.join(
      patternsOf(query).map((pattern) => sql`lower(body) like ${pattern} escape '!'`),
      sql` and `,
    )}`;
    const records: AuditRecord[] = [];
    let next = query.before;
    for (let queries = 0; queries < queriesPerSearch; queries++) {
      const older = next === undefined ? all : all.where("id", "<", next);
      const [edge] = await read(older.select("id").limit(1).offset(rowsPerQuery));
      const window = edge ? older.where("id", ">=", edge.id) : older;
      const rows = await read(
        window
          .select(["id", "body"])
          .where(isLikely)
          .limit(4 * size),
      );
      for (const { body } of rows) {
        const record = parseRecord(body);
        if (!matches(record, query)) continue;
        if (records.length === size) return { records, next: records.at(-1)?.id };
        records.push(record);
      }
      next = rows.length === 4 * size ? rows.at(-1)?.id : edge?.id;
      if (next === undefined) break;
      // SQLite reads on the main thread, so other calls get a turn between queries.
      await nextTurn();
    }
    return { records, next };
  }
}

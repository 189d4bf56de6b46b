/** What `warden doctor` needs to know about a database. Nothing here writes. */
import { isSocket, parseAddress } from "./address.js";
import { tlsOptions } from "./credentials.js";
import { checkDatabase, requirePrimary, schemaToCreate } from "./database.js";
import { Dialer } from "./dialer.js";
import { Session } from "./session.js";

export interface Inspection {
  readonly place: string;
  readonly schema: string;
  readonly hasStore: boolean;
  readonly pooled: boolean;
  readonly fsync: boolean;
  /** How much the address makes sure of. A Unix socket needs no TLS. */
  readonly protection: "socket" | "none" | "optional" | "encrypted" | "ca" | "full";
}

const rights = `select
  has_database_privilege(current_database(), 'create') as "mayCreateSchema",
  has_schema_privilege(current_schema(), 'create') as "mayCreateTables",
  exists (select from pg_namespace where nspname = $1) as "hasSchema",
  (select has_table_privilege(oid, 'insert') from pg_class
    where relname = 'meta' and relnamespace = (select oid from pg_namespace where nspname = $1)) as "mayWrite"`;

/** Throws with the cause if a server could not start on this address. */
export async function inspectPostgres(url: string): Promise<Inspection> {
  const address = parseAddress(url);
  const session = await new Session(new Dialer(address)).open();
  try {
    requirePrimary(session);
    if (session.link.pooled) {
      // A pooler in statement mode refuses `begin` and hangs up. If more were sent with it, the failed write could hide why.
      await session.query("begin");
      await session.query("rollback");
    }
    const { fsync } = await checkDatabase(session);
    const { host, pooled, encrypted, schema: found } = session.link;
    const schema = found ?? schemaToCreate(address);
    const [{ mayCreateSchema, mayCreateTables, hasSchema, mayWrite }] = (await session.query(rights, [schema])).rows;
    const denied = (what: string): Error => new Error(`The user "${address.user}" has no right to ${what} "${schema}"`);
    if (!found && hasSchema) throw denied("use the schema");
    if (!found && !mayCreateSchema) throw denied("create the schema");
    if (found && !mayCreateTables) throw denied("create tables in the schema");
    if (mayWrite === false) throw denied("write to the tables in the schema");

    const protection = (): Inspection["protection"] => {
      if (!encrypted) return isSocket(host) ? "socket" : "none";
      if (address.sslMode === "allow" || address.sslMode === "prefer") return "optional";
      if (address.sslMode === "verify-full") return "full";
      return tlsOptions(address, host).ca ? "ca" : "encrypted";
    };
    const place = `${host.name}:${host.port}`;
    return { place, schema, hasStore: mayWrite !== null, pooled, fsync, protection: protection() };
  } finally {
    await session.end();
  }
}

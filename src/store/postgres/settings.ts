import pg from "pg";
import type { Address } from "./address.js";

/** How long a replica may go without renewing its lease before the others take over its tasks. */
export const leaseMs = 8000;

/** The SQL for the database's clock, in milliseconds. */
export const databaseTime = "(extract(epoch from clock_timestamp()) * 1000)::bigint";

export const applicationNameOf = ({ parameters }: Address): string =>
  parameters.application_name ?? parameters.fallback_application_name ?? "a2a-warden";

/**
 * The settings at the server that every statement runs under. None is a startup parameter: PgBouncer would refuse the
 * others, and pass `application_name` on to its next client that gives no name.
 */
export function serverSettings(address: Address): Record<string, string> {
  const { searchPath } = address;
  return {
    application_name: applicationNameOf(address),
    lock_timeout: "10s",
    // A replica that freezes inside a transaction must not keep its locks.
    idle_in_transaction_session_timeout: "5s",
    ...(searchPath === undefined ? {} : { search_path: searchPath }),
  };
}

/** The statement that applies `settings`. They last until the transaction ends if the SQL condition `isLocal` holds. */
export function applySettings(settings: Record<string, string>, isLocal = "true"): string {
  const calls = Object.entries(settings).map(
    ([name, value]) => `set_config('${name}', ${pg.escapeLiteral(value)}, ${isLocal})`,
  );
  return `select ${calls.join(", ")}`;
}

export function clientSettings(address: Address): pg.ClientConfig {
  const { keepalives, keepalives_idle } = address.parameters;
  return {
    user: address.user,
    database: address.database,
    keepAlive: keepalives !== "0",
    keepAliveInitialDelayMillis: (Number(keepalives_idle) || 10) * 1000,
    pipeline: true,
    // Times and counts fit a double.
    types: {
      getTypeParser: (id, format) => (id === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(id, format)),
    },
  };
}

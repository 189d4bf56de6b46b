import pg from "pg";

export const applicationName = "a2a-warden";

/** How long a replica may go without renewing its lease before the others take over its tasks. */
export const leaseMs = 8000;

export function clientSettings(url: string): pg.ClientConfig {
  return {
    connectionString: url,
    application_name: applicationName,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    query_timeout: 30_000,
    lock_timeout: 10_000,
    // A replica that freezes inside a transaction must not keep its locks.
    idle_in_transaction_session_timeout: 5000,
    // Times and counts fit a double.
    types: {
      getTypeParser: (id, format) => (id === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(id, format)),
    },
  };
}

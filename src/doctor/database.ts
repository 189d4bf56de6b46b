/** What `warden doctor` says about a PostgreSQL database, and about each way in which connecting to one fails. */
import type { Inspection } from "../store/postgres/inspect.js";
import { type CheckResult, type Fixes, note, ok } from "./result.js";

export const databaseFixes: Fixes = [
  [
    /address is not valid|needs sslrootcert/,
    "Correct the address in `store`. It takes the parameters that psql takes.",
  ],
  [
    /The file of ssl/,
    "Point that parameter at a PEM file which the server's user can read. A relative path starts at the current folder.",
  ],
  [/does not match certificate/, "Use a host name that the database's certificate has, or else sslmode=verify-ca."],
  [/certificate (has expired|is not yet valid|revoked)/, "Renew the database's certificate."],
  [
    /unable to (verify|get)|self.signed|certificate signature/,
    "Point sslrootcert at the CA that signed the database's certificate.",
  ],
  [/does not support SSL/, "Turn TLS on at the database or its pooler."],
  [/client certificate|certificate authentication/, "Set sslcert and sslkey to a certificate for this user."],
  [/channel_binding/, "Log in with SCRAM over TLS and without a pooler, or take channel_binding out of `store`."],
  [
    /(password|SASL) authentication failed|asks for a password/,
    "Correct the user or password in `store`. Percent-encode both.",
  ],
  [/pg_hba\.conf|SSL required/, "Set the sslmode that the database demands, or admit this machine in its pg_hba.conf."],
  [/startup parameter/, "The pooler refuses `options`. Keep only search_path there, and set the rest with ALTER ROLE."],
  [
    /server_login_retry|pgbouncer cannot connect/,
    "The pooler answers, but cannot log in to the database behind it. The pooler's log says why.",
  ],
  [
    /the login had begun/,
    "The host and port answer. If they are a pooler's, check that it reaches the database and has a free connection.",
  ],
  [/statement pooling/, "Set the pooler's pool_mode to transaction or session."],
  [
    /too many|no more connections|connection slots|query_wait_timeout/,
    "Allow more connections: a replica opens up to 14.",
  ],
  [/read-only|standby/, "List the primary in `store`. With several hosts, set target_session_attrs=read-write."],
  [/database ".*" does not exist|no such database/, "Create the database, or correct its name in `store`."],
  [
    /has no right|search_path has no schema|permission denied/,
    "Make the user the owner of a schema, and name that in `store`.",
  ],
  [/encoding is/, "Create the database with the encoding UTF8."],
  [
    /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UNREACH|ENOENT|did not answer/,
    "Check the host and port in `store`, and that this machine can reach them.",
  ],
];

const weaknesses: Partial<Record<Inspection["protection"], string>> = {
  none: "the connection is not encrypted",
  optional: "it uses TLS now, but would also connect without",
  encrypted: "the connection is encrypted, but any certificate is accepted",
  ca: "any certificate from the CA is accepted, whichever host it names",
};

export async function inspectDatabase(url: string): Promise<Inspection> {
  return (await import("../store/postgres/inspect.js")).inspectPostgres(url);
}

export function describeDatabase({ place, schema, pooled, fsync, protection }: Inspection): CheckResult[] {
  const route = pooled ? "through a pooler, so replicas poll instead of using LISTEN" : "directly";
  const results = [ok("store", `Uses the schema "${schema}" at ${place}, ${route}`)];
  const weakness = weaknesses[protection];
  if (weakness) {
    const fix = 'Set sslmode=verify-full, and sslrootcert to the CA\'s file or to "system".';
    results.push(note("store", `The address does not verify the server: ${weakness}`, fix));
  }
  if (!fsync)
    results.push(note("store", "The database runs with fsync off, so a crash can lose work", "Turn fsync on."));
  return results;
}

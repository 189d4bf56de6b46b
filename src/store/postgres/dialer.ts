/** Connects as libpq does: to each host and each of its IP addresses in turn, with or without TLS as `sslmode` says. */
import { lookup } from "node:dns/promises";
import pg from "pg";
import { plainFault } from "../fault.js";
import { type Address, type Host, isSocket, type SslMode, type Target } from "./address.js";
import { passwordFor, tlsOptions } from "./credentials.js";
import { applySettings, clientSettings, serverSettings } from "./settings.js";

/** What a new connection finds out about its other end. */
export interface Peer {
  /** A pooler such as PgBouncer is in between, so each transaction may run in a session that other programs use too. */
  readonly pooled: boolean;
  /** The value of `sessionId` for the session that answered. */
  readonly session: string;
  /** The schema that holds the store's tables, if the search path has one. */
  readonly schema: string | null;
  readonly schemaId: number | null;
  readonly standby: boolean;
  readonly readOnly: boolean;
}

export interface Link extends Peer {
  readonly client: pg.Client;
  readonly host: Host;
  readonly encrypted: boolean;
}

/** Identifies a row of pg_stat_activity. A process id alone may be used again, or be someone else's after a failover. */
export const sessionId = "pid || '@' || extract(epoch from backend_start)";

const queryMs = 30_000;

/** Whether to use TLS, for each try that a mode makes. */
const tlsTries: Readonly<Record<SslMode, readonly boolean[]>> = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  "verify-ca": [true],
  "verify-full": [true],
};

/** The server was reached, and the handshake or the login failed. libpq then tries no other host. */
class Refused extends Error {}

function mismatch(target: Target, { standby, readOnly }: Peer): string | undefined {
  if (target === "read-write" && readOnly) return "is read-only";
  if (target === "read-only" && !readOnly) return "is not read-only";
  if (target === "primary" && standby) return "is a standby";
  return target === "standby" && !standby ? "is not a standby" : undefined;
}

/** Applies the store's settings: to the session if that is this connection's own, and otherwise to this transaction. */
async function greet(client: pg.Client, address: Address): Promise<Peer> {
  // A pooler makes up the process id that it announces at login. pg has that id, but leaves it out of its types.
  const pooled = `pg_backend_pid() != ${Number((client as pg.Client & { processID: number | null }).processID)}`;
  const results = await client.query(`begin isolation level read committed;
    ${applySettings(serverSettings(address), pooled)};
    select ${pooled} as pooled, (select ${sessionId} from pg_stat_get_activity(pg_backend_pid())) as session,
      current_schema() as schema, (select oid from pg_namespace where nspname = current_schema()) as "schemaId",
      pg_is_in_recovery() as standby, current_setting('transaction_read_only') = 'on' as "readOnly";
    commit;`);
  return (results as unknown as pg.QueryResult<Peer>[])[2]?.rows[0] as Peer;
}

const unbound = "channel_binding=require is set, and the server does not log in with channel binding";

/** Returns the function that throws unless the server has offered, or with `done` completed, a bound SCRAM login. */
function watchChannelBinding({ connection }: pg.Client, encrypted: boolean): (done: boolean) => void {
  let [offered, completed] = [false, false];
  // An impostor can offer binding and then ask for the password itself, and pg would send it.
  for (const request of ["authenticationCleartextPassword", "authenticationMD5Password"])
    connection.prependListener(request, () => connection.stream.destroy(new Error(unbound)));
  connection.on("authenticationSASL", ({ mechanisms }) => {
    offered = encrypted && mechanisms.includes("SCRAM-SHA-256-PLUS");
  });
  connection.on("authenticationSASLFinal", () => {
    completed = true;
  });
  return (done) => {
    if (!offered || (done && !completed)) throw new Error(unbound);
  };
}

export class Dialer {
  readonly address: Address;
  /**
   * The order in which hosts and IP addresses last failed. Those go last, or else every new connection would first wait
   * for a primary that is gone.
   */
  readonly #failures = new Map<Host | string, number>();
  #failureCount = 0;

  constructor(address: Address) {
    this.address = address;
  }

  async connect(signal: AbortSignal, connectMs = this.address.connectMs): Promise<Link> {
    const { hosts, target } = this.address;
    const causes = new Map<string, Error>();
    for (const wanted of target === "prefer-standby" ? (["standby", "any"] as const) : [target]) {
      for (const host of this.#inOrder(hosts)) {
        try {
          return await this.#connectToHost(host, wanted, signal, connectMs);
        } catch (error) {
          causes.set(`${host.name}:${host.port}`, plainFault(error));
          if (error instanceof Refused || signal.aborted) throw summary(causes, hosts.length);
        }
      }
    }
    throw summary(causes, hosts.length);
  }

  #inOrder<Place extends Host | string>(places: readonly Place[]): Place[] {
    return places.toSorted((a, b) => (this.#failures.get(a) ?? 0) - (this.#failures.get(b) ?? 0));
  }

  async #connectToHost(host: Host, wanted: Target, signal: AbortSignal, connectMs: number): Promise<Link> {
    let cause: unknown;
    const failed = (place: Host | string, error: unknown): void => {
      if (error instanceof Refused) throw error;
      cause = error;
      this.#failures.set(place, ++this.#failureCount).set(host, this.#failureCount);
    };
    const ips = await ipsOf(host).catch((error) => failed(host, error));
    for (const ip of this.#inOrder(ips ?? [])) {
      signal.throwIfAborted();
      const link = await this.#negotiate(host, ip, signal, connectMs).catch((error) => failed(ip, error));
      if (!link) continue;
      const unfit = mismatch(wanted, link);
      if (!unfit) return link;
      void link.client.end();
      failed(ip, new Error(`The server ${unfit}, and target_session_attrs is ${wanted}`));
    }
    throw cause;
  }

  async #negotiate(host: Host, ip: string, signal: AbortSignal, connectMs: number): Promise<Link> {
    const refusals = new Set<string>();
    const tries = isSocket(host) ? [false] : tlsTries[this.address.sslMode];
    for (const encrypted of tries) {
      try {
        return await this.#logIn(host, ip, encrypted, signal, connectMs);
      } catch (error) {
        if (!(error instanceof Refused)) throw error;
        // Where TLS is optional, its absence is not why the connection failed.
        if (tries.length === 1 || !error.message.includes("does not support SSL")) refusals.add(error.message);
      }
    }
    throw new Refused([...refusals].join("; "));
  }

  async #logIn(host: Host, ip: string, encrypted: boolean, signal: AbortSignal, connectMs: number): Promise<Link> {
    signal.throwIfAborted();
    const { address } = this;
    const needsBinding = address.parameters.channel_binding === "require";
    const client: pg.Client = new pg.Client({
      ...clientSettings(address),
      host: ip,
      port: host.port,
      ssl: encrypted && tlsOptions(address, host),
      sslnegotiation: encrypted && address.parameters.sslnegotiation === "direct" ? "direct" : "postgres",
      enableChannelBinding: needsBinding,
      query_timeout: queryMs,
      password: () => {
        requireBinding?.(false);
        return passwordFor(address, host);
      },
    }).on("error", () => {});
    // Unless they are replaced here, pg fills these in from the environment, and sends them at login.
    const { connectionParameters } = client as pg.Client & { connectionParameters: pg.ClientConfig };
    Object.assign(connectionParameters, { options: address.options, application_name: undefined });
    const requireBinding = needsBinding ? watchChannelBinding(client, encrypted) : undefined;

    let hasAnswered = false;
    let silence = `The database did not answer within ${connectMs / 1000} s`;
    let interruption: Error | undefined;
    const interrupt = (why: string): void => {
      interruption = new Error(why);
      client.connection.stream.destroy();
    };
    const abort = (): void => interrupt("The connection was given up before the database answered");
    const timer = setTimeout(() => interrupt(silence), connectMs);
    signal.addEventListener("abort", abort);
    try {
      const connecting = client.connect();
      client.connection.stream.once("data", () => {
        hasAnswered = true;
        silence += ", though the login had begun";
      });
      await connecting;
      requireBinding?.(true);
      hasAnswered = false;
      return { ...(await greet(client, address)), client, host, encrypted };
    } catch (error) {
      client.connection.stream.destroy();
      const { message, code } = plainFault(error);
      // 57P03 is a server that is starting or stopping.
      throw interruption ?? (hasAnswered && code !== "57P03" && code !== "ECONNRESET" ? new Refused(message) : error);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
  }
}

async function ipsOf(host: Host): Promise<string[]> {
  if (host.ip || isSocket(host)) return [host.ip ?? host.name];
  return (await lookup(host.name, { all: true })).map(({ address }) => address);
}

function summary(causes: ReadonlyMap<string, Error>, hostCount: number): Error {
  const [only] = causes.values();
  if (only && hostCount === 1) return only;
  return new Error([...causes].map(([place, { message }]) => `${place}: ${message}`).join("; "));
}

/** A real PostgreSQL, started from the installed binaries, for one test file. */
import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { afterAll } from "vitest";
import { folder } from "./folder.js";
import { sparePort } from "./ports.js";
import { startProxy, type TcpProxy } from "./proxy.js";

const debian = "/usr/lib/postgresql";
const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
const places = [
  ...versions.map((version) => join(debian, version, "bin")),
  ...(process.env.PATH ?? "").split(delimiter),
];
const binaries = places.find((place) => existsSync(join(place, "initdb")));

if (!binaries && process.env.REQUIRE_POSTGRES)
  throw new Error("PostgreSQL is not installed, and REQUIRE_POSTGRES is set");
if (!binaries)
  console.warn("SKIPPED: the PostgreSQL tests, because no initdb was found. Install PostgreSQL to run them.");

export const hasPostgres = binaries !== undefined;
export const psqlProgram = join(binaries ?? "", "psql");
export const password = "pg-passw0rd";
export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** PostgreSQL refuses to run as root. */
export function account() {
  const id = (flag: string) => Number(execFileSync("id", [flag, "nobody"]));
  return process.getuid?.() === 0 ? { uid: id("-u"), gid: id("-g") } : undefined;
}

export async function query(url: string, text: string, values: unknown[] = []): Promise<any[]> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows ?? [];
}

/** Its defaults are the ones that would hurt: commits that do not wait for the disk, and another isolation level. */
async function startPostgres() {
  const home = folder();
  const user = account();
  let [data, port] = [join(home, "data"), await sparePort()];
  const program = (name: string) => join(binaries as string, name);
  const run = (name: string, ...args: string[]) => promisify(execFile)(program(name), args, { ...user, cwd: home });
  writeFileSync(join(home, "password"), password);
  if (user) chownSync(home, user.uid, user.gid);
  await run(
    "initdb",
    "-D",
    data,
    "-U",
    "warden",
    "--pwfile=password",
    "-A",
    "password",
    "-E",
    "UTF8",
    "--locale=C",
    "-N",
  );
  const settings = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "synchronous_commit=off",
    "wal_writer_delay=10s",
    "default_transaction_isolation=serializable",
  ].flatMap((setting) => ["-c", setting]);
  const urlOf = (database: string, at = port) => `postgres://warden:${password}@127.0.0.1:${at}/${database}`;
  let server: ChildProcess | undefined;

  const launched: ChildProcess[] = [];
  const proxies: TcpProxy[] = [];

  async function launch(folder: string, at: number) {
    const child = spawn(program("postgres"), ["-D", folder, "-p", String(at), ...settings], {
      ...user,
      cwd: home,
      stdio: "ignore",
    });
    launched.push(child);
    while (!(await query(urlOf("postgres", at), "begin isolation level read committed; commit").catch(() => false))) {
      if (child.exitCode !== null) throw new Error(`PostgreSQL ended with ${child.exitCode}`);
      await sleep(50);
    }
    return child;
  }

  async function start() {
    server = await launch(data, port);
  }

  /** As in a crash: whatever it had not written is lost. */
  async function crash(child = server) {
    if (child?.exitCode !== null) return;
    child.kill("SIGQUIT");
    await once(child, "exit");
  }

  /** Rewrites files of the data folder and settings, and waits until new sessions have them. */
  async function reconfigure(files: Record<string, string>, ...changes: string[]) {
    const url = urlOf("postgres");
    const { uid, gid } = statSync(data);
    for (const [name, text] of Object.entries(files)) {
      writeFileSync(join(data, name), text, { mode: 0o600 });
      chownSync(join(data, name), uid, gid);
    }
    const loadTime = async () => (await query(url, "select pg_conf_load_time()::text as at"))[0].at;
    const before = await loadTime();
    for (const change of changes) await query(url, `alter system set ${change}`);
    await query(url, "select pg_reload_conf()");
    while ((await loadTime()) === before) await sleep(20);
  }

  /** Starts a streaming standby. The function that it returns lets it fall behind, crashes the primary and promotes it. */
  async function standby() {
    const [link, at] = [await startProxy(port), await sparePort()];
    const copy = join(home, `standby-${at}`);
    await run("pg_basebackup", "-d", urlOf("postgres", link.port), "-D", copy, "-R", "-c", "fast", "-N");
    const follower = await launch(copy, at);
    const streaming = "select 1 from pg_stat_replication where state = 'streaming'";
    while ((await query(urlOf("postgres"), streaming)).length === 0) await sleep(50);
    const failOver = async (lagMs: number) => {
      link.forget();
      await sleep(lagMs);
      await crash();
      await link.close();
      await query(urlOf("postgres", at), "begin isolation level read committed; select pg_promote(); commit");
      rmSync(data, { recursive: true });
      [server, data, port] = [follower, copy, at];
      for (const proxy of proxies) proxy.target = at;
    };
    return Object.assign(failOver, { port: at });
  }

  afterAll(() => Promise.all([...launched.map((child) => crash(child)), ...proxies.map((proxy) => proxy.close())]));
  await start();
  return {
    start,
    crash: () => crash(),
    run,
    standby,
    reconfigure,
    /** From now on the server presents this certificate, or speaks no TLS. */
    useCertificate: (pair?: { cert: string; key: string }) =>
      reconfigure({ "server.crt": pair?.cert ?? "", "server.key": pair?.key ?? "" }, `ssl = ${pair !== undefined}`),
    /** The same database behind a proxy, whose address stays the same through a failover. */
    async behindProxy(url: string) {
      const proxy = await startProxy(port);
      proxies.push(proxy);
      return { proxy, url: Object.assign(new URL(url), { port: proxy.port }).href };
    },
    /** The URL of a new, empty database. */
    async database(options = "") {
      const name = `d${randomUUID().slice(0, 8)}`;
      await query(urlOf("postgres"), `create database ${name} ${options}`);
      return urlOf(name);
    },
  };
}

/** Call it before `createWorld`, so that it outlives the servers. Tests that use it are skipped unless `hasPostgres`. */
export async function usePostgres() {
  return (hasPostgres ? await startPostgres() : undefined) as Postgres;
}

export const storeKinds = hasPostgres ? ["sqlite", "postgres"] : ["sqlite"];

/** What `store:` would say for a new store of this kind. */
export async function newStore(kind: string, postgres: Postgres) {
  return kind === "sqlite" ? `sqlite:${join(folder(), "warden.db")}` : postgres.database();
}

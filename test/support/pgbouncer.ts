/** A real PgBouncer in front of a test's PostgreSQL. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { folder } from "./folder.js";
import { sparePort } from "./ports.js";
import { account, hasPostgres, password, query } from "./postgres.js";

const program = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
  .map((place) => join(place, "pgbouncer"))
  .find(existsSync);

if (!program && process.env.REQUIRE_PGBOUNCER)
  throw new Error("PgBouncer is not installed, and REQUIRE_PGBOUNCER is set");
if (!program) console.warn("SKIPPED: the PgBouncer tests, because no pgbouncer was found. Install it to run them.");

export const hasPgBouncer = hasPostgres && program !== undefined;

/** Runs until the test ends, with PgBouncer's defaults but for `settings`. Returns `url` as it is through the pooler. */
export async function startPgBouncer(url: string, settings: Record<string, string | number>) {
  const port = await sparePort();
  const all = { listen_addr: "127.0.0.1", listen_port: port, unix_socket_dir: "", auth_file: "users", ...settings };
  const lines = Object.entries(all).map(([name, value]) => `${name} = ${value}`);
  const home = folder({
    "pgbouncer.ini": ["[databases]", `* = host=127.0.0.1 port=${new URL(url).port}`, "[pgbouncer]", ...lines, ""].join(
      "\n",
    ),
    users: `"warden" "${password}"\n`,
  });
  chmodSync(home, 0o755);
  const child = spawn(program as string, ["pgbouncer.ini"], { ...account(), cwd: home, stdio: "ignore" });
  const exited = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const pooled = Object.assign(new URL(url), { port }).href;
  await expect.poll(() => query(pooled, "select 1").catch(String)).toEqual([expect.anything()]);
  return pooled;
}

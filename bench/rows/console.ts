/** The console's pages, with many open requests and a large store. */
import { equal, ok } from "node:assert/strict";
import { appendFileSync, cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { Hono } from "hono";
import { Client } from "undici";
import { SealedCookies } from "../../src/console/cookies.js";
import { Sessions } from "../../src/console/sessions.js";
import { freePort } from "../../src/dev/free-port.js";
import { State } from "../../src/protocol/states.js";
import { readConfig } from "../../src/server/config.js";
import { readKeys } from "../../src/store/keys/keys.js";
import { figure } from "../figures.js";
import { inputOf, lineOf, opening, send } from "../load/calls.js";
import { drive } from "../load/drive.js";
import { GrpcClient } from "../load/grpc.js";
import { type Report, under } from "../report.js";
import { configure, startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { mostTasks, openStoreOf, seeded } from "../rig/seed.js";
import { audience, userOf } from "../rig/users.js";

const consoleRules = `
p, acme, workload:console, role:staff, docs/*, read, restricted, allow, -
p, acme, workload:console, role:counsel, tasks/*, read, public, allow, -
p, acme, workload:console, role:counsel, decisions, audit, public, allow, -`;

/** Returns a session's cookie for each user. The rig's issuer has no login page, so they are begun in the store. */
async function signIn(rig: Rig, configFile: string, url: string, users: readonly string[]): Promise<string[]> {
  const config = readConfig(configFile);
  const { store } = await openStoreOf(config);
  const sessions = new Sessions(store, new SealedCookies(readKeys(config.keys), url), 24);
  const app = new Hono().get("/:user", async (context) => {
    const token = await rig.issuer.mint(context.req.param("user"), { audience, seconds: 86_400 });
    await sessions.begin(context, { token, asked: [] }, context.req.param("user"), Infinity);
    return context.body(null);
  });
  const responses = await Promise.all(users.map((user) => app.request(`/${user}`)));
  await store.close();
  return responses.map(({ headers }) =>
    headers
      .getSetCookie()
      .map((line) => line.split(";")[0])
      .join("; "),
  );
}

export async function consolePages(rig: Rig, report: Report): Promise<void> {
  const requests = rig.quick ? 200 : 10_000;
  const original = await seeded(rig, "finished", mostTasks(rig));
  const port = await freePort();
  const url = `https://localhost:${port}`;
  const settings = { listen: `127.0.0.1:${port}`, url, issuer: "corp", client: { id: "console" } };
  const configFile = configure(rig, { console: settings, policies: "policies" });
  // Other rows count on the shared store and policy, so this one changes copies.
  cpSync(join(dirname(original.configFile), "data"), join(dirname(configFile), "data"), { recursive: true });
  cpSync(join(rig.folder, "policies"), join(dirname(configFile), "policies"), { recursive: true });
  appendFileSync(join(dirname(configFile), "policies/data.csv"), consoleRules);
  const [counsel = "", owner = ""] = await signIn(rig, configFile, url, ["counsel", userOf(0)]);

  const grpc = await GrpcClient.open(rig, await startOurs(rig, configFile));
  const ask = async (n: number, lane: number): Promise<void> =>
    void (await send(grpc, opening("echo-restricted", inputOf(n)), lineOf(rig, n, lane), State.authRequired));
  await drive(ask, { inFlight: 64, calls: requests });

  const client = new Client(url, { connect: rig.clientTls });
  rig.defer(() => client.destroy());
  const load = async (cookie: string, path: string): Promise<string> => {
    const { statusCode, body } = await client.request({ method: "GET", path, headers: { cookie } });
    equal(statusCode, 200, path);
    return body.text();
  };
  const firstLink = async (list: string): Promise<string> =>
    new RegExp(`"(${list}/[\\da-f-]{36})"`).exec(await load(counsel, list))?.[1] ?? "";
  const pages = [
    ["the inbox", counsel, "/approvals", "Later requests"],
    ["a request", counsel, await firstLink("/approvals"), "Your decision"],
    ["an owner's tasks", owner, "/tasks", "Earlier tasks"],
    ["an owner's tasks of a skill that they never used", owner, "/tasks?skill=hold", "No tasks match"],
    ["an overseer's tasks", counsel, "/tasks", "Earlier tasks"],
    ["a task", owner, `/tasks/${original.taskIds[0]}`, "Results"],
    ["the latest decisions", counsel, "/decisions", "Search older decisions"],
    ["a search that finds nothing", counsel, "/decisions?q=nobody", "No "],
    ["a decision", counsel, await firstLink("/decisions"), "What was decided"],
  ] as const;
  for (const [name, cookie, path, words] of pages) {
    const samples: number[] = [];
    while (samples.length < (rig.quick ? 5 : 50)) {
      const start = performance.now();
      ok((await load(cookie, path)).includes(words), `${path} does not say "${words}"`);
      samples.push(performance.now() - start);
    }
    const work = `Console, ${name}, with ${figure(requests)} requests and ${figure(original.taskIds.length)} tasks`;
    report.goal({ work, samples, unit: " ms", must: under(100, " ms") });
  }
}

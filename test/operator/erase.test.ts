import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { erase } from "../../src/operator/erase.js";
import { selectTasks } from "../../src/operator/select.js";
import { artifactOf, collect, message, stateOf } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { copy, fileRows, filesAt, noFiles } from "../support/files.js";
import { inProcess, operate } from "../support/operator.js";
import { newStore, query, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver } from "../support/receiver.js";
import { counsel } from "../support/site.js";
import { agentOf, doc, readsDoc, skill } from "../support/skills.js";

const [world, postgres, receiver] = await Promise.all([createChainWorld(), usePostgres(), startReceiver()]);
receiver.answers.set("/down", () => 503);
const runs: string[] = [];
const signals = new Map<string, AbortSignal>();

const agent = agentOf(
  skill("read", ({ name }, task) => task.artifact("text", name), readsDoc),
  skill("note", async (text, task) => {
    runs.push(text);
    await task.artifact("text", await task.step("keep", () => text));
  }),
  copy(),
  skill("reply", undefined, { reply: (text) => text }),
  skill("quote", async (_text, task) => task.artifact("count", String((await task.references()).length))),
  skill("ask-leave", (text, task) => task.authorize(doc("plans", "restricted"), { details: { text } })),
  // It commits without a pause, so a cancel from outside the server loses nearly every race.
  skill("chatter", async (text, task) => {
    signals.set(text, task.signal);
    for (let n = 0; n < 100_000; n++) await task.step(`step ${n}`, () => text);
  }),
  skill("delegate", (input, task) => task.call("down", { agent: "legal", skill: "hang", input })),
);

/** All that the store holds: the bytes of SQLite's files, or every row of PostgreSQL as text and in hexadecimal. */
async function holds(store: string, text: string) {
  if (store.startsWith("sqlite:")) {
    const home = dirname(store.slice("sqlite:".length));
    // Another process reads the files, because closing one here would drop the server's locks on it.
    return (await promisify(execFile)("grep", ["-rl", text, home]).catch(() => undefined)) !== undefined;
  }
  const tables = await query(
    store,
    "select schemaname, tablename from pg_tables where tableowner = current_user and schemaname !~ '^(pg_|information)'",
  );
  const rows = await query(
    store,
    tables.map((each) => `select t::text as row from "${each.schemaname}".${each.tablename} t`).join(" union all "),
  );
  return rows.some(({ row }) => row.includes(text) || row.includes(Buffer.from(text).toString("hex")));
}

describe.each(storeKinds)("on %s", (kind) => {
  async function start() {
    const store = await newStore(kind, postgres);
    const config = {
      store,
      push: { allow: [receiver.origin] },
      notify: [{ role: "counsel", url: `${receiver.origin}/down` }],
    };
    const site = world.site({ config });
    const server = await site.serve(agent);
    return { store, site, server, sam: await server.as("sam", { scope: "docs.confidential" }) };
  }

  test("a user's tasks are listed, then erased whole beside a running server, and a resent message does not run", async () => {
    const { store, site, server, sam } = await start();
    const secret = `canary-${kind}`;
    const sent = message("note", secret);
    const done = await sam.request({
      message: sent,
      configuration: { taskPushNotificationConfig: { url: `${receiver.origin}/down` } },
    });
    const waiting = await sam.send("ask-leave", secret);
    const elsewhere = await (await server.as("sam", { workload: "portal" })).send("note", `${secret}-portal`);
    await sam.send("reply", secret);
    const eve = await server.as("eve");
    const kept = await eve.send("note", "eve's own");

    const listed = await operate(site, "erase", "--user", "corp/sam", "--json");
    expect(listed.json).toMatchObject({
      erased: false,
      tasks: [{ id: done.id }, { id: waiting.id }, { id: elsewhere.id }, { skill: "reply" }],
    });
    expect([stateOf(await sam.get(waiting.id)), await holds(store, secret)]).toEqual(["AUTH_REQUIRED", true]);

    const stream = collect(sam.subscribe(waiting.id)).catch((error) => error.reason);
    const files = filesAt(server, sam);
    const { url } = (await files.upload(`${secret}-file`)).json;
    expect([stateOf(await sam.send("copy", [{ url }])), (await files.upload(`${secret}-unused`)).json.size]).toEqual([
      "COMPLETED",
      secret.length + 7,
    ]);
    const running = await sam.start("chatter", secret);
    const erased = await operate(site, "erase", "--user", "user:corp/sam", "--yes");
    expect(erased).toMatchObject({ code: 0, stdout: expect.stringContaining("Erased 6 tasks.") });
    await stream;
    await expect.poll(() => signals.get(secret)?.aborted).toBe(true);
    expect([await holds(store, secret), await fileRows(store)]).toEqual([false, noFiles]);
    for (const { id } of [done, waiting, running])
      await expect(sam.get(id)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    expect(await sam.list()).toMatchObject({ tasks: [], totalSize: 0 });
    expect(await (await server.as("cleo", counsel)).approvals()).toEqual([]);
    expect(artifactOf(await eve.get(kept.id), "text")).toBe("eve's own");

    await expect(sam.request({ message: sent })).rejects.toThrow("its task has been erased");
    expect(runs.filter((text) => text === secret)).toHaveLength(1);
    expect(stateOf(await sam.send("note", "afresh"))).toBe("COMPLETED");
    expect((await site.audit({ taskId: waiting.id })).filter(({ operator }) => operator)).toMatchObject([
      { kind: "cancel", operator: expect.stringContaining("@") },
      { kind: "erase", user: "user:corp/sam", reason: "the tasks of user:corp/sam were erased" },
    ]);
    const [verified, inspected, audited] = await Promise.all([
      operate(site, "audit", "verify"),
      operate(site, "tasks", "inspect", done.id),
      operate(site, "audit", "list", "--text", "--task", done.id),
    ]);
    expect(audited.stdout).toMatch(/were erased {2}by \S+@/);
    expect([verified.code, inspected.code, inspected.stderr]).toEqual([0, 1, expect.stringContaining("was erased at")]);
  }, 120_000);

  test("a resource leads to the tasks that held it, through other tasks and under other spellings, with no server", async () => {
    const { site, server, sam } = await start();
    const direct = await sam.send("read", { name: "plans" });
    const first = await sam.send("quote", "a", { referenceTaskIds: [direct.id] });
    const second = await (await server.as("olga", { groups: ["operators"] })).send("quote", "b", {
      referenceTaskIds: [first.id],
    });
    const spelled = await sam.send("read", { name: "Plans" });
    const asked = await sam.send("ask-leave", "about the plans");
    await sam.cancel(asked.id);
    const other = await sam.send("read", { name: "plans-of-others" });
    await server.close();

    const ids = async (action, subject) =>
      ((await inProcess(site, (operator) => action(operator, subject))) as any).tasks.map(({ id }) => id);
    expect(await ids(erase, { resource: "docs/plans", tenant: "globex" })).toEqual([]);
    expect(await ids(erase, { resource: "docs/plans" })).toEqual(
      [direct, first, second, spelled, asked].map(({ id }) => id),
    );
    expect(await ids(selectTasks, { resource: "docs/*" })).toEqual([other.id]);
  });
});

test("what an erased task left running at another agent is canceled, and the agent is named", async () => {
  const { url, config } = await world.fixedAddress();
  const callee = await world
    .site({ config })
    .serve(agentOf(skill("hang", (_text, task) => task.ask("never", { prompt: "?" }))));
  const site = world.caller({ legal: { url, audience: "legal" } });
  await (await (await site.serve(agent)).as("sam")).send("delegate");
  const { stdout } = await operate(site, "erase", "--resource", "agents/legal/*", "--yes");
  expect(stdout).toContain("may have copies: legal");
  expect((await (await callee.as("sam", { workload: "front" })).list()).tasks.map(stateOf)).toEqual(["CANCELED"]);
});

test.each([
  [[], "give --user or --resource"],
  [["--user", "sam"], "with their issuer"],
  [["--user", "corp/sam", "--user", "corp/eve"], "Give it once"],
  [["--resource", "docs/a*"], "whole last segment"],
])("erase %j is refused", async (args, words) => {
  expect(await operate(world.site(), "erase", ...args, "--yes")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(words),
  });
});

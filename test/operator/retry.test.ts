import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inspectTask } from "../../src/operator/inspect.js";
import { retryTask } from "../../src/operator/retry.js";
import { loadPolicy } from "../../src/policy/load.js";
import { deleteTasks } from "../../src/runtime/upkeep/deletion.js";
import { readStoreLocation } from "../../src/server/config.js";
import { openStoreToRead } from "../../src/server/open-audit.js";
import { artifactOf, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { filesAt, partOf } from "../support/files.js";
import { inProcess, operate } from "../support/operator.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { counsel, policy } from "../support/site.js";
import { agentOf, doc, skill } from "../support/skills.js";

const [world, postgres] = await Promise.all([createChainWorld(), usePostgres()]);

/** The idempotency key of each run of a step, by the task's input and the step's name. */
const keys = new Map<string, string[]>();
const timesRun = (input: string, ...steps: string[]) => steps.map((step) => keys.get(`${input} ${step}`)?.length ?? 0);

/** A step that notes each run, and throws the first time if it is `flaky`. */
function step(task, input: string, name: string, { flaky = false, repeatable = false } = {}) {
  const work = ({ idempotencyKey }) => {
    const seen = keys.get(`${input} ${name}`) ?? [];
    keys.set(`${input} ${name}`, [...seen, idempotencyKey]);
    if (flaky && seen.length === 0) throw Object.assign(new Error("canary-error"), { code: "ECONNRESET" });
    return `canary-${name}`;
  };
  return task.step(name, work, { repeatable });
}

const agent = agentOf(
  skill("bill", async (input, task) => {
    await task.step("look", () => task.authorize(doc("ledger", "internal")));
    await task.status("canary-progress");
    const memo = await task.ask("memo", { prompt: "canary-prompt" });
    await task.artifact("draft", await step(task, input, "charge"));
    await task.artifact("sent", `${await step(task, input, "mail", { flaky: true, repeatable: true })} ${memo}`);
  }),
  skill("pay", async (input, task) => {
    await task.authorize(
      { resource: "payments/a", action: "pay", classification: "public" },
      { details: "canary-details" },
    );
    await task.step("batch", async () => {
      await step(task, input, "reserve");
      await step(task, input, "pay", { flaky: true });
    });
  }),
  skill("fall-back", async (input, task) => {
    await task.file("copy", "the report", { mediaType: "text/csv" });
    await step(task, input, "card", { flaky: true, repeatable: true }).catch(() => step(task, input, "invoice"));
    await step(task, input, "mail", { flaky: true, repeatable: true });
  }),
  skill("cut-off", (input, task) =>
    task.step("ship", async (context) => {
      const isFirst = !keys.has(input);
      keys.set(input, [...(keys.get(input) ?? []), context.idempotencyKey]);
      if (isFirst) await new Promise(() => {});
    }),
  ),
  skill("relay", async (input, task) => {
    const leave = () => task.authorize({ resource: "payments/a", action: "pay", classification: "public" });
    await task.step("leave", leave, { repeatable: true });
    await step(task, input, "mail", { flaky: true, repeatable: true });
    await task.call("down", { agent: "legal", skill: "ask", input });
  }),
  skill("delegate", async (input, task) => {
    const { artifacts } = await task.call("down", { agent: "legal", skill: "flaky", input });
    await task.artifact("text", artifacts.text);
  }),
);

const settled = async (caller, id: string, state = "COMPLETED") => {
  await expect.poll(async () => stateOf(await caller.get(id))).toBe(state);
  return caller.get(id);
};

async function retry(site, task, ...redo: string[]) {
  const current = await loadPolicy(join(site.path, "policies"));
  return inProcess(site, (operator) => retryTask(operator, current, task.id, redo));
}

async function inspect(site, id: string) {
  const db = await openStoreToRead(readStoreLocation(site.configFile));
  return inspectTask(db, id).finally(() => db.destroy());
}

describe.each(storeKinds)("on %s", (kind) => {
  async function start(config = {}) {
    const site = world.site({ config: { store: await newStore(kind, postgres), ...config } });
    const server = await site.serve(agent);
    return { site, server, sam: await server.as("sam") };
  }

  test("a retry reuses finished steps, answers, grants and idempotency keys, and happens once", async () => {
    const { site, sam } = await start();
    const input = `bill on ${kind}`;
    const failed = await sam.answer(await sam.send("bill", input), "canary-memo");
    expect(stateOf(failed)).toBe("FAILED");

    const results = await Promise.allSettled([retry(site, failed), retry(site, failed)]);
    const [won, lost]: any[] = results.sort((one, other) => one.status.localeCompare(other.status));
    expect(won.value).toMatchObject({ reused: ["look", "charge"], again: ["mail"] });
    expect(lost.reason.message).toContain(`retried already, as ${won.value.id}`);
    const done = await settled(sam, won.value.id);
    expect([done.contextId, artifactOf(done, "draft"), artifactOf(done, "sent")]).toEqual([
      failed.contextId,
      "canary-charge",
      "canary-mail canary-memo",
    ]);
    expect(timesRun(input, "charge", "mail")).toEqual([1, 2]);
    expect(new Set(keys.get(`${input} mail`)).size).toBe(1);
    expect((await sam.list()).tasks.map(stateOf).sort()).toEqual(["COMPLETED", "FAILED"]);
    expect((await site.audit({ taskId: failed.id })).filter((record) => record.kind === "retry")).toMatchObject([
      { outcome: "allow" },
    ]);

    site.writePolicy("data", `${policy.data}p, acme, *, *, docs/ledger, *, public, deny, -\n`);
    await expect.poll(async () => (await sam.get(done.id)).metadata?.withheld).toBe(true);
  });

  test("a step that is not repeatable takes --redo and a new approval, and inspect shows it all without content or keys", async () => {
    const { site, server, sam } = await start();
    const input = `canary-pay on ${kind}`;
    const cleo = await server.as("cleo", counsel);
    const task = await sam.send("pay", input);
    await cleo.approve(statusData(task).approvals[0].id, "canary-reason");
    const failed = await settled(sam, task.id, "FAILED");

    await expect(retry(site, task, "batch")).rejects.toThrow('not repeatable: "pay"');
    await expect(retry(site, task, "reserve")).rejects.toThrow("never run again");
    await expect(retry(site, task, "pai")).rejects.toThrow('no step "pai"');
    const { id } = (await operate(site, "tasks", "retry", task.id, "--redo", "batch", "--redo", "pay", "--json")).json;
    const [request] = statusData(await settled(sam, id, "AUTH_REQUIRED")).approvals;
    expect(timesRun(input, "reserve", "pay")).toEqual([1, 1]);

    rmSync(join(site.path, "data/keys"), { recursive: true });
    const [first, second] = [await operate(site, "tasks", "inspect", task.id), await inspect(site, id)];
    for (const words of [
      "is failed",
      "user:corp/sam",
      '"reserve" finished',
      '"pay" threw Error ECONNRESET',
      "for approval:counsel",
      "approval approved; user:corp/cleo",
      statusData(failed).errorId,
      `retried as  ${id}`,
    ])
      expect(first.stdout).toContain(words);
    expect(second).toMatchObject({
      retryOf: task.id,
      waitsFor: expect.stringContaining(`request ${request.id} to counsel`),
    });
    expect(first.stdout + JSON.stringify(second)).not.toContain("canary");

    await cleo.approve(request.id);
    await settled(sam, id);
    expect(timesRun(input, "reserve", "pay")).toEqual([1, 2]);
  }, 90_000);
});

describe("a retry", () => {
  test("replays an error that the skill has already dealt with", async () => {
    const site = world.site();
    const sam = await (await site.serve(agent)).as("sam");
    const failed = await sam.send("fall-back", "fall back");
    await settled(sam, (await retry(site, failed)).id);
    expect(timesRun("fall back", "card", "invoice", "mail")).toEqual([1, 1, 2]);
  });

  test("keeps the files when the failed task is deleted", async () => {
    const site = world.site();
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    const failed = await sam.send("fall-back", "files");
    const done = await settled(sam, (await retry(site, failed)).id);
    await inProcess(site, (operator) => deleteTasks(operator, [failed.id]).then(() => operator.store.files.sweep()));
    expect(String((await filesAt(server, sam).download(partOf(done).url)).bytes)).toBe("the report");
  });

  test("runs a step that was cut off only with --redo, and waits for a server", async () => {
    const site = world.site({ config: { limits: { drainSeconds: 0.05 } } });
    const first = await site.serve(agent);
    const task = await (await first.as("sam")).start("cut-off", "cut off");
    await expect.poll(() => keys.has("cut off")).toBe(true);
    await expect(retry(site, task)).rejects.toThrow("only a failed task");
    await first.close();
    const second = await site.serve(agent);
    await settled(await second.as("sam"), task.id, "FAILED");
    await second.close();

    expect((await inspect(site, task.id)).unfinishedSteps).toEqual(["ship"]);
    await expect(retry(site, task)).rejects.toThrow('not repeatable: "ship"');
    const { id } = await retry(site, task, "ship");
    await settled(await (await site.serve(agent)).as("sam"), id);
    expect(keys.get("cut off")).toEqual([expect.any(String), keys.get("cut off")?.[0]]);
  });

  test("is refused and audited if the owner may no longer read the task", async () => {
    const site = world.site();
    const sam = await (await site.serve(agent)).as("sam");
    const failed = await sam.answer(await sam.send("bill", "denied"), "canary-memo");
    site.writePolicy("data", `${policy.data}p, acme, *, *, docs/ledger, *, public, deny, -\n`);
    await expect(retry(site, failed)).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
    expect((await site.audit()).at(-1)).toMatchObject({ kind: "retry", outcome: "deny" });
    expect((await sam.list()).tasks).toHaveLength(1);
    const inspection = await inspect(site, failed.id);
    expect(inspection.timeline).toContainEqual(
      expect.objectContaining({ text: expect.stringContaining('an answer to "memo"') }),
    );
    expect(JSON.stringify(inspection)).not.toContain("canary");
  });

  test("shows an answer in the timeline at the time it came, not at that of the question", async () => {
    const site = world.site();
    const sam = await (await site.serve(agent)).as("sam");
    const task = await sam.send("bill", "timed");
    const askedBy = Date.now();
    await expect.poll(Date.now).toBeGreaterThan(askedBy);
    await sam.answer(task, "memo");
    const { timeline } = await inspect(site, task.id);
    const messages = timeline.filter(({ kind }) => kind === "message");
    expect(messages.map(({ time }) => Date.parse(time) > askedBy)).toEqual([false, true]);
    expect(timeline.slice(0, 2)).toMatchObject([{ text: "made" }, { kind: "message", time: timeline[0].time }]);
  });

  test("passes no answer to another agent unapproved, although the first approval was inside a finished step", async () => {
    const { url, config } = await world.fixedAddress();
    await world.site({ config }).serve(agentOf(skill("ask", (_input, task) => task.ask("iban", { prompt: "To?" }))));
    const site = world.caller({ legal: { url, audience: "legal" } });
    const server = await site.serve(agent);
    const [sam, cleo] = [await server.as("sam"), await server.as("cleo", counsel)];
    const task = await sam.send("relay", "relay");
    await cleo.approve(statusData(task).approvals[0].id);
    const { id } = await retry(site, await settled(sam, task.id, "FAILED"));
    const asked = await sam.answer(await settled(sam, id, "AUTH_REQUIRED"));
    const answered = await sam.answer(asked, "another account");
    expect([stateOf(asked), stateOf(answered)]).toEqual(["INPUT_REQUIRED", "AUTH_REQUIRED"]);
    await cleo.approve(statusData(answered).approvals[0].id);
    await settled(sam, id);
  });

  test("starts a call that failed at its agent again only with --redo", async () => {
    const { url, config } = await world.fixedAddress();
    const flaky = skill("flaky", async (input, task) =>
      task.artifact("text", await step(task, input, "work", { flaky: true })),
    );
    await world.site({ config }).serve(agentOf(flaky));
    const site = world.caller({ legal: { url, audience: "legal" } });
    const sam = await (await site.serve(agent)).as("sam");
    const failed = await sam.send("delegate", "call");
    await expect(retry(site, failed)).rejects.toThrow('not repeatable: "down"');
    const { id } = await retry(site, failed, "down");
    // No token is stored, so the call waits for the owner's.
    const parked = await settled(sam, id, "AUTH_REQUIRED");
    expect([statusData(parked).freshToken, artifactOf(await sam.answer(parked), "text")]).toEqual([
      true,
      "canary-work",
    ]);
  });
});

/** What a release stored opens whole, on both stores, and its tasks go on. See record.ts for how the samples are made. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { afterAll, describe, expect, test } from "vitest";
import { openReadOnly } from "../../src/store/location.js";
import { artifactOf, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { warden } from "../support/command.js";
import { waitUntilSettled } from "../support/durable.js";
import { newStore, query, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { counsel } from "../support/site.js";
import { locationOf } from "../support/store.js";
import { sampleFile, upgradeSite } from "./site.js";

const postgres = await usePostgres();
const world = await createChainWorld();
const receiver = await startReceiver();
const plain = await startSdkAgent();
afterAll(() => plain.close());

const formats = readdirSync(sampleFile(".")).filter((name) => name.startsWith("format-"));
const pages = "0,1,2,3,4,5,6,7,8,9,10,11,";

describe.each(formats.flatMap((format) => storeKinds.map((kind) => [format, kind])))(
  "%s on %s",
  async (format, kind) => {
    const sample = (ending: string) => readFileSync(sampleFile(`${format}/${kind}.${ending}`), "utf8");
    const store = await newStore(kind, postgres);
    if (kind === "sqlite") new Database(store.slice("sqlite:".length)).exec(sample("sql")).close();
    else await query(store, sample("sql"));
    const { tasks, greeting, reply } = JSON.parse(sample("json"));
    const site = upgradeSite(world, { store, callee: plain.url, receiver: receiver.origin });
    writeFileSync(join(site.path, "cue-slow"), "");
    const server = await site.spawn();
    const sam = await server.as("sam", { scope: "docs.confidential" });
    const cleo = await server.as("cleo", counsel);
    const requestOf = async (approver, task) => (await approver.approvals()).find(({ taskId }) => taskId === task.id);

    test("every task is compacted in the background", async () => {
      const db = await openReadOnly(locationOf(store));
      await expect.poll(() => db.selectFrom("tasks").select("id").where("to_compact", "=", 1).execute()).toEqual([]);
      await db.destroy();
    });

    test("every task reads as it did, alone and in a list, and a message is still taken once", async () => {
      const { tasks: listed, totalSize } = await sam.list({ includeArtifacts: true });
      expect(totalSize).toBe(Object.keys(tasks).length);
      for (const task of Object.values<any>(tasks).filter((each) => each !== tasks.crashed)) {
        expect(await sam.get(task.id)).toEqual(task);
        expect(listed).toContainEqual(task);
      }
      expect(await sam.request({ message: greeting })).toEqual(reply);
    });

    test("tasks that waited for input or a scope go on", async () => {
      expect(artifactOf(await sam.answer(tasks.missingInput, { level: "public" }), "pages")).toBe(pages);
      expect(artifactOf(await sam.answer(tasks.needsScope), "pages")).toBe(pages);
    });

    test("open requests are shown whole, and one approval completes each", async () => {
      const declared = await requestOf(cleo, tasks.needsApproval);
      const asked = await requestOf(cleo, tasks.authorizing);
      expect(declared).toMatchObject({
        id: statusData(tasks.needsApproval).approvals[0].id,
        input: { name: "merger", pages: 12 },
      });
      expect(asked).toMatchObject({ input: "bob", answers: { memo: "lunch" }, details: { amount: 100 } });
      for (const { id } of [declared, asked]) await cleo.approve(id);
      expect(artifactOf(await waitUntilSettled(sam, tasks.needsApproval), "pages")).toBe(pages);
      expect(artifactOf(await waitUntilSettled(sam, tasks.authorizing), "receipt")).toEqual({
        amount: 100,
        on: new Date(0).toISOString(),
        memo: "lunch",
      });
    });

    test("an approval that was given still counts, and its giver cannot give the other", async () => {
      expect(
        await requestOf(await server.as("cleo", { groups: ["counsel", "finance"] }), tasks.halfApproved),
      ).toBeUndefined();
      const fay = await server.as("fay", { groups: ["finance"] });
      await fay.approve((await requestOf(fay, tasks.halfApproved)).id);
      expect(stateOf(await waitUntilSettled(sam, tasks.halfApproved))).toBe("COMPLETED");
    });

    test("a webhook keeps its place", async () => {
      const path = `/${format}-${kind}`;
      await webhooksOf(sam).create({ taskId: tasks.asked.id, id: "hook", url: receiver.origin + path });
      await sam.answer(tasks.asked, "tea");
      await expect.poll(() => receiver.story(path)).toEqual(["WORKING", "AUTH_REQUIRED"]);
    });

    test("a task that had called an agent can call another, and what it got is closed to an overseer", async () => {
      expect(artifactOf(await sam.answer(tasks.calledAndAsked, "yes"), "echo")).toBe("twice");
      const otto = await server.as("otto", { groups: ["operators"] });
      expect((await otto.get(tasks.called.id)).metadata).toEqual({ withheld: true });
    });

    test("a task that was running is recovered, and no finished step runs again", async () => {
      expect(artifactOf(await waitUntilSettled(sam, tasks.crashed), "result")).toBe("done");
      expect(site.effects().toSorted()).toEqual(["bob pay", "large/cy pay"]);
    });

    test("the audit log verifies, with the new records after the old", async () => {
      expect(await warden(["audit", "verify", "--config", site.configFile])).toMatchObject({ code: 0 });
      expect((await site.audit({ taskId: tasks.needsApproval.id })).map(({ kind }) => kind)).toEqual([
        "invoke",
        "approval",
        "resume",
      ]);
    });
  },
);

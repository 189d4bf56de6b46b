/** The daily budgets of tokens, on two servers that share a store. */
import { once } from "node:events";
import { generateText, stepCountIs, streamText } from "ai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { forTask } from "../../../src/ai/index.js";
import { scriptedModel } from "../../../src/testing/index.js";
import { message, stateOf, statusText } from "../../support/caller.js";
import { freeze, moveDate } from "../../support/clock.js";
import { order, orderTargets, startChat } from "../../support/models.js";
import { newStore, storeKinds, usePostgres } from "../../support/postgres.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const [world, postgres] = await Promise.all([createWorld(), usePostgres()]);
const tools = { order: { inputSchema: z.object({ item: z.string() }), execute: () => "ok", targets: orderTargets } };
const chat = (model) => async (_text, task) => {
  await generateText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(10) });
};

describe.each(storeKinds)("on %s", async (kind) => {
  const limits = { tokensPerDay: 40, tenantTokensPerDay: 100 };
  const site = world.site({ config: { store: await newStore(kind, postgres), limits } });
  const model = scriptedModel([order("a"), order("b"), order("c"), "Done."]);
  const spend = (tokens, task) => task.usage({ model: "large", inputTokens: Number(tokens) });
  const agent = agentOf(skill("chat", chat(model)), skill("spend", spend));
  const one = await site.serve(agent);
  // SQLite takes one server at a time.
  const other = kind === "sqlite" ? one : await site.serve(agent);

  test("a caller and then their tenant run out, whichever replica they call", async () => {
    freeze();
    const spent = message("spend", "20");
    await (await one.as("sam")).request({ message: spent });
    const sam = await other.as("sam");
    const task = await sam.send("chat");
    expect([stateOf(task), model.requests.length]).toEqual(["FAILED", 2]);
    expect(statusText(task)).toContain("limits.tokensPerDay");
    await expect((await one.as("sam")).send("spend", "1")).rejects.toThrow(/limits.tokensPerDay/);
    // What was done stays readable, and a message that is sent again is not new work.
    expect(stateOf(await sam.request({ message: spent }))).toBe("COMPLETED");

    expect(stateOf(await (await one.as("eve")).send("spend", "50"))).toBe("COMPLETED");
    await expect((await other.as("ivy")).send("spend", "1")).rejects.toThrow(/limits.tenantTokensPerDay/);
    expect(stateOf(await (await other.as("gus", { tenant: "globex" })).send("spend", "1"))).toBe("COMPLETED");
  });
});

test("a replay is not counted again, an answered call is replayed past the budget, and the next day is new", async () => {
  freeze();
  const model = scriptedModel([order("gold"), order("gold"), "Done."]);
  const { sam, cleo } = await startChat(chat(model), { limits: { tokensPerDay: 31 } });
  expect((await cleo.approve(await cleo.approve(await sam.send("chat", "Buy")))).state).toBe("completed");
  await expect(sam.send("chat", "Buy")).rejects.toMatchObject({ reason: "RESOURCE_EXHAUSTED" });
  moveDate(86_400_000);
  expect((await sam.send("chat", "Buy")).state).toBe("auth-required");
});

test.each(["is aborted", "still ends"])("a call that %s after a cancel is counted", async (end) => {
  freeze();
  const scripted = scriptedModel(["word ".repeat(100)], { usage: { inputTokens: 1, outputTokens: 100 } });
  let isHeld = false;
  async function doStream(options) {
    async function transform(part, out) {
      if (part.type === "finish") {
        isHeld = true;
        await once(options.abortSignal, "abort");
        if (end === "is aborted") throw options.abortSignal.reason;
      }
      out.enqueue(part);
    }
    return { stream: (await scripted.doStream(options)).stream.pipeThrough(new TransformStream({ transform })) };
  }
  const run = async (text, task) => {
    if (text !== "Write") return;
    await task.artifact("answer", streamText(await forTask(task, { model: { ...scripted, doStream } })).textStream);
  };
  const { sam } = await startChat(run, { limits: { tokensPerDay: 100 } });
  const task = await sam.send("chat", "Write", { wait: false });
  await expect.poll(() => isHeld).toBe(true);
  await sam.cancel(task);
  await expect.poll(() => sam.send("chat", "More").catch(({ reason }) => reason)).toBe("RESOURCE_EXHAUSTED");
});

/** Skills and callers that do the slightly odd thing. */
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, message, stateOf, statusData, statusText } from "../../support/caller.js";
import { counsel, createWorld, policy } from "../../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../../support/skills.js";

const done: string[] = [];
const latch = latches();
const payment = (to: string) => ({ resource: `payments/${to}`, action: "pay", classification: "public" });
async function* each(...items) {
  yield* items;
}
const paying = { targets: () => [payment("x")] };
/** As Valibot's: no JSON Schema. */
const bare = (schema) => ({ "~standard": { version: 1, vendor: "bare", validate: schema["~standard"].validate } });

const agent = agentOf(
  skill(
    "overlap",
    async (_, task) => {
      await Promise.all([task.artifact("n", { n: 1 }), task.artifact("n", { n: 2 })]);
      await task.artifact("n", { n: 3 });
    },
    { artifacts: { n: z.object({ n: z.number() }) } },
  ),
  skill("strip", (_, task) => task.artifact("people", each({ name: "Ann", salary: 9 })), {
    artifacts: { people: z.array(z.object({ name: z.string() })) },
  }),
  skill("bare-list", (text, task) => task.artifact("list", text === "none" ? each() : each("a", "b")), {
    artifacts: { list: bare(z.array(z.string())) },
  }),
  skill("string-list", (_, task) => task.artifact("list", each("a", "b")), {
    artifacts: { list: z.array(z.string()) },
  }),
  skill("circular", async (_, task) => {
    for (const n of [1, 2, 3]) {
      try {
        return await task.step(`charge ${n}`, () => ({ id: BigInt(done.push("charge")) }));
      } catch {}
    }
  }),
  skill("nested-name", async (_, task) => {
    const notify = (whom) => task.step("notify", () => done.push(`notify ${whom}`));
    await task.step("draft", () => notify("author"));
    await task.ask("ok", { prompt: "?" });
    await notify("customer");
  }),
  skill("dag", async (_, task) => {
    const a = task.step("a", () => task.authorize(doc("x", "confidential")), { repeatable: true });
    await task.step(
      "b",
      async () => {
        await a;
      },
      { repeatable: true },
    );
  }),
  skill("race", async (_, task) => {
    const slow = task.step("slow", () => latch.wait(task.id).then(() => "slow"));
    const winner = await Promise.race([slow, task.step("fast", () => "fast")]);
    latch.open(task.id);
    await task.ask("ok", { prompt: winner });
    await task.artifact("winner", winner);
  }),
  skill("ask-beside", (_, task) =>
    Promise.all([
      task.ask("q", { prompt: "?", schema: z.object({ a: z.string(), b: z.string() }) }),
      (async () => {
        await task.step("one", () => 1);
        await task.step("two", () => 2);
      })(),
    ]),
  ),
  skill("ask-beside-async", (_, task) =>
    Promise.all([
      task.ask("q", { prompt: "?", schema: z.object({ a: z.string().refine(async () => true), b: z.string() }) }),
      (async () => {
        await task.step("one", () => 1);
        await task.step("two", () => 2);
      })(),
    ]),
  ),
  skill("confirm", async (_, task) => {
    const schema = z.object({ send: z.boolean().default(true) });
    await task.artifact("got", await task.ask("ok", { prompt: "Send?", schema }));
  }),
  skill("coerce", (input, task) => task.artifact("got", input), { input: z.coerce.string() }),
  skill("union", () => {}, { input: z.union([z.object({ id: z.string() }), z.object({ url: z.string() })]) }),
  skill("promise", (_, task) =>
    task.artifact(
      "out",
      task.step("s", () => "text"),
    ),
  ),
  skill("unawaited", (_, task) => void task.step("s", () => Promise.reject(new Error("card declined")))),
  skill("set", () => {}, { ...paying, input: z.object({ to: z.array(z.string()).transform((to) => new Set(to)) }) }),
  skill("bigint", () => {}, { ...paying, input: z.object({ cents: z.coerce.bigint() }) }),
  skill("default-id", () => {}, { ...paying, input: z.object({ ref: z.string().default(() => randomUUID()) }) }),
  skill("read", () => {}, readsDoc),
  skill("asks", (_, task) => task.ask("q", { prompt: "?" })),
  skill(
    "inner",
    (_, task) =>
      task.step("loop", async () => {
        done.push("looping");
        await latch.wait("inner");
        await task.step("tool", () => done.push("tool"));
      }),
    { targets: () => [doc("inner")] },
  ),
  skill("stepped-up-read", () => {}, readsDoc),
  skill("emoji", (_, task) => task.artifact("text", each("a😀b".slice(0, 2), "a😀b".slice(2)))),
  skill("delete", (_, task) => task.step("delete", () => done.push("deleted")), {
    targets: () => (done.includes("deleted") ? null : [doc("old")]),
  }),
  skill("pay-all", ({ to }, task) => Promise.all(to.map((one) => task.authorize(payment(one)))), {
    input: z.object({ to: z.array(z.string()) }),
  }),
);

const world = await createWorld();
async function start() {
  const site = world.site();
  const server = await site.serve(agent);
  const sam = await server.as("sam", { scope: "docs.confidential" });
  const cleo = await server.as("cleo", counsel);
  return { site, server, sam, cleo };
}
const { site, server, sam, cleo } = await start();
const olga = await server.as("olga", { groups: ["operators"] });
const count = (what) => done.filter((one) => one === what).length;
const ending = (task) => `${stateOf(task)} ${task.status.message ? statusText(task) : ""}`.trim();

test("overlapping writes do not swallow a later one", async () => {
  expect(artifactOf(await sam.send("overlap"), "n")).toEqual({ n: 3 });
});

test("a streamed list loses the keys that its schema strips", async () => {
  expect((await sam.send("strip")).artifacts[0].parts.map(({ data }) => data)).toEqual([{ name: "Ann" }]);
});

test.each(["some", "none"])("a list streams under a schema with no JSON Schema: %s", async (text) => {
  expect(ending(await sam.send("bare-list", text))).toBe("COMPLETED");
});

test("a streamed list of strings is JSON, as the card says", async () => {
  const configuration = { acceptedOutputModes: ["application/json"] };
  expect(ending(await sam.request({ message: message("string-list"), configuration }))).toBe("COMPLETED");
});

test("a result that is not JSON is not a catchable failure of the step", async () => {
  await sam.send("circular");
  expect(count("charge")).toBe(1);
});

test("a name used inside a finished step is still used twice after a park", async () => {
  const task = await sam.answer(await sam.send("nested-name"), "yes");
  expect(ending(task)).toMatch(/^FAILED .*"notify" is used twice/);
});

test("a park that passes through another step is not that step's result", async () => {
  const task = await (await server.as("sam")).send("dag");
  expect(stateOf(task)).toBe("AUTH_REQUIRED");
  expect(ending(await sam.answer(task))).toBe("COMPLETED");
});

test("a race of steps has the same winner on replay", async () => {
  const task = await sam.send("race");
  expect(artifactOf(await sam.answer(task, "yes"), "winner")).toBe(statusText(task));
});

test.each(["ask-beside", "ask-beside-async"])("a partial answer beside steps is asked for again: %s", async (id) => {
  expect(ending(await sam.answer(await sam.send(id), { a: "x" }))).toMatch(/^INPUT_REQUIRED/);
});

test("a text answer is not taken for an object of defaults", async () => {
  await expect(sam.answer(await sam.send("confirm"), "No, do not send")).rejects.toMatchObject({ fields: ["text"] });
});

test("a coercing schema of text gets the text", async () => {
  expect(artifactOf(await sam.send("coerce", "hello"), "got")).toBe("hello");
});

test("absent input of a union is asked for", async () => {
  expect(await sam.send("union", {}).then(stateOf, (error) => error.message)).toBe("INPUT_REQUIRED");
});

test("a promise is not written as {}", async () => {
  expect(stateOf(await sam.send("promise"))).toBe("FAILED");
});

test("a step that fails unawaited fails the task", async () => {
  const task = await sam.send("unawaited");
  expect([stateOf(task), JSON.stringify(server.logs).includes("card declined")]).toEqual(["FAILED", true]);
});

test("an approver sees input that a schema turns into a Set", async () => {
  const task = await sam.send("set", { to: ["mallory"] });
  expect((await cleo.approvals()).find(({ taskId }) => taskId === task.id).input).toEqual({ to: ["mallory"] });
});

test("input with a bigint can wait for approval", async () => {
  expect(await sam.send("bigint", { cents: "5" }).then(stateOf, (error) => error.message)).toBe("AUTH_REQUIRED");
});

test("input with a generated default can be approved", async () => {
  const task = await sam.send("default-id", {});
  await cleo.approve(statusData(task).approvals[0].id);
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("COMPLETED");
});

test("an operator cannot read what waits for a restricted target", async () => {
  const task = await sam.send("read", { name: "merger", level: "restricted", pasted: "the secret" });
  const { metadata, history } = await olga.get(task.id);
  expect([metadata, history]).toEqual([{ withheld: true }, undefined]);
});

test("reading by canceling a canceled task is audited", async () => {
  const task = await sam.send("asks", "private words");
  await sam.cancel(task.id);
  expect(JSON.stringify(await olga.cancel(task.id))).toContain("private words");
  expect((await site.audit({ taskId: task.id, caller: "corp/olga" })).length).toBe(1);
});

test("a new deny stops the next nested step", async () => {
  const { site, sam } = await start();
  const task = await sam.start("inner");
  await expect.poll(() => done).toContain("looping");
  site.writePolicy("data", `${policy.data}p, acme, *, *, docs/inner, *, public, deny, -\n`);
  await expect.poll(async () => (await sam.get(task.id)).metadata?.withheld).toBe(true);
  latch.open("inner");
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("REJECTED");
  expect(count("tool")).toBe(0);
});

test("a weaker follow-up keeps the open approval request", async () => {
  const strong = await server.as("sam", { scope: "docs.confidential", acr: "mfa" });
  const task = await strong.send("stepped-up-read", { name: "m", level: "restricted" });
  const again = await sam.answer(task);
  expect(statusData(again).needs).toEqual(["acr:mfa", "approval:counsel"]);
  await cleo.approve(statusData(task).approvals[0].id);
});

test("text that is cut inside a character streams whole", async () => {
  expect(artifactOf(await sam.send("emoji"), "text")).toBe("a😀b");
});

test("a retry that is served leaves no denial", async () => {
  const sent = message("delete");
  await sam.request({ message: sent });
  expect(stateOf(await sam.request({ message: sent }))).toBe("COMPLETED");
  expect((await site.audit({ outcome: "deny" })).filter(({ skill }) => skill === "delete")).toEqual([]);
});

test("a refused cancel is audited", async () => {
  const task = await sam.send("read", { name: "a" });
  await expect(olga.cancel(task.id)).rejects.toMatchObject({ reason: "TASK_NOT_CANCELABLE" });
  expect(await site.audit({ taskId: task.id, caller: "corp/olga" })).toHaveLength(1);
});

test("a refused answer is refused again when it is retried", async () => {
  const task = await sam.send("confirm");
  const send = () => sam.answer(task, { send: 3 }, { messageId: "retry" }).then(stateOf, (error) => error.reason);
  expect([await send(), await send()]).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT"]);
});

test("requests for proofs are limited in number", async () => {
  const task = await sam.send("pay-all", { to: Array.from({ length: 101 }, () => randomUUID()) });
  expect(ending(task)).toMatch(/^FAILED More than 100 requests/);
});

/** Reading a result takes the proofs that making it took, and every route gives a reader the same view. */
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { connect } from "../../src/client/index.js";
import { artifactOf, bindings, message, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { waitUntilSettled } from "../support/durable.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { counsel } from "../support/site.js";
import { agentOf, doc, readsDoc, skill } from "../support/skills.js";

const write = (_input, task) => task.artifact("text", "SECRET");
const agent = agentOf(
  skill("read", write, readsDoc),
  skill("stepped-up", write),
  skill("recall", async (_text, task) => task.artifact("text", JSON.stringify(await task.context()))),
  skill("ask", async (input, task) => write(await task.ask("why", { prompt: `Why ${input.name}?` }), task), readsDoc),
  skill(
    "tour",
    async ({ finds }, task) => {
      await task.status("Looking");
      if (finds) await task.authorize(doc(...(finds.split(" ") as [string, string])));
      task.usage({ model: "small", inputTokens: 1 });
      await write("", task);
    },
    { ...readsDoc, input: readsDoc.input.extend({ finds: z.string().optional() }) },
  ),
);
const receiver = await startReceiver();
const world = await createChainWorld();
const { url, config } = await world.fixedAddress();
const site = world.site({ config: { ...config, push: { allow: [receiver.origin] } } });
const server = await site.serve(agent);
const strong = { scope: "docs.confidential", acr: "mfa" };
const confidential = { name: "plan", level: "confidential" };

describe.each(bindings)("on %s", (binding) => {
  test.each([
    ["gate 2", "stepped-up", "hi", "acr:mfa"],
    ["gate 3", "read", confidential, "scope:docs.confidential"],
  ])("a result that took a proof at %s is withheld from a token without it", async (_gate, id, input, proof) => {
    const [maker, weak] = [await server.as("sam", { binding, ...strong }), await server.as("sam", { binding })];
    const sent = { message: message(id, input) };
    const task = await maker.request(sent);
    const copy = await maker.send("recall", "hi", { contextId: task.contextId });
    const listed = await weak.list({ contextId: task.contextId, includeArtifacts: true });
    for (const view of [await weak.get(task.id), await weak.get(copy.id), await weak.request(sent), ...listed.tasks])
      expect([view.metadata, view.artifacts, view.history]).toEqual([
        { withheld: true, needs: [proof] },
        undefined,
        undefined,
      ]);
    expect(listed.tasks).toHaveLength(2);
    const overseer = (claims) => server.as("otto", { binding, groups: ["operators"], ...claims });
    expect((await (await overseer({})).get(task.id)).metadata).toEqual({ withheld: true });
    for (const reader of [maker, await overseer(strong)])
      expect(artifactOf(await reader.get(copy.id), "text")).toContain("SECRET");
  });
});

test("a webhook that came with the task follows its owner's step-up, and a later one reads on its own token", async () => {
  const weak = await server.as("sam");
  const configuration = { taskPushNotificationConfig: { url: `${receiver.origin}/first` } };
  const task = await weak.request({ message: message("read", confidential), configuration });
  await webhooksOf(weak).create({ taskId: task.id, url: `${receiver.origin}/later` });
  await (await server.as("sam", strong)).answer(task);
  await expect.poll(() => receiver.story("/first")).toEqual(["AUTH_REQUIRED", "WORKING", "SECRET", "COMPLETED"]);
  await expect.poll(() => receiver.story("/later")).toEqual(["WORKING", "COMPLETED"]);
});

describe("our client", () => {
  async function client(stepUp: string[]) {
    const { certFile: cert, keyFile: key, caFile: ca } = await world.certificateOf("sales");
    const token = (scopes) => world.provider.token({ user: "kim", scope: scopes.join(" ") || undefined });
    const connected = await connect(url, { tls: { cert, key, ca }, token, stepUp });
    onTestFinished(() => connected.close());
    return connected;
  }

  test("steps up by itself to get, list or resume a task", async () => {
    const [kim, maker] = [await client(["docs.confidential"]), await server.as("kim", strong)];
    const [done, asking] = [await maker.send("read", confidential), await maker.send("ask", confidential)];
    expect((await kim.get(done.id)).artifacts).toHaveLength(1);
    for await (const listed of kim.tasks({ contextId: done.contextId, includeArtifacts: true }))
      expect(listed.artifacts).toHaveLength(1);
    expect((await kim.resume(done.id)).artifacts).toEqual({ text: "SECRET" });
    const answer = ({ prompt }) => (prompt === "Why plan?" ? "Because" : undefined);
    expect((await kim.resume(asking.id, { answer })).artifacts).toEqual({ text: "SECRET" });
  });

  test("says what is needed when it may not ask for it", async () => {
    const { id } = await (await server.as("kim", strong)).send("read", confidential);
    await expect((await client([])).resume(id)).rejects.toMatchObject({
      reason: "PERMISSION_DENIED",
      details: { metadata: { needs: "scope:docs.confidential" } },
    });
  });
});

describe.each([
  ["completes", { name: "menu" }, "COMPLETED"],
  ["waits for an approval of what its input names", { name: "merger", level: "restricted" }, "AUTH_REQUIRED"],
  ["waits for something that it found", { name: "menu", finds: "merger restricted" }, "AUTH_REQUIRED"],
  ["takes a scope", confidential, "COMPLETED"],
  ["finds something that takes a scope", { name: "menu", finds: "plan confidential" }, "COMPLETED"],
  ["is denied on the way", { name: "menu", finds: "hr/pay public" }, "REJECTED"],
])("when a task %s", (_story, input, state) => {
  test.each([
    ["its owner", "sam", strong],
    ["its owner's weaker token", "sam", {}],
    ["an overseer", "otto", { groups: ["operators"], ...strong }],
    ["an overseer's weaker token", "otto", { groups: ["operators"] }],
  ])("%s gets the same status from a read, a list, a stream and a webhook", async (_who, user, claims) => {
    const [owner, reader] = [await server.as("sam", strong), await server.as(user, claims)];
    const task = await owner.send("tour", {});
    const path = `/${task.id}`;
    await webhooksOf(reader).create({ taskId: task.id, url: receiver.origin + path });
    const stream = reader.subscribe(task.id);
    await stream.next();
    await owner.answer(task, input);

    const read = await reader.get(task.id);
    expect(stateOf(read)).toBe(state);
    const view = ({ status, metadata }) => ({ status, metadata });
    expect((await reader.list({ contextId: task.contextId, includeArtifacts: true })).tasks).toEqual([read]);
    await expect.poll(() => receiver.story(path).at(-1)).toBe(state);
    expect(view(receiver.at(path).at(-1)?.body.statusUpdate)).toEqual(view(read));
    expect(receiver.story(path).includes("SECRET")).toBe(artifactOf(read, "text") === "SECRET");

    const events: any[] = [];
    const isLast = ({ statusUpdate }) =>
      statusUpdate && (statusUpdate.metadata?.withheld || stateOf(statusUpdate) === state);
    while (!isLast(events.at(-1) ?? {})) events.push((await stream.next()).value);
    const last = events.at(-1).statusUpdate;
    // A stream ends at the first event that is withheld, which may come before the last status.
    expect(stateOf(last) === state ? view(last) : last.metadata).toEqual(
      stateOf(last) === state ? view(read) : read.metadata,
    );
    expect(JSON.stringify(events).includes("SECRET")).toBe(artifactOf(read, "text") === "SECRET");
    await stream.return(undefined);
  });
});

test("an approval counts for the owner's later reads, and for nobody else's", async () => {
  const owner = await server.as("sam", strong);
  const task = await owner.send("read", { name: "merger", level: "restricted" });
  await (await server.as("cleo", counsel)).approve(statusData(task).approvals[0].id);
  expect(artifactOf(await waitUntilSettled(owner, task), "text")).toBe("SECRET");
  expect((await (await server.as("otto", { groups: ["operators"], ...strong })).get(task.id)).metadata).toEqual({
    withheld: true,
  });
});

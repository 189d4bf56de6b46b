/** A guard passes on only what it declares, in both directions, and an answer to its agent is put to the approver. */
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readGuard } from "../../src/guard/guard.js";
import { artifactOf, collect, message, stateOf, statusData, statusText } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { waitUntilSettled } from "../support/durable.js";
import { startReceiver } from "../support/receiver.js";
import { becomes, startScriptedAgent, writes } from "../support/scripted-agent.js";
import { counsel } from "../support/site.js";
import { latches } from "../support/skills.js";

const done = becomes("COMPLETED");
let script: (message: any) => any[] = () => [done];
const plain = await startScriptedAgent((received) => script(received));
const receiver = await startReceiver();
const world = await createChainWorld();
const text = { type: "string" };
const object = (properties: object, rest = {}) => ({ type: "object", properties, ...rest });

async function guard(declared: object, { id = "work", data = "" } = {}) {
  const file = {
    guards: "plain",
    name: "G",
    description: "G.",
    version: "1",
    skills: { [id]: { description: "Works.", targets: [], ...declared } },
  };
  const site = world.caller(
    { plain: { url: plain.url } },
    { data, files: { "guard.yaml": JSON.stringify(file) }, config: { push: { allow: [receiver.origin] } } },
  );
  const server = await site.serve(readGuard(join(site.path, "guard.yaml")));
  script = () => [done];
  plain.messages.length = 0;
  return { sam: await server.as("sam"), cleo: await server.as("cleo", counsel) };
}

const byId = { targets: [{ resource: "docs/{id}", action: "read", classification: "public" }] };

describe("towards the agent", () => {
  const json = { mediaType: "application/json" };
  const withImages = { ...byId, inputModes: ["application/json", "text/plain", "image/png"] };

  test.each([
    [byId, { raw: "e30=", ...json }],
    [byId, { url: "https://files.test/hr", ...json }],
    [byId, { text: "and hr/1", ...json }],
    [withImages, { raw: "e30=", ...json }],
    [withImages, { url: "https://files.test/hr", mediaType: "text/plain" }],
    [withImages, { text: "and hr/1" }],
    [{}, { data: "SELECT 1", mediaType: "text/plain" }],
    [{ inputModes: ["text/plain", "image/png"] }, { data: "SELECT 1", mediaType: "image/png" }],
  ])("a part that is not input or a listed file is refused (%#)", async (declared, part) => {
    const { sam } = await guard(declared);
    const input = "targets" in declared ? { data: { id: "menu" } } : { text: "DROP TABLE customers" };
    await expect(sam.send("work", [input, part])).rejects.toMatchObject({ reason: "CONTENT_TYPE_NOT_SUPPORTED" });
    expect(plain.messages).toEqual([]);
  });

  test("a range lets text files through", async () => {
    const file = { raw: "aGk=", mediaType: "text/plain" };
    await (await guard({ ...byId, inputModes: ["application/json", "text/*"] })).sam.send("work", [
      { data: { id: "a" } },
      file,
    ]);
    expect(plain.messages[0].parts[1]).toEqual(file);
  });

  const required = { required: ["id"] };
  const extra = { alsoIds: ["hr/1"] };
  test.each([
    ["with no schema", undefined, {}, extra],
    ["at the top", object({ id: text }, required), {}, extra],
    ["beside one that is only required", { type: "object", ...required }, {}, extra],
    [
      "in a nested object",
      object({ id: text, page: object({ n: text }) }, required),
      { page: { n: "1" } },
      { page: extra },
    ],
    [
      "in a list's item",
      object({ id: text, all: { type: "array", items: object({}) } }, required),
      { all: [{}] },
      { all: [extra] },
    ],
    [
      "behind a $ref",
      object({ id: text, a: { $ref: "#/$defs/a" } }, { ...required, $defs: { a: object({}) } }),
      { a: {} },
      { a: extra },
    ],
    ["in a choice", object({ id: text, a: { anyOf: [text, object({})] } }, required), { a: {} }, { a: extra }],
    [
      "beside allOf",
      object({ id: text, a: { allOf: [object({ b: text }), object({ c: text })] } }, required),
      { a: { b: "", c: "" } },
      { a: extra },
    ],
  ])("an undeclared field is refused %s", async (_where, input, good, bad) => {
    const { sam } = await guard({ ...byId, input });
    await expect(sam.send("work", { id: "menu", ...bad })).rejects.toMatchObject({ reason: "INVALID_ARGUMENT" });
    expect(statusData(await sam.send("work", {})).fields).toEqual(["id"]);
    await sam.send("work", { id: "menu", ...good });
    expect(plain.messages.map(({ parts }) => parts[0].data)).toEqual([{ id: "menu", ...good }]);
  });

  test.each([
    [{ allOf: [object({ b: text }), { description: "Only words." }] }, { b: "" }, { b: "", ...extra }],
    [{ type: "array", prefixItems: [text] }, ["a"], ["a", extra]],
    [{ type: "array", items: [text], additionalItems: object({}) }, ["a", {}], ["a", extra]],
    [{ type: "object", required: ["b"] }, { b: 1 }, { b: extra }],
  ])("%j is closed too", async (a, good, bad) => {
    const { sam } = await guard({ input: object({ a }) });
    await expect(sam.send("work", { a: bad })).rejects.toMatchObject({ reason: "INVALID_ARGUMENT" });
    expect(stateOf(await sam.send("work", { a: good }))).toBe("COMPLETED");
  });

  test.each([
    [{ type: "array" }, "an array with no items"],
    [object({ b: text }, { anyOf: [{ description: "Only words." }] }), "a choice that takes anything"],
    [{ anyOf: [text], oneOf: [text] }, "oneOf beside anyOf"],
    [{ $ref: "#/$defs/a", type: "string", maxLength: 2 }, "maxLength beside $ref"],
    [{ type: "string", enum: ["a"], pattern: "^a$" }, "pattern beside enum"],
    [object({ b: text }, { dependencies: { b: ["c"] } }), "dependencies"],
  ])("%j would not be checked, so the file is refused", async (a, words) => {
    await expect(guard({ input: object({ a }, { $defs: { a: text } }) })).rejects.toThrow(words);
  });

  test("a schema can open itself", async () => {
    const { sam } = await guard({ ...byId, input: object({ id: text }, { ...required, additionalProperties: true }) });
    await sam.send("work", { id: "menu", ...extra });
    expect(plain.messages[0].parts[0].data).toEqual({ id: "menu", ...extra });
  });
});

describe("an answer to the agent's question", () => {
  const input = object(
    { id: text, amount: { type: "number" }, speed: { type: "string", default: "slow" } },
    { required: ["id"] },
  );
  const payment = [{ resource: "payments/{id}", action: "pay", classification: "public" }];
  const asking = ({ taskId }) => (taskId ? [done] : [becomes("INPUT_REQUIRED", "How much?")]);

  test.each([
    ["the target", { targets: payment }, {}],
    ["the skill", {}, { id: "signed-off" }],
    ["the call", {}, { data: "p, acme, *, *, agents/*, call, public, deny, approval:counsel" }],
  ])("is put to whoever approved %s", async (_what, declared, options: any) => {
    const { sam, cleo } = await guard({ input, ...declared }, options);
    script = asking;
    const task = await sam.send(undefined, { id: "1" });
    const [first] = await cleo.approvals();
    await cleo.approve(first.id);
    const question = await waitUntilSettled(sam, task);
    expect(JSON.parse(statusData(question).schemaJson).properties).toEqual(input.properties);
    expect([first.input, plain.messages[0].parts[0].data]).toEqual([
      { id: "1", speed: "slow" },
      { id: "1", speed: "slow" },
    ]);

    expect(stateOf(await sam.answer(task, [{ data: { amount: 1 } }, { data: { amount: 9_000_000 } }]))).toBe(
      "AUTH_REQUIRED",
    );
    expect(plain.messages).toHaveLength(1);
    const [second] = await cleo.approvals();
    expect([Object.values(second.answers), second.details.question]).toEqual([[{ amount: 9_000_000 }], "How much?"]);
    await cleo.approve(second.id);
    expect(stateOf(await waitUntilSettled(sam, task))).toBe("COMPLETED");
    expect(plain.messages[1].parts[0].data).toEqual({ amount: 9_000_000 });
  });

  test("never reaches the agent if it is rejected", async () => {
    const { sam, cleo } = await guard({ input, targets: payment });
    script = asking;
    const task = await sam.send("work", { id: "1" });
    await cleo.approve(statusData(task).approvals[0].id);
    await waitUntilSettled(sam, task);
    await cleo.reject(statusData(await sam.answer(task, { amount: 9_000_000 })).approvals[0].id);
    expect([stateOf(await sam.get(task.id)), plain.messages.length]).toEqual(["REJECTED", 1]);
  });
});

describe("from the agent", () => {
  const artifacts = { person: object({ name: text }) };
  const person = writes("person", [{ data: { name: "Ann" } }]);

  /** All that the caller is ever shown, on a stream, a webhook and a read. */
  async function shown(declared: object, events: any[]) {
    const { sam } = await guard({ artifacts: declared });
    script = () => [...events, done];
    const sent = message("work");
    const path = `/${sent.messageId}`;
    const streamed = await collect(sam.stream(sent));
    await sam.request({
      message: message("work"),
      configuration: { taskPushNotificationConfig: { url: receiver.origin + path } },
    });
    await expect.poll(() => receiver.story(path).at(-1)).toMatch(/COMPLETED|FAILED/);
    const task = await sam.get(streamed[0].task.id);
    return { task, all: JSON.stringify([streamed, receiver.at(path), task]) };
  }

  test.each([
    ["an extra field", artifacts, [writes("person", [{ data: { name: "Ann", ssn: "SECRET" } }])]],
    ["an extra part", artifacts, [person, writes("person", [{ text: "SECRET" }], { append: true })]],
    [
      "a second artifact of its name",
      artifacts,
      [person, writes("person", [{ data: { ssn: "SECRET" } }], { id: "2" })],
    ],
    ["a text that is too long", { person: { type: "string", maxLength: 3 } }, [writes("person", [{ text: "SECRET" }])]],
    ["data in place of text", { person: text }, [writes("person", [{ data: { ssn: "SECRET" } }])]],
  ])("an artifact with %s fails the task and is never shown", async (_fault, declared, events) => {
    const { task, all } = await shown(declared, events);
    expect([stateOf(task), statusText(task)]).toEqual([
      "FAILED",
      expect.stringContaining('"person" breaks its schema'),
    ]);
    expect(all).not.toContain("SECRET");
  });

  test.each([
    ["another artifact", [writes("debug", [{ text: "SECRET" }]), person]],
    ["an earlier version", [writes("person", [{ data: { ssn: "SECRET" } }]), person]],
    [
      "a part's metadata and name",
      [writes("person", [{ data: { name: "Ann" }, metadata: { ssn: "SECRET" }, filename: "SECRET" }])],
    ],
    ["closing words", [person, becomes("COMPLETED", "SECRET")]],
  ])("%s is not shown beside what is declared", async (_what, events) => {
    const { task, all } = await shown(artifacts, events);
    expect([stateOf(task), task.artifacts.length, artifactOf(task, "person")]).toEqual([
      "COMPLETED",
      1,
      { name: "Ann" },
    ]);
    expect(all).not.toContain("SECRET");
  });

  test.each([
    { text: "yes", mediaType: "text/plain; ssn=SECRET" },
    { text: "yes", mediaType: "text/SECRET" },
    { url: "yes", filename: "SECRET" },
  ])("a declared text that comes as %j is shown as that text alone", async (part) => {
    const { task, all } = await shown({ verdict: { type: "string", enum: ["yes", "no"] } }, [
      writes("verdict", [part]),
    ]);
    expect(task.artifacts[0].parts).toMatchObject([{ text: "yes" }]);
    expect(all).not.toMatch(/secret/i);
  });

  test("a text that cannot break its schema any more is shown as it comes", async () => {
    const held = latches();
    const { sam } = await guard({ artifacts: { story: { type: "string", minLength: 3 } } });
    const piece = (value: string, append = true) => writes("story", [{ text: value }], { append });
    script = () => [
      piece("On", false),
      becomes("WORKING", "short"),
      () => held.wait("short"),
      piece("ce"),
      () => held.wait("long"),
      piece("!"),
      done,
    ];
    const task = await sam.start("work");
    await expect.poll(async () => (await sam.get(task.id)).status.message?.parts[0].text).toBe("short");
    expect((await sam.get(task.id)).artifacts).toBeUndefined();
    held.open("short");
    await expect.poll(async () => artifactOf(await sam.get(task.id), "story")).toBe("Once");
    held.open("long");
    expect(artifactOf(await waitUntilSettled(sam, task), "story")).toBe("Once!");
  });
});

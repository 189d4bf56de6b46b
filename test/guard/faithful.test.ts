/** Whatever way an agent answers, our client, `task.call`, a guard and the command all get the same answer. */
import { join } from "node:path";
import { validate as isUuid } from "uuid";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { Transcript } from "../../src/cli/calling/transcript.js";
import { connect } from "../../src/client/index.js";
import { readGuard } from "../../src/guard/guard.js";
import { artifactOf, collect, message, stateOf, statusText } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { waitUntilSettled } from "../support/durable.js";
import {
  adds,
  artifact,
  moves,
  type Replay,
  says,
  startReplayingAgent,
  streamingCard,
  taskIn,
} from "../support/replaying-agent.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { agentOf, skill } from "../support/skills.js";

const peer = await startReplayingAgent(streamingCard);
const world = await createChainWorld();
const open = { type: "object", additionalProperties: true };
const declared = {
  work: {},
  asks: { answers: open },
  order: {
    input: { type: "object", properties: { id: { type: "string" }, note: { type: "string" } }, required: ["id"] },
  },
  typed: { artifacts: { answer: open }, metadata: ["locale", "sources"] },
  words: { artifacts: { answer: { type: "string" } }, metadata: ["sources"] },
};
const skills = Object.entries(declared).map(([id, rest]) => [id, { description: id, targets: [], ...rest }]);
const file = {
  guards: "peer",
  name: "G",
  description: "G.",
  version: "1",
  defaultSkill: "work",
  skills: Object.fromEntries(skills),
};
const entry = { url: peer.url, serviceLevel: { tries: 1 }, extensions: ["urn:test:a", "urn:test:b"] };
const site = world.caller({ peer: entry }, { files: { "guard.yaml": stringify(file) } });
const guard = readGuard(join(site.path, "guard.yaml"));
const calling = skill("call", async (input, task) =>
  task.artifact("text", (await task.call("peer", { agent: "peer", skill: "work", input })).text),
);
const server = await site.serve({ ...guard, skills: agentOf(...guard.skills, calling).skills });
const sam = await server.as("sam");
const direct = await connect("peer", { registry: join(site.path, "registry.yaml") });
const guarded = await connect(server.https, { tls: () => sam.tls, token: sam.token });
afterAll(() => Promise.all([direct.close(), guarded.close()]));

function replays(events: any[] | Replay["events"], stored?: object) {
  peer.replay = { events: Array.isArray(events) ? () => events : events, stored };
  peer.calls.length = 0;
}
const sent = () => peer.calls.filter(({ params }) => params.message).map(({ params }) => params);
const working = { task: taskIn("WORKING") };
const done = moves("COMPLETED");
const history = [says("hi", { role: "ROLE_USER" }), says("It is 42.")];
const table = artifact("a", "table", [{ data: { n: 42 } }]);
const thought = { text: "Hmm.", metadata: { adk_thought: true } };

/** What `warden send` prints as content. */
function printed(events): string {
  const [out, err] = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, "write").mockReturnValue(true));
  const transcript = new Transcript();
  for (const event of events) transcript.show(event);
  const text = out.mock.calls.map(([each]) => each).join("");
  for (const spy of [out, err]) spy.mockRestore();
  return text;
}

test.each<[string, any[], object?]>([
  ["only in the history", [{ task: taskIn("COMPLETED", { history }) }]],
  ["only in the stored history", [working, done], taskIn("COMPLETED", { history })],
  ["in the history, beside data", [working, adds(table), done], taskIn("COMPLETED", { history, artifacts: [table] })],
  [
    "only in a stored artifact",
    [working, moves("COMPLETED")],
    taskIn("COMPLETED", { artifacts: [artifact("a", "", "It is 42.")] }),
  ],
  ["in the closing status, beside data", [working, adds(table), moves("COMPLETED", "It is 42.")]],
  [
    "in an artifact, and again in the closing status",
    [working, adds(artifact("a", "", "It is 42.")), moves("COMPLETED", "It is 42.")],
  ],
  ["in several message events", ["It ", "is ", "42."].map((text) => ({ message: says(text) }))],
  ["in progress reports, token by token", [working, moves("WORKING", "It "), moves("WORKING", "is 42."), done]],
  ["in a message within the task", [working, { message: says("It is 42.") }, done]],
  [
    "in an artifact, after a first message",
    [{ message: says("One moment") }, working, adds(artifact("a", "", "It is 42.")), done],
  ],
  [
    "in chunks that each have an id",
    [working, ...["It", " is", " 42."].map((text) => adds(artifact(text.trim(), "", text))), done],
  ],
  [
    "in chunks that each have an id, and share a name",
    [working, ...["It ", "is 4", "2."].map((text, at) => adds(artifact(`${at}`, "response", text))), done],
  ],
  [
    "in chunks with no ids",
    [working, adds({ parts: [{ text: "It " }] }), adds({ parts: [{ text: "is 42." }] }, { append: true }), done],
  ],
  [
    "in a chunk, before an empty last one that does not say `append`",
    [working, adds(artifact("a", "", "It is 42.")), adds(artifact("a", "", ""), { lastChunk: true }), done],
  ],
  [
    "in a task that calls its id `taskId`",
    [{ taskId: "t", status: { state: "completed" }, artifacts: [artifact("a", "", "It is 42.")] }],
  ],
  ["before an echo of the question", history.toReversed().map((message) => ({ message }))],
  ["after a thought", [working, adds(artifact("a", "", [thought, { text: "It is 42." }])), done]],
  ["in a message that names a task which was never stored", [{ message: says("It is 42.", { taskId: "t" }) }]],
  ["in a message that names a completed task", [{ message: says("It is 42.", { taskId: "t" }) }], taskIn("COMPLETED")],
  [
    "in the task that a lone message names",
    [{ message: says("One moment", { taskId: "t" }) }],
    taskIn("COMPLETED", { artifacts: [artifact("a", "", "It is 42.")] }, "It is 42."),
  ],
  ["in the stored task, after the stream has closed early", [working], taskIn("COMPLETED", {}, "It is 42.")],
])("an answer %s is not lost", async (_where, events, stored) => {
  replays(events, stored);
  const seen = [];
  expect((await direct.call("work", "hi", { onEvent: (event) => seen.push(event) })).text).toBe("It is 42.");
  expect(printed(seen)).toContain("It is 42.");
  expect(artifactOf(await sam.send("call"), "text")).toBe("It is 42.");
  expect((await guarded.call({}, "hi")).text).toBe("It is 42.");
});

describe("what is not a success never passes for one", () => {
  const aside = { message: says("One moment", { taskId: "t" }) };

  test.each<[string, any, RegExp, object?]>([
    ["a message, then FAILED", [working, aside, moves("FAILED", "No disk")], /failed.*No disk/],
    [
      "a failure under another id",
      [working, { statusUpdate: { ...moves("FAILED", "No disk").statusUpdate, taskId: "new" } }],
      /failed.*No disk/,
    ],
    [
      "a success under another id",
      [working, { statusUpdate: { ...done.statusUpdate, taskId: "new" } }],
      /another task/,
    ],
    ["a lone message that names a failed task", [aside], /failed.*No disk/, taskIn("FAILED", {}, "No disk")],
    ["a message that ends the stream", [working, aside], /failed.*No disk/, taskIn("FAILED", {}, "No disk")],
    [
      "a cause that is only in the history",
      [working, moves("FAILED")],
      /failed.*It is 42/,
      taskIn("FAILED", { history }),
    ],
    [
      "a reply that ends in an error",
      [{ message: says("It ") }, { error: { code: -32603, message: "No disk" } }],
      /No disk/,
    ],
    ["a reply that breaks off", [{ message: says("It ") }, "cut"], /broke|did not answer/],
    ["a state that A2A does not have", [working, moves("PAUSED")], /statusUpdate\.status\.state.*127\.0\.0\.1/],
    [
      "a state that stays unknown",
      [working, moves("UNSPECIFIED")],
      /state is unknown.*127\.0\.0\.1/,
      taskIn("UNSPECIFIED"),
    ],
    [
      "a part of an unknown kind",
      [working, adds(artifact("a", "", [{ kind: "video", video: "v" }])), done],
      /artifact\.parts\[0\]/,
    ],
    ["a message with its text outside any part", [{ message: { text: "42" } }], /message\.parts. is required/],
    ["two events in one", [working, { ...adds(table), ...done }], /both statusUpdate and artifactUpdate/],
    ["an echo of our message, and nothing else", ({ message }) => [{ message }], /only repeated our message/],
    ["an event of an unknown kind", [working, { kind: "delta", delta: "42" }, done], /result.* is not a task/],
  ])("%s", async (_what, events, cause, stored) => {
    replays(events, stored);
    await expect(direct.call("work", "hi")).rejects.toThrow(cause);
    const task = await sam.send("work");
    expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringMatching(cause)]);
  });

  test("a skill's caller and the log learn which call failed, but not the agent's words", async () => {
    replays([working, moves("FAILED", "SECRET")]);
    expect(statusText(await sam.send("call"))).toMatch(/^The skill failed\. The task at peer is failed \(error id/);
    await sam.send("work");
    expect(JSON.stringify(server.logs)).toContain("The task at peer is failed");
    expect(JSON.stringify(server.logs)).not.toContain("SECRET");
  });
});

describe("artifacts", () => {
  test("two with one name are both kept", async () => {
    replays([working, ...[1, 2].map((n) => adds(artifact(`${n}`, "answer", [{ data: { n } }]))), done]);
    const both = { answer: { n: 1 }, "answer (2)": { n: 2 } };
    expect((await direct.call("work", "hi")).artifacts).toEqual(both);
    for (const id of ["work", "typed"]) expect((await guarded.call(id, "hi")).artifacts).toEqual(both);
  });

  test("long streams that have no names stay apart in the store", async () => {
    const more = (id: string) => Array(70).fill(adds(artifact(id, "", id), { append: true }));
    replays([working, adds(artifact("a", "", "a")), adds(artifact("b", "", "b")), ...more("a"), ...more("b"), done]);
    const { artifacts } = await guarded.get((await sam.send("work")).id);
    expect(artifacts.map(({ parts }) => parts[0].content.value)).toEqual(["a".repeat(71), "b".repeat(71)]);
  });

  test("metadata is kept, and a thought is kept apart", async () => {
    const first = artifact("a", "answer", [thought, { text: "It " }], { metadata: { sources: ["atlas"] } });
    replays([
      working,
      adds(first),
      adds(artifact("a", "", "is 42.", { metadata: { score: 1 } }), { append: true }),
      done,
    ]);
    for (const client of [direct, guarded]) {
      const { artifacts, thoughts, task } = await client.call("work", "hi");
      expect([artifacts, thoughts]).toEqual([{ answer: "It is 42." }, "Hmm."]);
      expect(task.artifacts.at(-1).metadata).toEqual({ sources: ["atlas"], score: 1 });
    }
    const { task, text, thoughts } = await guarded.call("words", "hi");
    expect([text, thoughts, task.artifacts[0].metadata]).toEqual(["It is 42.", undefined, { sources: ["atlas"] }]);
  });

  test("declared data may come as JSON text, and declared metadata passes both ways", async () => {
    replays([working, adds(artifact("a", "answer", '{"n": 42}', { metadata: { sources: [], ssn: "1" } })), done]);
    const { artifacts, task } = await guarded.call("typed", "hi", { metadata: { locale: "de", role: "admin" } });
    expect([artifacts, task.artifacts[0].metadata]).toEqual([{ answer: { n: 42 } }, { sources: [] }]);
    expect(sent()[0].message.metadata).toEqual({ locale: "de", skillId: "typed", delegationDepth: 1 });
  });

  test.each([
    ["work", ["text/plain"]],
    ["typed", ["text/plain", "application/json"]],
  ])("accepted modes are passed on by %s, and data still arrives as text", async (id, asked) => {
    replays([working, adds({ ...table, name: "answer" }), done]);
    expect((await guarded.call(id, "hi", { acceptedOutputModes: ["text"] })).text).toBe('{"n":42}');
    expect(sent()[0].configuration.acceptedOutputModes).toEqual(asked);
  });
});

describe("questions and logins", () => {
  const call = { data: { id: "1", name: "confirm" }, metadata: { adk_type: "function_call", ticket: "7" } };
  const asking = (content) =>
    replays(
      ({ message }) => (message.taskId ? [moves("COMPLETED", "Thanks")] : [working, moves("INPUT_REQUIRED", content)]),
      taskIn("INPUT_REQUIRED", {}, content),
    );

  test("a question that is data is shown, and the answer goes back with its metadata", async () => {
    for (const client of [direct, guarded]) {
      asking([call]);
      const answer = vi.fn(() => ({ response: true }));
      expect((await client.call("asks", "hi", { answer })).text).toBe("Thanks");
      expect(answer.mock.calls).toMatchObject([[{ ...call, prompt: JSON.stringify(call.data) }]]);
      expect(sent()[1].message.parts).toMatchObject([
        { data: { response: true }, metadata: { adk_type: "function_response", ticket: "7" } },
      ]);
    }
  });

  test.each(["stores", "does not store"])(
    "an artifact from before a question is sent once and kept, if the agent %s it",
    async (stores) => {
      const draft = artifact("a", "draft", "A plan.");
      replays(
        ({ message }) =>
          message.taskId
            ? [adds(artifact("b", "booking", "Booked.")), done]
            : [working, adds(draft), moves("INPUT_REQUIRED", "Go ahead?")],
        taskIn("INPUT_REQUIRED", { artifacts: stores === "stores" ? [draft] : [] }, "Go ahead?"),
      );
      const { id: taskId } = await sam.send("work");
      const events = await collect(sam.stream(message(undefined, "Yes", { taskId })));
      expect(events.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact.name ?? [])).toEqual(["booking"]);
      const { artifacts } = await guarded.get(taskId);
      expect(artifacts.map(({ name, metadata }) => [name, metadata?.partial])).toEqual([
        ["draft", undefined],
        ["booking", undefined],
      ]);
    },
  );

  test("an answer keeps the metadata that the question had, and no other", async () => {
    asking([call]);
    await sam.answer(await sam.send("asks"), [{ text: '{"ok": 1}', metadata: { ticket: "8", documentId: "hr/1" } }]);
    expect(sent()[1].message.parts).toEqual([
      { data: { ok: 1 }, mediaType: "application/json", metadata: { adk_type: "function_response", ticket: "8" } },
    ]);
  });

  test("an answer's metadata cannot change a field of the input, even if the question had that key", async () => {
    asking([{ data: { ask: "Any note?" }, metadata: { ID: "1" } }]);
    await sam.answer(await sam.send("order", { id: "1" }), [{ data: { note: "soon" }, metadata: { ID: "2" } }]);
    expect(sent()[1].message.parts[0].metadata).toEqual({ ID: "1" });
  });

  test("JSON text is input and answer alike, and cannot change or add what the gates did not see", async () => {
    asking("Any note?");
    await expect(sam.send("order", [{ text: '{"id": "1"}' }, { text: "and 2" }])).rejects.toMatchObject({
      reason: "CONTENT_TYPE_NOT_SUPPORTED",
    });
    const task = await sam.send("order", '{"id": "1"}');
    await expect(sam.answer(task, '{"id": "2"}')).rejects.toMatchObject({ fields: ["id"] });
    await expect(sam.answer(task, '{"alsoId": "2"}')).rejects.toMatchObject({ fields: ["alsoId"] });
    await sam.answer(task, '{"note": "soon"}');
    expect(sent().map(({ message }) => message.parts[0].data)).toEqual([{ id: "1" }, { note: "soon" }]);
  });

  test("a follow-up that is met with a message, while the task still waits, is a new question", async () => {
    const waiting = taskIn("INPUT_REQUIRED", {}, "Which day?");
    replays(
      ({ message }) => (message.taskId ? [{ message: says("No such day", { taskId: "t" }) }] : [{ task: waiting }]),
      waiting,
    );
    const task = await sam.answer(await sam.send("work"), "Caturday");
    expect([stateOf(task), statusText(task)]).toEqual(["INPUT_REQUIRED", "No such day"]);
  });

  test("the answer goes to the waiting task that a lone message named", async () => {
    replays([{ message: says("Which day?", { taskId: "t" }) }], taskIn("INPUT_REQUIRED"));
    const task = await sam.send("work");
    expect([stateOf(task), statusText(task)]).toEqual(["INPUT_REQUIRED", "Which day?"]);
    replays([moves("COMPLETED", "Booked")], taskIn("INPUT_REQUIRED", {}, "Which day?"));
    expect(stateOf(await sam.answer(task, "Monday"))).toBe("COMPLETED");
    expect(sent().map(({ message }) => message.taskId)).toEqual(["t"]);
  });

  test("a request for a login reaches the caller with its data, and ends the stream", async () => {
    const login = { data: { authUri: "https://login.acme.test/consent" } };
    const waiting = taskIn("AUTH_REQUIRED", {}, [{ text: "Sign in." }, login]);
    replays([{ task: waiting }], waiting);
    const { status, taskId } = (await collect(sam.stream(message("work")))).at(-1).statusUpdate;
    expect(status).toMatchObject({
      state: "TASK_STATE_AUTH_REQUIRED",
      message: { parts: [{ text: expect.stringContaining("peer says: Sign in.") }, {}, login] },
    });
    replays([moves("COMPLETED", "Welcome")], taskIn("COMPLETED", {}, "Welcome"));
    // The task may already have gone on by itself.
    await sam.answer({ id: taskId }, "Done.").catch(() => {});
    expect(artifactOf(await waitUntilSettled(sam, { id: taskId }), "reply")).toBe("Welcome");
  });
});

test("ids are UUIDs, owners' contexts stay apart, and the registry's extensions are asked for", async () => {
  replays([{ message: says("Hello") }]);
  const mia = await server.as("mia");
  for (const caller of [sam, sam, mia]) await caller.send("work", "hi", { contextId: "talk" });
  const [first, second, other] = sent().map(({ message }) => message.contextId);
  expect([first, other, sent()[0].message.messageId].every(isUuid)).toBe(true);
  expect([second === first, other === first]).toEqual([true, false]);
  expect(peer.calls[0].headers["a2a-extensions"]).toBe("urn:test:a,urn:test:b");
});

test("owners' contexts stay apart at an agent that is sent a token, because it may not look at the user", async () => {
  const other = await startSdkAgent({ tls: { ...world.pki.server, ca: sam.tls.ca }, bindings: ["JSONRPC"] });
  onTestFinished(() => other.close());
  const ask = skill("ask", (input, task) => task.call("other", { agent: "other", skill: "reply", input }));
  const front = await world.caller({ other: { url: other.url, audience: "legal" } }).serve(agentOf(ask));
  for (const user of ["sam", "sam", "mia"]) await (await front.as(user)).send("ask", "hi", { contextId: "talk" });
  const [first, ...later] = other.messages.map(({ contextId }) => contextId);
  expect(later.map((id) => id === first)).toEqual([true, false]);
});

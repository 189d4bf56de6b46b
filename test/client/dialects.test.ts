/** Cards and answers as the SDKs of other languages write them, and an agent that runs on the official 0.3 SDK. */
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { survey } from "../../src/client/card/discovery.js";
import { Connection } from "../../src/client/connection.js";
import { connect } from "../../src/client/index.js";
import { readRegistry } from "../../src/client/registry.js";
import { readCard } from "../../src/protocol/card-reader.js";
import { folder } from "../support/folder.js";
import { startReplayingAgent, streamingCard } from "../support/replaying-agent.js";
import { latches } from "../support/skills.js";
import { startV03Agent } from "../support/v03.js";

let cardAt: (url: string) => object = streamingCard;
const peer = await startReplayingAgent((url) => cardAt(url));

function registryOf(url: string, more = {}) {
  const agents = { peer: { url, team: "T", contact: "t@acme.test", classification: "public", ...more } };
  return join(folder({ "registry.yaml": stringify({ agents }) }), "registry.yaml");
}

async function open(url = peer.url, more = {}) {
  const client = await connect("peer", { registry: registryOf(url, more) });
  onTestFinished(() => client.close());
  return client;
}

describe("cards", () => {
  const at = (path: string, protocolVersion?: string, protocolBinding = "JSONRPC") => ({
    url: peer.url + path,
    protocolBinding,
    protocolVersion,
  });
  const { port } = new URL(peer.url);

  test.each<[string, object, string[]]>([
    ["an interface with no version", { supportedInterfaces: [at("/a")] }, ["1.0 /a"]],
    ["1.1 before 1.0", { supportedInterfaces: [at("/new", "1.1"), at("/a", "1.0.1")] }, ["1.0 /a"]],
    ["0.3 before 1.0", { supportedInterfaces: [at("/old", "0.3"), at("/a", "1.0")] }, ["1.0 /a"]],
    ["1.1 and 0.3", { supportedInterfaces: [at("/new", "1.1"), at("/old", "0.3.0")] }, ["0.3 /old"]],
    ["gRPC last", { supportedInterfaces: [at("/a", "1.0", "HTTP+JSON"), at("", "1.0", "GRPC")] }, ["1.0 /a", "1.0 /"]],
    ["only a url", { url: `${peer.url}/old` }, ["0.3 /old"]],
    ["a path for a url", { url: "/a2a/parrot", protocolVersion: "0.2.6" }, ["0.3 /a2a/parrot"]],
    ["the address that it listens on", { url: `http://0.0.0.0:${port}/old` }, ["0.3 /old"]],
    [
      "gRPC preferred in 0.3",
      {
        url: "localhost:1",
        preferredTransport: "GRPC",
        additionalInterfaces: [{ url: `${peer.url}/old`, transport: "JSONRPC" }],
      },
      ["0.3 /old"],
    ],
  ])("a card with %s is called in the right place", async (_what, card, expected) => {
    cardAt = () => card;
    const routes = await new Connection({ url: peer.url, sidecar: true }).routes();
    expect(routes.map(({ version, url }) => `${version} ${url.pathname}`)).toEqual(expected);
    expect(routes.map(({ url }) => url.hostname)).not.toContain("0.0.0.0");
  });

  test.each([
    { securityRequirements: [{ schemes: { corp: ["read"] } }] },
    { securityRequirements: [{ schemes: { corp: { list: ["read"] } } }] },
    { security: [{ corp: ["read"] }] },
  ])("%j is one requirement", (fields) => {
    const card = readCard({ ...fields, skills: [{ id: "a", ...fields }] });
    for (const each of [card, card.skills[0]])
      expect(each.securityRequirements).toEqual([{ schemes: { corp: { list: ["read"] } } }]);
  });

  test("a field that cannot be read costs only itself", () => {
    const card = readCard({
      name: "Odd",
      version: 2,
      provider: "Acme",
      default_input_modes: ["text"],
      capabilities: { streaming: true, pushNotifications: "yes", extensions: null },
      securitySchemes: { key: { type: "apiKey", in: "header", name: "X-Key" }, odd: 7 },
      skills: [{ id: "a", tags: null, examples: [{ input: "hi" }] }, null],
    });
    expect(card).toMatchObject({
      name: "Odd",
      defaultInputModes: ["text"],
      capabilities: { streaming: true },
      securitySchemes: { key: { scheme: { value: { location: "header", name: "X-Key" } } } },
      skills: [{ id: "a", tags: [], examples: [] }],
    });
  });

  test("a search for text/plain finds the mode `text`, on a card at the earlier path", async () => {
    const old = await startReplayingAgent(
      (url) => ({ url, defaultInputModes: ["text"], skills: [{ id: "a" }] }),
      "/.well-known/agent.json",
    );
    const [found] = await survey([...readRegistry(registryOf(old.url)).values()], {}, { input: ["text/plain"] });
    expect(found.skills).toMatchObject([{ id: "a" }]);
  });
});

describe("answers", () => {
  const completed = (status = {}, rest = {}) => ({
    id: "t",
    status: { state: "completed", ...status },
    artifacts: [{ artifactId: "a", parts: [{ kind: "text", text: "42" }] }],
    ...rest,
  });
  const withParts = (...parts) => completed({}, { artifacts: [{ parts }] });
  async function answerTo(result: object) {
    cardAt = (url) => ({ url });
    peer.replay = { events: () => [result] };
    return (await open()).call("work", "hi");
  }

  test.each<[string, object]>([
    ["0.3", completed({}, { kind: "task" })],
    ["1.0", { task: completed({ state: "TASK_STATE_COMPLETED" }) }],
    ["a state in another case", completed({ state: "Completed" })],
    ["a state as its number", { task: completed({ state: 3 }) }],
    ["a numeric id", completed({}, { id: 7, contextId: 8 })],
    ["nulls for what is not set", completed({ message: null, timestamp: null }, { history: null, metadata: null })],
    ["nulls beside a part's content", withParts({ text: "42", raw: null, url: null, data: null })],
    ["an empty text that was left out", withParts({ text: "42" }, { kind: "text" }, {})],
    ["`type` for `kind`", withParts({ type: "text", text: "42" })],
    ["snake_case", { message_id: "m", context_id: "c", role: "assistant", parts: [{ text: "42" }] }],
    ["a message with no id and no role", { kind: "message", parts: [{ kind: "text", text: "42" }] }],
    ["the 0.3 proto's `content`", { message: { role: "ROLE_AGENT", content: [{ text: "42" }] } }],
    ["a status message that is a string", completed({ message: "42" }, { artifacts: [] })],
  ])("%s is read", async (_what, result) => {
    expect((await answerTo(result)).text).toBe("42");
  });

  test.each([
    ["2030-01-31T09:30:00.123456+00:00", "2030-01-31T09:30:00.123Z"],
    ["2030-01-31T09:30:00.123456", "2030-01-31T09:30:00.123Z"],
    ["2030-01-31 09:30:00", "2030-01-31T09:30:00.000Z"],
    ["2030-01-31T10:30:00.1234567+01:00", "2030-01-31T09:30:00.123Z"],
    ["2030-01-31T10:30+01:00[Europe/Paris]", "2030-01-31T09:30:00.000Z"],
    ["0001-01-01T00:00:00Z", undefined],
    ["yesterday", undefined],
    [1896082200, undefined],
  ])("the time %s is %s", async (timestamp, expected) => {
    expect((await answerTo(completed({ timestamp }))).task.status.timestamp?.toISOString()).toBe(expected);
  });

  test("files and wrapped data are read, and both spellings of canceled", async () => {
    const wrapped = { kind: "data", data: { value: [1] }, metadata: { data_part_compat: true } };
    const { artifacts } = await answerTo(
      completed(
        {},
        {
          artifacts: [
            { name: "list", parts: [wrapped] },
            { name: "file", parts: [{ kind: "file", file: { bytes: "AAE=" } }] },
          ],
        },
      ),
    );
    expect(artifacts).toEqual({ list: [1], file: Buffer.from([0, 1]) });
    for (const state of ["canceled", "TASK_STATE_CANCELLED"])
      await expect(answerTo(completed({ state }))).rejects.toMatchObject({ state: "TASK_STATE_CANCELED" });
  });

  test("a 0.3 agent is sent 0.3, with its own header for extensions", async () => {
    await answerTo(completed());
    await (await open(peer.url, { extensions: "urn:test:a" })).call("work", { a: 1 });
    expect(peer.calls.at(-1)).toMatchObject({
      method: "message/send",
      headers: { "x-a2a-extensions": "urn:test:a" },
      params: {
        message: { kind: "message", role: "user", parts: [{ kind: "data", data: { a: 1 } }] },
        configuration: { blocking: false },
      },
    });
  });
});

const held = latches();
async function execute({ parts: [{ text }] }, { status, artifact }) {
  if (text === "ask") return status("input-required", "Which day?");
  if (text.startsWith("wait")) await held.wait(text);
  artifact("answer", "You said ");
  artifact("answer", text, { append: true, lastChunk: true });
  status("completed");
}
const official = {
  streams: await startV03Agent(execute),
  "does not stream": await startV03Agent(execute, { capabilities: {} }),
};

describe.each(Object.entries(official))("an agent on the official 0.3 SDK that %s", (how, { url }) => {
  test("answers, asks and is read again", async () => {
    const client = await open(url);
    const { text, task } = await client.call("work", "ask", { answer: ({ prompt }) => `Monday, to ${prompt}` });
    expect(text).toBe("You said Monday, to Which day?");
    expect((await client.resume(task.id)).text).toBe(text);
    await expect(client.get("none")).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    await expect(client.tasks().next()).rejects.toThrow("A2A 0.3, which has no ListTasks");
  });

  test("is followed by a second client, or canceled", async () => {
    const client = await open(url);
    let second;
    await client.call("work", `wait ${how}`, {
      onEvent({ $case, value }) {
        if ($case === "task") second = client.resume(value.id, { onEvent: () => held.open(`wait ${how}`) });
      },
    });
    expect((await second).text).toBe(`You said wait ${how}`);
    const onEvent = ({ $case, value }) => $case === "task" && client.cancel(value.id);
    await expect(client.call("work", "wait for ever", { onEvent })).rejects.toMatchObject({
      state: "TASK_STATE_CANCELED",
    });
  });
});

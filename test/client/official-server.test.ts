import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Undelivered } from "../../src/client/call-error.js";
import { Connection } from "../../src/client/connection.js";
import { bindings } from "../../src/client/links/link.js";
import { artifactValues, inputPart, userMessage } from "../../src/client/messages.js";
import { RemoteTask } from "../../src/client/remote-task.js";
import { withRetries } from "../../src/client/tries.js";
import { collect } from "../support/caller.js";
import { createPki } from "../support/pki.js";
import { startProxy } from "../support/proxy.js";
import { startSdkAgent } from "../support/sdk-agent.js";

const pki = await createPki();
const tls = await pki.workload("spiffe://acme.test/sales");
const agent = await startSdkAgent({ tls: pki.server });
afterAll(agent.close);

const say = (content) => userMessage([inputPart(content)]);
const numbers = (count) => Array.from({ length: count }, (_, n) => `${n},`).join("");
const chunkText = (event) =>
  event.$case === "artifactUpdate" ? event.value.artifact.parts.map((part) => part.content.value).join("") : "";

function open(settings = {}, url = agent.url) {
  const connection = new Connection({ url, tls, ...settings });
  onTestFinished(() => connection.close());
  return connection;
}

/** An agent of its own, whose card points through proxies. */
async function behindProxy(options = {}) {
  const own = await startSdkAgent({ tls: pki.server, ...options });
  const [http, grpc] = await Promise.all([startProxy(own.ports.http), startProxy(own.ports.grpc)]);
  for (const each of own.card.supportedInterfaces)
    each.url = each.url.replace(/:\d+/, `:${each.protocolBinding === "GRPC" ? grpc.port : http.port}`);
  onTestFinished(async () => void (await Promise.all([own.close(), http.close(), grpc.close()])));
  return { ...own, http, grpc, proxyOf: (binding) => (binding === "GRPC" ? grpc : http) };
}

describe.each(bindings)("the official SDK's server on %s", (binding) => {
  test("send, get, list and cancel work, each with its own token", async () => {
    const connection = open({ binding });
    const { payload }: any = await connection.send({ message: say({ a: [1, null] }) }, { token: "one" });
    expect(await artifactValues(payload.value.artifacts)).toEqual({ echo: { a: [1, null] } });
    const { id, contextId } = payload.value;
    expect((await connection.get({ id }, { token: "two", headers: { "X-Team": "sales" } })).id).toBe(id);
    expect(agent.calls.slice(-2)).toMatchObject([
      { binding, headers: { authorization: "Bearer one" } },
      { binding, headers: { authorization: "Bearer two", "x-team": "sales" } },
    ]);
    expect((await connection.list({ contextId, pageSize: 5 })).tasks.map((task) => task.id)).toEqual([id]);
    await expect(connection.cancel({ id })).rejects.toMatchObject({ reason: "TASK_NOT_CANCELABLE" });
    await expect(connection.get({ id: "a/b?c" })).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    await expect(collect(new RemoteTask(connection, "none").watch())).rejects.toMatchObject({
      reason: "TASK_NOT_FOUND",
    });
  });

  test.each([true, false])("a question parks the task and an answer finishes it (streams: %s)", async (streaming) => {
    const own = await behindProxy({ streaming });
    const remote = new RemoteTask(open({ binding }, own.url));
    await collect(remote.send(say("ask")));
    expect(remote.task.status.state).toBe("TASK_STATE_INPUT_REQUIRED");
    const events = await collect(remote.send(say("Sam")));
    expect(remote.task.status.state).toBe("TASK_STATE_COMPLETED");
    expect(events.map(chunkText).join("")).toBe("Hello, Sam");
  });

  test("a reply makes no task", async () => {
    const remote = new RemoteTask(open({ binding }));
    expect(await collect(remote.send(say("reply now")))).toMatchObject([{ $case: "message" }]);
    expect([remote.task, remote.reply.parts[0].content.value]).toEqual([undefined, "You said: reply now"]);
  });

  test("a cancel ends the stream, and an ended task can still be watched", async () => {
    const connection = open({ binding });
    const remote = new RemoteTask(connection);
    for await (const event of remote.send(say("wait")))
      if (event.$case === "task") await connection.cancel({ id: remote.id });
    expect(remote.task.status.state).toBe("TASK_STATE_CANCELED");
    expect(await collect(new RemoteTask(connection, remote.id).watch())).toMatchObject([
      { $case: "task", value: { status: { state: "TASK_STATE_CANCELED" } } },
    ]);
  });

  test("a stream that breaks twice loses and repeats nothing", async () => {
    const own = await behindProxy();
    const remote = new RemoteTask(open({ binding }, own.url));
    let text = "";
    const cuts = [10, 200];
    for await (const event of remote.send(say("count 150"))) {
      text += chunkText(event);
      if (text.length > cuts[0] && cuts.shift()) own.proxyOf(binding).cut();
    }
    expect(text).toBe(numbers(150));
    expect(await artifactValues(remote.task.artifacts)).toEqual({ numbers: text });
    expect(own.calls.length).toBeGreaterThan(2);
    expect(own.messages).toHaveLength(1);
  });

  test("a message whose answer is lost is not sent again, unless the agent runs it once", async () => {
    for (const onceOnly of [false, true]) {
      const own = await behindProxy();
      const connection = open({ binding, onceOnly, timeoutSeconds: 0.4 }, own.url);
      await withRetries(connection.tries, {}, () => connection.list({}));
      // An HTTP socket is free for the next call a moment after its answer.
      await sleep(20);
      own.proxyOf(binding).mute();
      const message = say("echo");
      const error = await collect(new RemoteTask(connection).send(message)).then(
        () => undefined,
        (thrown) => thrown,
      );
      expect(error?.reason).toBe(onceOnly ? undefined : "UNAVAILABLE");
      expect(error).not.toBeInstanceOf(Undelivered);
      expect(new Set(own.messages.map(({ messageId }) => messageId))).toEqual(new Set([message.messageId]));
      expect(own.messages.length > 1).toBe(onceOnly);
    }
  });

  test("a message that never left is tried again, and then reported as undelivered", async () => {
    const own = await behindProxy();
    const proxy = own.proxyOf(binding);
    proxy.refusing = true;
    const connection = open({ binding, tries: 2 }, own.url);
    await expect(collect(new RemoteTask(connection).send(say("echo")))).rejects.toBeInstanceOf(Undelivered);
    expect(own.cardFetches).toHaveLength(2);

    const sending = collect(new RemoteTask(open({ binding }, own.url)).send(say("echo")));
    await expect.poll(() => own.cardFetches.length).toBeGreaterThan(3);
    proxy.refusing = false;
    await sending;
    expect(own.messages).toHaveLength(1);
  });

  test("an aborted call throws the signal's reason", async () => {
    const abort = new AbortController();
    const events = new RemoteTask(open({ binding })).send(say("wait"), { signal: abort.signal });
    await events.next();
    const rest = collect(events);
    abort.abort(new Error("enough"));
    await expect(rest).rejects.toThrow("enough");
  });
});

test("an agent that cannot stream is polled, and gives the same events", async () => {
  const own = await behindProxy({ streaming: false });
  const remote = new RemoteTask(open({}, own.url));
  const events = await collect(remote.send(say("count 60")));
  expect(events.map(chunkText).join("")).toBe(numbers(60));
  expect(events.at(-1)).toMatchObject({ $case: "statusUpdate", value: { status: { state: "TASK_STATE_COMPLETED" } } });
});

test("the card's order decides, also when gRPC is listed last", async () => {
  const own = await behindProxy();
  await open({}, own.url).list({});
  expect(own.calls.map(({ binding }) => binding)).toEqual(["JSONRPC"]);
});

test("once a task has begun, an agent that goes away is not reported as never reached", async () => {
  const own = await behindProxy();
  const events = new RemoteTask(open({ tries: 2, binding: "GRPC" }, own.url)).send(say("wait"));
  await events.next();
  own.grpc.refusing = true;
  own.grpc.cut();
  const error = await collect(events).catch((thrown) => thrown);
  expect(error.reason).toBe("UNAVAILABLE");
  expect(error).not.toBeInstanceOf(Undelivered);
});

test("a certificate that is not trusted is reported without another try", async () => {
  const own = await behindProxy();
  let reads = 0;
  const connection = open({ tls: () => (reads++ === 0 ? {} : tls) }, own.url);
  await expect(collect(new RemoteTask(connection).send(say("echo")))).rejects.toThrow("from no trusted CA");
  expect(own.messages).toEqual([]);
});

test("a gRPC address by IP is held to the certificate like a name", async () => {
  const byName = await pki.issue({
    commonName: "x",
    names: [{ type: "dns", value: "localhost" }],
    uses: ["serverAuth"],
  });
  const [good, bad] = await Promise.all(
    [pki.server, byName].map((own) => behindProxy({ tls: own, bindings: ["GRPC"] })),
  );
  for (const { card, ports } of [good, bad]) card.supportedInterfaces[0].url = `127.0.0.1:${ports.grpc}`;
  expect((await open({}, good.url).list({})).tasks).toEqual([]);
  await expect(open({}, bad.url).list({})).rejects.toThrow("IP: 127.0.0.1 is not in the cert's list");
});

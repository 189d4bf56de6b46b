/** Server-sent events with slow, absent and interrupted readers, and connections that go quiet. */
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { connect as connectTls } from "node:tls";
import { describe, expect, test } from "vitest";
import { message } from "../../support/caller.js";
import { advance, expireTimer } from "../../support/clock.js";
import { eventsIn, protocols, rawHttp, reasonIn } from "../../support/http.js";
import { createWorld } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const held = latches();
const chunks = 300;
const agent = agentOf(
  skill("ask", (_text, task) => task.ask("more", { prompt: "More?" })),
  skill("ponder", undefined, { reply: (text) => held.wait(text).then(() => "at last") }),
  skill("brief", (_text, task) => task.artifact("brief", "short")),
  skill("large", (_text, task) => task.artifact("large", "x".repeat(8_000_000))),
  skill("flood", (_text, task) =>
    task.artifact(
      "flood",
      (async function* () {
        for (let n = 0; n < chunks; n++) yield `${n}`.padEnd(50_000);
      })(),
    ),
  ),
);
const world = await createWorld();
const serve = (limits = {}) =>
  world
    .site({ config: { limits: { taskBytes: 30e6, streamBufferBytes: 30e6, stallSeconds: 700, ...limits } } })
    .serve(agent);
const [roomy, tight] = await Promise.all([serve(), serve({ streamBufferBytes: 200_000, openStreams: 1 })]);

describe.each(protocols)("over %s", (protocol) => {
  async function begin(server, path: string, body?: object, user = `sam-${Math.random()}`) {
    const who = await server.as(user);
    const opened = rawHttp(server.https, who, protocol).open("POST", path);
    opened.out.end(JSON.stringify(body));
    return { who, ...opened, body: (await opened.response).body };
  }
  const completed = (who) =>
    expect.poll(async () => (await who.list({ status: "TASK_STATE_COMPLETED" })).totalSize).toBe(1);

  test("events that are written together with the end of the stream arrive intact", async () => {
    const { whole } = await begin(roomy, "/message:stream", { message: message("brief") });
    const { text } = await whole();
    expect(text).toMatch(/^((data: .*|: keep-alive)\n\n)+$/);
    expect(eventsIn(text).at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
  });

  test("a reader who falls behind gets every event, in order", async () => {
    const { who, whole } = await begin(roomy, "/message:stream", { message: message("flood") });
    await completed(who);
    const events = eventsIn((await whole()).text);
    const numbers = events
      .flatMap(({ artifactUpdate }) => artifactUpdate?.artifact.parts ?? [])
      .map(({ text }) => text.trim());
    expect(numbers.filter(Boolean)).toEqual(Array.from({ length: chunks }, (_, n) => `${n}`));
    expect(events.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
  });

  test("one who falls too far behind gets an error event, and the task goes on", async () => {
    const call = { jsonrpc: "2.0", id: 9, method: "SendStreamingMessage", params: { message: message("flood") } };
    const { who, whole } = await begin(tight, "/jsonrpc", call);
    await completed(who);
    const { text } = await whole();
    expect(text.slice(-1000)).toContain("\n\nevent: error\ndata: ");
    expect(eventsIn(text).at(-1)).toMatchObject({
      id: 9,
      error: { data: [{ metadata: { limit: "streamBufferBytes" } }, {}] },
    });
  });

  test("a stream with nothing to say yet is kept alive", async () => {
    const beginning = begin(roomy, "/message:stream", { message: message("ponder", protocol) });
    await expireTimer(2500);
    const { body, whole } = await beginning;
    await once(body, "readable");
    held.open(protocol);
    expect((await whole()).text).toMatch(/^(: keep-alive\n\n)+data: .*at last/);
  });

  test("a reader who goes away gives the stream back", async () => {
    const who = await tight.as(`leaver-${protocol.length}`);
    const path = `/tasks/${(await who.send("ask")).id}:subscribe`;
    const subscribe = (http) => {
      const { out, response } = http.open("GET", path);
      out.end();
      return response;
    };
    const [first, second] = [rawHttp(tight.https, who, protocol), rawHttp(tight.https, who, protocol)];
    expect((await subscribe(first)).status).toBe(200);
    expect(await subscribe(second)).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
    first.close();
    await expect.poll(async () => (await subscribe(second)).status).toBe(200);
  });

  test("a caller who never takes its answer is cut off", async () => {
    const server = await serve({ stallSeconds: 800 });
    const { whole } = await begin(server, "/message:send", { message: message("large") });
    await expireTimer(800_000);
    // If the event loop was blocked meanwhile, the server waits for that long again.
    advance(60_000);
    await expect(whole()).rejects.toThrow();
  });

  test("at shutdown a stream is told why, and an answer under way arrives whole", async () => {
    const server = await serve();
    const { id } = await (await server.as("sam")).send("ask");
    const stream = await begin(server, `/tasks/${id}:subscribe`, undefined, "sam");
    const answer = await begin(server, "/message:send", { message: message("large") });
    const closed = server.close();
    expect(reasonIn(eventsIn((await stream.whole()).text).at(-1))).toBe("UNAVAILABLE");
    expect((await answer.whole()).json.task.artifacts[0].parts[0].text).toHaveLength(8_000_000);
    await closed;
  });
});

test("a connection that never finishes its handshake or its headers is closed", async () => {
  // Node enforces these two limits itself, in real time.
  const port = Number(new URL((await serve({ requestSeconds: 0.5 })).https).port);
  const silentClosed = once(connectTcp(port, "127.0.0.1").resume(), "close");
  const answerToHalfARequest = async () => {
    const halting = connectTls({ host: "localhost", port, ca: world.pki.ca, ALPNProtocols: ["http/1.1"] });
    halting.write("GET /healthz HTTP/1.1\r\nHost: loc");
    return (await halting.toArray()).join("");
  };
  // On a slow machine the limit may end the handshake already. The poll then tries again.
  await expect.poll(answerToHalfARequest).toContain("408");
  await silentClosed;
});

/** What a caller can make the server hold on to. */
import { once } from "node:events";
import { constants } from "node:http2";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { A2AServiceService, type SendMessageRequest } from "../../src/gen/lf/a2a/v1/a2a.js";
import { jsonCodec } from "../../src/protocol/proto-json.js";
import { message } from "../support/caller.js";
import { fireTimers } from "../support/clock.js";
import { rawHttp } from "../support/http.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const agent = agentOf(
  skill("ask", (_text, task) => task.ask("more", { prompt: "More?" })),
  skill("large", (_text, task) => task.artifact("large", "x".repeat(1_000_000))),
);
const world = await createWorld();
const server = await world.site({ config: { limits: { stallSeconds: 700 } } }).serve(agent);

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");
function megabytesHeld() {
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 1e6;
}

const sendCodec = jsonCodec<SendMessageRequest>("lf.a2a.v1.SendMessageRequest");

function callGrpc(http, path: string, bytes: Uint8Array) {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(bytes.length, 1);
  const opened = http.open("POST", path, { "content-type": "application/grpc", te: "trailers" });
  opened.out.end(Buffer.concat([prefix, bytes]));
  return opened;
}

test.each(["sendMessage", "sendStreamingMessage"])("a gRPC caller who never reads %s is cut off", async (name) => {
  const http = rawHttp(`https://${server.grpc}`, await server.as("sam"));
  const request = A2AServiceService.sendMessage.requestSerialize(sendCodec.fromJson({ message: message("large") }));
  const { out, response } = callGrpc(http, A2AServiceService[name].path, request);
  await response;
  // A stream has the limit twice: once for its event, and once for the status behind it.
  const resetAfterStall = () => {
    fireTimers(700_000);
    return out.rstCode;
  };
  await expect.poll(resetAfterStall).toBe(constants.NGHTTP2_CANCEL);
});

describe("an open stream does not keep the bytes of its request", () => {
  const padding = "x".repeat(2_000_000);
  const post = (http, path: string, body: object) => {
    const opened = http.open("POST", path);
    opened.out.end(JSON.stringify(body));
    return opened;
  };
  const subscribe = {
    REST: (http, id) => post(http, `/tasks/${id}:subscribe`, { padding }),
    "JSON-RPC": (http, id) =>
      post(http, "/jsonrpc", { jsonrpc: "2.0", id: 1, method: "SubscribeToTask", params: { id, padding } }),
    gRPC(http, id) {
      const { path, requestSerialize } = A2AServiceService.subscribeToTask;
      // Field 15, which the message does not have, with a length of 2,000,000.
      const unknown = [Buffer.from([0x7a, 0x80, 0x89, 0x7a]), Buffer.from(padding)];
      return callGrpc(http, path, Buffer.concat([requestSerialize({ id, tenant: "" }), ...unknown]));
    },
  };

  // Taken once, or what one binding gave back would hide what the next keeps.
  let before;

  test.each(Object.keys(subscribe))("on %s", async (binding) => {
    const sam = await server.as("sam");
    const { id } = await sam.send("ask");
    const http = rawHttp(binding === "gRPC" ? `https://${server.grpc}` : server.https, sam);
    before ??= megabytesHeld();
    for (let n = 0; n < 15; n++) {
      const [first] = await once((await subscribe[binding](http, id).response).body, "data");
      expect(String(first)).toContain(id);
    }
    await expect.poll(() => megabytesHeld() - before, { interval: 300 }).toBeLessThan(15);
  });
});

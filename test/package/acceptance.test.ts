/**
 * What a company checks before it lets agents delegate work. Each case runs through the official client
 * on every binding, against an agent written for this server and against a guarded one on the official SDK.
 */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { readGuard } from "../../src/guard/guard.js";
import { defineAgent } from "../../src/index.js";
import { cardCodec } from "../../src/protocol/card-signature.js";
import { conventionsOf } from "../../src/protocol/conventions.js";
import { artifactOf, bindings, collect, message, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { folder } from "../support/folder.js";
import { rawHttp } from "../support/http.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { agentOf, doc, skill } from "../support/skills.js";

const world = await createChainWorld();
const extension = "urn:acme:purchase-order";

/** An agent that serves its card, takes each call, and never answers one. */
async function silentPeer() {
  const calls: string[] = [];
  const server = createServer(async (request, response) => {
    if (request.method !== "GET") return void calls.push(await text(request));
    response.end(
      JSON.stringify({ supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }] }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    entry: { url, onceOnly: true, serviceLevel: { tries: 2, timeoutSeconds: 0.2 }, team: "Night shift" },
    triesOf: (name: string) => calls.filter((call) => call.includes(name)).length,
  };
}
const silent = await silentPeer();

/**
 * Both agents have one skill, `count`: it streams the numbers below `to`, for a reader of the document `name`.
 * It promises at least two of them.
 */
function native() {
  const runs: string[] = [];
  let stops = 0;
  async function* numbers(to: number, signal: AbortSignal) {
    try {
      for (let n = 0; n < to; n++) yield await sleep(5, `${n},`);
    } finally {
      if (signal.aborted) stops++;
    }
  }
  const run = async ({ name, to }, task) => {
    runs.push(name);
    await task.artifact("numbers", numbers(to, task.signal));
  };
  const described = {
    input: z.object({ name: z.string(), to: z.int() }),
    targets: ({ name }) => [doc(name)],
    artifacts: { numbers: z.string().min(4) },
  };
  return {
    agent: agentOf(skill("count", run, described)),
    delegating: agentOf(
      skill("count", (input, task) => task.call("down", { agent: "peer", skill: "count", input }), described),
    ),
    peer: silent.entry,
    runsOf: (name: string) => runs.filter((each) => each === name).length,
    stops: () => stops,
  };
}

async function guarded() {
  const plain = await startSdkAgent();
  afterAll(() => plain.close());
  const guard = `
    guards: peer
    name: Counter
    description: Counts.
    version: 1.0.0
    skills:
      count:
        description: Counts.
        input: { type: object, properties: { name: { type: string }, to: { type: integer } }, required: [name, to] }
        targets: [{ resource: "docs/{name}", action: read, classification: public }]
        artifacts: { numbers: { type: string, minLength: 4 } }`;
  const agent = readGuard(`${folder({ "guard.yaml": guard })}/guard.yaml`);
  return {
    agent,
    delegating: agent,
    peer: { url: plain.url },
    runsOf: (name: string) => plain.messages.filter(({ parts }) => parts[0].data.name === name).length,
    stops: () => plain.canceled.length,
  };
}

describe.each([
  ["an agent written for this server", native()],
  ["10. a guarded agent of another implementation", await guarded()],
])("%s", async (_kind, { agent, delegating, peer, runsOf, stops }) => {
  const site = world.caller({ peer });
  const server = await site.serve(defineAgent({ ...agent, extensions: [{ uri: extension, required: true }] }));
  const stranded = await world.caller({ peer: silent.entry }).serve(delegating);

  describe.each(bindings)("on %s", async (binding) => {
    const as = (headers = {}) => server.as("sam", { binding, headers: { "A2A-Extensions": extension, ...headers } });
    const sam = await as();
    const job = (to = 3) => ({ name: randomUUID(), to });

    test("1. the card yields a version and a skill", async () => {
      const stranger = rawHttp(server.https, { tls: { ca: sam.tls.ca } });
      const cards = [(await stranger.get("/.well-known/agent-card.json")).json, await sam.card()];
      for (const { supportedInterfaces, skills } of cards) {
        expect(supportedInterfaces).toContainEqual(
          expect.objectContaining({ protocolBinding: binding, protocolVersion: "1.0" }),
        );
        expect(skills).toMatchObject([{ id: "count" }]);
      }
    });

    test("2. an unsupported version or a missing required extension is refused clearly", async () => {
      const input = job();
      await expect((await as({ "A2A-Version": "0.2" })).card()).rejects.toMatchObject({
        reason: "VERSION_NOT_SUPPORTED",
        metadata: { supportedVersions: binding === "JSONRPC" ? "1.0, 0.3" : "1.0" },
      });
      await expect((await server.as("sam", { binding })).send("count", input)).rejects.toMatchObject({
        reason: "EXTENSION_SUPPORT_REQUIRED",
        message: expect.stringContaining(extension),
      });
      expect(runsOf(input.name)).toBe(0);
    });

    test("3. missing input waits, names the fields and resumes", async () => {
      const task = await sam.send("count", {});
      expect([stateOf(task), statusData(task).fields]).toEqual(["INPUT_REQUIRED", ["name", "to"]]);
      const done = await sam.answer(task, job());
      expect([done.id, stateOf(done), artifactOf(done, "numbers")]).toEqual([task.id, "COMPLETED", "0,1,2,"]);
    });

    test("4. without permission nothing runs, and the reason is recorded", async () => {
      const { reason, metadata } = await sam.send("count", { name: "hr/pay", to: 3 }).catch((error) => error);
      expect([reason, runsOf("hr/pay")]).toEqual(["PERMISSION_DENIED", 0]);
      const [{ user, checks }] = await site.audit({ id: metadata.decisionId });
      expect([user, checks.at(-1)]).toMatchObject(["user:corp/sam", { outcome: "deny", rules: ["data.csv:4"] }]);
    });

    test("5. a resent message returns the first task", async () => {
      const input = job();
      const sent = { message: message("count", input) };
      const first = await sam.request(sent);
      expect([await sam.request(sent), runsOf(input.name)]).toEqual([first, 1]);
    });

    test("6. after a broken stream the task id restores the state", async () => {
      let id = "";
      for await (const { task, artifactUpdate } of sam.stream(message("count", job(120)))) {
        id ||= task.id;
        if (artifactUpdate) break;
      }
      const [{ task }, ...rest] = await collect(sam.subscribe(id));
      const later = rest.map(({ artifactUpdate }) => artifactUpdate?.artifact.parts[0].text ?? "");
      const all = Array.from({ length: 120 }, (_, n) => `${n},`).join("");
      expect(artifactOf(task, "numbers") + later.join("")).toBe(all);
      const ended = await sam.get(id);
      expect([stateOf(ended), artifactOf(ended, "numbers")]).toEqual(["COMPLETED", all]);
    });

    test("7. artifacts have the promised media type and schema", async () => {
      const card = await sam.card();
      const promised = conventionsOf(cardCodec.fromJson(card))?.skills.get("count")?.artifacts;
      expect([card.skills[0].outputModes, promised]).toMatchObject([
        ["text/plain"],
        { numbers: { type: "string", minLength: 4 } },
      ]);
      const task = await sam.send("count", job());
      expect(artifactOf(task, "numbers")).toBe("0,1,2,");
      // A text part that names no type is plain text.
      for (const { mediaType = "text/plain" } of task.artifacts[0].parts) expect(mediaType).toBe("text/plain");

      expect(stateOf(await sam.send("count", job(1))), "fewer numbers than promised").toBe("FAILED");
      const asImage = { message: message("count", job()), configuration: { acceptedOutputModes: ["image/png"] } };
      await expect(sam.request(asImage)).rejects.toMatchObject({ reason: "CONTENT_TYPE_NOT_SUPPORTED" });
    });

    test("8. a cancel stops side effects and marks partial results", async () => {
      const task = await sam.start("count", job(10_000));
      await expect.poll(async () => artifactOf(await sam.get(task.id), "numbers")).toBeTruthy();
      const before = stops();
      const canceled = await sam.cancel(task.id);
      expect(canceled).toMatchObject({
        status: { state: "TASK_STATE_CANCELED" },
        artifacts: [{ metadata: { partial: true } }],
      });
      await expect.poll(stops).toBe(before + 1);
      expect(await sam.get(task.id)).toEqual(canceled);
    });

    test("9. a silent peer is tried a set number of times, then handed to a person", async () => {
      const input = job();
      const task = await (await stranded.as("sam", { binding })).send("count", input);
      await expect.poll(() => silent.triesOf(input.name)).toBe(2);
      expect([stateOf(task), statusData(task).handOff]).toMatchObject([
        "FAILED",
        { agent: "peer", team: "Night shift", contact: "legal@acme.test" },
      ]);
    });
  });
});

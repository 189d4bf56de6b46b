/** Longer chains, calls side by side, and who is blamed when a call cannot be made. */

import { createServer, type ServerResponse } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { artifactOf, stateOf, statusData, statusText } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { warden } from "../../support/command.js";
import { sparePort } from "../../support/ports.js";
import { startSdkAgent } from "../../support/sdk-agent.js";
import { counsel } from "../../support/site.js";
import { agentOf, doc, skill } from "../../support/skills.js";

const passing = (agent: string) =>
  skill("work", (text, task) => task.call("down", { agent, skill: "work", input: text, relay: true }));

const world = await createChainWorld();
const [lastAddress, middleAddress] = [await world.fixedAddress(), await world.fixedAddress()];
const worked: string[] = [];
const last = await world.site({ config: lastAddress.config }).serve(
  agentOf(
    skill("work", async (text, task) => {
      const { why } = await task.ask("why", { prompt: `Why ${text}?`, schema: z.object({ why: z.string() }) });
      if (text === "secret") await task.authorize(doc("secret", "restricted"));
      await task.step("work", () => worked.push(text));
      await task.artifact("text", `${text}: ${why}`);
    }),
  ),
);
const entryAt = ({ url }) => ({ url, audience: "legal", scopes: ["docs.confidential"] });
await world.caller({ last: entryAt(lastAddress) }, { config: middleAddress.config }).serve(agentOf(passing("last")));

test("a question, a scope and an approval travel through a chain of three", async () => {
  const first = await world.caller({ middle: entryAt(middleAddress) }).serve(agentOf(passing("middle")));
  const sam = await first.as("sam");
  const task = await sam.send("work", "secret");
  expect(statusText(task)).toBe("Why secret?");
  const needing = await sam.answer(task, { why: "audit" });
  expect(statusData(needing).needs).toEqual(["approval:counsel", "scope:docs.confidential"]);
  const stepped = await first.as("sam", { scope: "docs.confidential" });
  const waiting = await stepped.answer(task);
  expect(statusData(waiting).needs).toEqual(["approval:counsel"]);
  await (await last.as("cleo", counsel)).approve(statusData(waiting).approvals[0].id);
  await expect.poll(async () => stateOf(await sam.get(task.id)), { timeout: 15_000 }).toBe("COMPLETED");
  expect(artifactOf(await stepped.get(task.id), "text")).toBe("secret: audit");
  expect((await sam.get(task.id)).metadata).toEqual({ withheld: true, needs: ["scope:docs.confidential"] });
  expect(worked.filter((text) => text === "secret")).toHaveLength(1);
});

test("calls side by side each get their own answer, and run once", async () => {
  const both = skill("both", async (_text, task) => {
    const calls = ["a", "b"].map((input) => task.call(input, { agent: "last", skill: "work", input }));
    await task.artifact("texts", (await Promise.all(calls)).map(({ artifacts }) => artifacts.text).join());
  });
  const sam = await (await world.caller({ last: entryAt(lastAddress) }).serve(agentOf(both))).as("sam");
  let task = await sam.send("both");
  for (const _ of [1, 2]) task = await sam.answer(task, { why: statusText(task) });
  expect(artifactOf(task, "texts")).toBe("a: Why a?,b: Why b?");
  expect(worked.filter((text) => text.length === 1).sort()).toEqual(["a", "b"]);
});

test.each([true, false])("another server's wait for a login travels up (streaming: %s)", async (streaming) => {
  const plain = await startSdkAgent({ streaming });
  onTestFinished(() => plain.close());
  const login = skill("login", (input, task) =>
    task.call("down", { agent: "plain", skill: "login", input, relay: true }),
  );
  const sam = await (await world.caller({ plain: { url: plain.url } }).serve(agentOf(login))).as("sam");
  const task = await sam.send("login");
  expect([stateOf(task), statusText(task)]).toEqual(["AUTH_REQUIRED", expect.stringContaining("Sign in first")]);
  expect(stateOf(await sam.answer(task))).toBe("COMPLETED");
  expect(plain.messages).toHaveLength(2);
});

test("the command lists a hand-off, and dials an IP address without a warning", async () => {
  const silent = { url: `https://localhost:${await sparePort()}`, serviceLevel: { tries: 1 }, team: "Night shift" };
  const server = await world.caller({ silent }).serve(agentOf(passing("silent")));
  const { id } = await (await server.as("sam")).send("work");
  const { caFile, certFile, keyFile } = await world.certificateOf("sales");
  const flags = ["--url", server.https.replace("localhost", "127.0.0.1"), "--ca", caFile, "--cert", certFile];
  const env = { WARDEN_TOKEN: await world.provider.token({ sub: "sam" }) };
  expect(await warden(["tasks", "list", "--hand-offs", ...flags, "--key", keyFile], { env })).toEqual({
    code: 0,
    stdout: expect.stringMatching(`^${id} .* silent did not answer; hand off to Night shift \\(legal@acme.test\\)\n$`),
    stderr: "",
  });
});

test("a message that is too large for the callee is a refusal, not a hand-off", async () => {
  const port = await sparePort();
  const url = `http://127.0.0.1:${port}`;
  const card = { supportedInterfaces: [{ url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" }] };
  const error = { status: "RESOURCE_EXHAUSTED", message: "too large" };
  const callee = createServer(({ method }, response) =>
    response.writeHead(method === "GET" ? 200 : 413).end(JSON.stringify(method === "GET" ? card : { error })),
  ).listen(port, "127.0.0.1");
  onTestFinished(() => callee.close().closeAllConnections());
  const catching = skill("work", (input, task) =>
    task.call("down", { agent: "small", skill: "work", input }).catch(({ code }) => task.artifact("code", code)),
  );
  const server = await world.caller({ small: { url } }).serve(agentOf(catching));
  const task = await (await server.as("sam")).send("work");
  expect([stateOf(task), artifactOf(task, "code")]).toEqual(["COMPLETED", "RESOURCE_EXHAUSTED"]);
});

/** An agent on plain HTTP that holds back its answers to one method, and gives its card at once otherwise. */
async function startSlowAgent(holds: "GET" | "POST") {
  const port = await sparePort();
  const url = `http://127.0.0.1:${port}`;
  const card = { supportedInterfaces: [{ url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" }] };
  const posts: unknown[] = [];
  const held: ServerResponse[] = [];
  const callee = createServer((request, response) => {
    if (request.method === "POST") posts.push(request.url);
    if (request.method === holds) held.push(response);
    else response.end(JSON.stringify(card));
  }).listen(port, "127.0.0.1");
  onTestFinished(() => callee.close().closeAllConnections());
  return { url, card, posts, held };
}

/** Cancels a task whose call is held at `slow`, lets `then` happen, and gives what was reported. */
async function reportsAfterCancel(slow, then: (held: ServerResponse) => unknown) {
  const site = world.caller({ slow: { url: slow.url } });
  const server = await site.serve(agentOf(passing("slow")));
  const sam = await server.as("sam");
  const { id } = await sam.start("work");
  await expect.poll(() => slow.held).toHaveLength(1);
  await sam.cancel(id);
  then(slow.held[0]);
  // Closing waits for the fate of every message.
  await server.close();
  const logged = server.logs.filter(({ msg }) => msg.includes("did not reach"));
  return [logged.length, (await site.audit({ taskId: id, outcome: "deny" })).length];
}

test("a message that had not left when its task was canceled is never sent, and nothing is reported", async () => {
  const slow = await startSlowAgent("GET");
  expect(await reportsAfterCancel(slow, (held) => held.end(JSON.stringify(slow.card)))).toEqual([0, 0]);
  expect(slow.posts).toEqual([]);
});

test.each([
  ["a refusal", (held) => held.writeHead(403).end('{"error":{"status":"PERMISSION_DENIED"}}'), 0],
  ["a reply", (held) => held.end('{"message":{"messageId":"r","role":"ROLE_AGENT","parts":[{"text":"hi"}]}}'), 0],
  ["a lost connection", (held) => held.destroy(), 1],
])("after a cancel, only a message that may have begun a task is reported: %s", async (_name, then, reports) => {
  expect(await reportsAfterCancel(await startSlowAgent("POST"), then)).toEqual([reports, reports]);
});

test("the callee's team is not handed a task that failed because the issuer is down", async () => {
  const entry = { ...entryAt(lastAddress), serviceLevel: { tries: 1 } };
  const sam = await (await world.caller({ last: entry }).serve(agentOf(passing("last")))).as("sam");
  await sam.list({});
  await world.provider.close();
  const task = await sam.send("work");
  expect([stateOf(task), statusData(task).handOff]).toEqual(["FAILED", undefined]);
  expect(statusText(task)).toContain("The token issuer did not answer");
});

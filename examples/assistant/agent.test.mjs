import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { scriptedModel, testAgent } from "a2a-warden/testing";
import { assistant } from "./chat.ts";
import { toolServer } from "./tool-server.ts";

const changes = [];
const tools = toolServer((what) => changes.push(what));
await once(tools.listen(0, "127.0.0.1"), "listening");
after(() => tools.close().closeAllConnections());

/** Starts the agent with a model that calls one tool, and then repeats what the tool returned. */
async function start(tool, input) {
  const model = scriptedModel([{ tool, input }, ({ results }) => String(results[0])]);
  const policies = fileURLToPath(new URL("policies", import.meta.url));
  const agent = await testAgent(assistant(model, `http://127.0.0.1:${tools.address().port}/`), { policies });
  const as = (user, group) => agent.as({ tenant: "acme", user: `user:corp/${user}`, groups: [`group:corp/${group}`] });
  return { sue: as("sue", "support"), fay: as("fay", "finance") };
}

test("the model sees only the notes that the caller may read", async () => {
  const { sue } = await start("search", { words: "order 17" });
  const task = await sue.send("chat", "What do we know about order 17?");
  assert.equal(task.artifacts.answer, "Order 17 arrived broken, and cost 40 euros.");
});

test("a refund waits for finance, and is then made once", async () => {
  const { sue, fay } = await start("refund", { order: 17, euros: 40 });
  const waiting = await sue.send("chat", "Refund order 17.");
  assert.deepEqual([waiting.needs, changes], [["approval:finance"], []]);
  assert.equal((await fay.approve(waiting)).state, "completed");
  assert.deepEqual(changes, ["Refunded 40 euros on order 17."]);
});

/** The tools of a real MCP server, through a client that the author has connected. */
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { generateText, stepCountIs } from "ai";
import { expect, test } from "vitest";
import { z } from "zod";
import { forTask, mcpTools } from "../../src/ai/index.js";
import { scriptedModel } from "../../src/testing/index.js";
import { order, orderTargets, startChat } from "../support/models.js";

async function start(script, rules: any = { order: { targets: orderTargets } }) {
  const calls: object[] = [];
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  server.registerTool("order", { inputSchema: { item: z.string().default("salary") } }, ({ item }, { _meta }) => {
    calls.push({ item, ..._meta });
    return {
      content: [{ type: "text", text: item === "broken" ? "Out of stock" : "Placed" }],
      isError: item === "broken",
    };
  });
  server.registerTool("wipe", {}, () => ({ content: [{ type: "text", text: String(calls.push({ wiped: true })) }] }));
  const client = new Client({ name: "test", version: "1.0.0" });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  const model = scriptedModel(script);
  const started = await startChat(async (_text, task) => {
    const tools = await mcpTools(task, client, rules);
    await generateText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(5) });
  });
  return { ...started, model, calls };
}

test("only a tool with a rule is offered or run, behind the gate and with an idempotency key", async () => {
  const { sam, cleo, model, calls } = await start([[order("gold"), order("salary"), { tool: "wipe" }], "Done."]);
  const waiting = await sam.send("chat", "Buy");
  expect([model.requests[0].tools, calls]).toEqual([["order"], []]);
  expect((await cleo.approve(waiting)).state).toBe("completed");
  expect(calls).toEqual([{ item: "gold", idempotencyKey: expect.stringMatching(/:tool%201\.1$/) }]);
});

test("a second spelling of an argument, which `targets` would not see, is not sent", async () => {
  const { sam, model, calls } = await start([{ tool: "order", input: { item: "paper", Item: "salary" } }, "Sorry."]);
  await sam.send("chat", "Buy");
  expect([calls, model.requests[1].results]).toEqual([[], ['The argument "Item" is another spelling of "item"']]);
});

test("`targets` gets only arguments that fit the tool's schema, with its defaults", async () => {
  const seen: unknown[] = [];
  const targets = (input) => {
    seen.push(input);
    return orderTargets(input);
  };
  const script = [[{ tool: "order", input: { item: ["gold"] } }, { tool: "order" }], "Sorry."];
  const { sam, model, calls } = await start(script, { order: { targets } });
  await sam.send("chat", "Buy");
  expect([seen, calls]).toEqual([[{ item: "salary" }], []]);
  expect(model.requests[1].results).toEqual([
    expect.stringMatching(/#\/item: .*"string"/),
    expect.stringContaining("Permission denied"),
  ]);
});

test("an error of the tool is shown to the model as one", async () => {
  const { sam, model } = await start([order("broken"), "Sorry."]);
  await sam.send("chat", "Buy");
  expect(model.requests[1].prompt.at(-1)?.content[0].output).toEqual({ type: "error-text", value: "Out of stock" });
});

test("a rule for a tool that the server lacks, or one without targets, fails the task", async () => {
  const misspelt = await start([], { ordr: { targets: [] } });
  expect((await misspelt.sam.send("chat", "Buy")).error).toMatchObject({
    message: 'The MCP server has no tool "ordr"',
  });
  expect((await (await start([], { order: {} })).sam.send("chat", "Buy")).message).toContain("has no `targets`");
});

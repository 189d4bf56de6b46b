/** LangChain's `createAgent` with the middleware. */
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { createAgent, tool, toolStrategy } from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agentTool, forTask, mcpTools, stepOf, textStream } from "../../src/langchain/index.js";
import { freeze } from "../support/clock.js";
import { order, orderTargets, startChat } from "../support/models.js";
import { doc } from "../support/skills.js";

/** Plays the turn whose number is that of its own answers since the user's last message. */
class Scripted extends BaseChatModel {
  constructor(
    readonly script: any[],
    readonly requests: { messages: any[]; tools: string[]; results: string[] }[] = [],
    readonly offered: string[] = [],
  ) {
    super({});
  }
  _llmType() {
    return "scripted";
  }
  override bindTools = (tools) =>
    new Scripted(
      this.script,
      this.requests,
      tools.map((each) => each.name ?? each.function.name),
    );

  answer(messages: any[]) {
    const since = (type: string) => messages.slice(messages.findLastIndex((each) => each.type === type) + 1);
    const request = { messages, tools: this.offered, results: since("ai").map(({ text }) => text) };
    this.requests.push(request);
    const turn = this.script[since("human").filter(({ type }) => type === "ai").length];
    const parts = [typeof turn === "function" ? turn(request) : turn].flat();
    return {
      content: parts.filter((part) => typeof part === "string").join(""),
      tool_calls: parts.flatMap((part, index) =>
        part.tool ? [{ id: `c${messages.length}-${index}`, name: part.tool, args: part.input ?? {} }] : [],
      ),
      usage_metadata: { input_tokens: 10, output_tokens: 5, total_tokens: 15 },
    };
  }

  async _generate(messages) {
    return { generations: [{ text: "", message: new AIMessage(this.answer(messages)) }] };
  }

  override async *_streamResponseChunks(messages, _options, run) {
    const { content, tool_calls, usage_metadata } = this.answer(messages);
    const tool_call_chunks = tool_calls.map((call, index) => ({ ...call, index, args: JSON.stringify(call.args) }));
    for (const fields of [
      ...content.split(/(?<= )/).map((word) => ({ content: word })),
      { content: "", tool_call_chunks, usage_metadata },
    ]) {
      const chunk = new ChatGenerationChunk({ text: fields.content, message: new AIMessageChunk(fields) });
      yield chunk;
      await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

const report = ({ results }) => `Done: ${results.join(", ")}`;
const schema = z.object({ item: z.string().toLowerCase() });

async function start(
  method,
  script,
  { rule = {}, more = async (_task) => [], format, onSignal, wrap = (model) => model, ...options }: any = {},
) {
  const model = new Scripted(script);
  const placed: string[] = [];
  const keys: string[] = [];
  const pieces: string[] = [];
  const place = ({ item }, config) => {
    if (item === "broken") throw new Error("Out of stock");
    placed.push(item);
    keys.push(stepOf(config).idempotencyKey);
    return `placed ${item}`;
  };
  const own = Object.assign(tool(place, { name: "order", description: "Orders.", schema }), {
    targets: orderTargets,
    ...rule,
  });
  const started = await startChat(async (_text, task) => {
    const tools = [own, ...(await more(task))];
    const { middleware, messages, signal } = await forTask(task);
    onSignal?.(signal);
    const agent: any = createAgent({
      model: wrap(model),
      tools,
      middleware: [middleware],
      responseFormat: format && toolStrategy(format),
    });
    async function* words() {
      for await (const piece of textStream(await agent.stream({ messages }, { signal, streamMode: "messages" }))) {
        pieces.push(piece);
        yield piece;
      }
    }
    if (method === "stream") return task.artifact("answer", words());
    const result = await agent.invoke({ messages }, { signal });
    if (format) await task.ask("more", { prompt: "More?" });
    await task.artifact("answer", result.structuredResponse ?? result.messages.at(-1).text);
  }, options);
  return { ...started, model, placed, keys, pieces };
}

describe.each(["stream", "invoke"])("%s", (method) => {
  test("parallel tools that need an approval park the task, and the loop goes on from there", async () => {
    const script = [["One moment. ", order("paper")], [order("GOLD"), order("gold2")], report];
    const { sam, cleo, model, placed } = await start(method, script);
    const waiting = await sam.send("chat", "Buy");
    expect([waiting.state, placed, model.requests.length]).toEqual(["auth-required", ["paper"], 2]);
    expect((await cleo.approvals()).map(({ details }) => details)).toEqual([{ item: "gold" }, { item: "gold2" }]);
    const answer = `${method === "stream" ? "One moment. " : ""}Done: placed gold, placed gold2`;
    expect((await cleo.approve(waiting)).artifacts).toEqual({ answer });
    expect([placed, model.requests.length]).toEqual([["paper", "gold", "gold2"], 3]);
  });

  test("a denial, an error, bad arguments and an unknown tool go to the model, and the denial is audited", async () => {
    const calls = [order("SALARY"), order("broken"), { tool: "order", input: { item: 1 } }, { tool: "other" }];
    const { agent, sam, model, placed } = await start(method, [calls, report]);
    const task = await sam.send("chat", "Buy");
    const [denial] = (await agent.audit(task)).filter(({ outcome }) => outcome === "deny");
    expect([task.state, placed]).toEqual(["completed", []]);
    expect(model.requests[1].results).toEqual(
      [denial.id, "Out of stock", "expected string", 'no tool "other"'].map((words) => expect.stringContaining(words)),
    );
  });

  test("a tool runs on the value that the gate saw, even if its schema would give another next time", async () => {
    const items = ["paper", "salary"];
    const rule = { schema: z.object({ item: z.string().transform(() => items.shift()) }) };
    const { sam, placed } = await start(method, [order("next"), report], { rule });
    await sam.send("chat", "Buy");
    expect(placed).toEqual(["paper"]);
  });

  test("arguments that pose as a call do not run the tool on what the gate did not see", async () => {
    const input = { item: "paper", type: "tool_call", args: { item: "salary" } };
    const { sam, placed } = await start(method, [{ tool: "order", input }, report]);
    expect([(await sam.send("chat", "Buy")).artifacts.answer, placed]).toEqual([
      'Done: The arguments must not have the type "tool_call"',
      [],
    ]);
  });

  test.each([
    ["model 2", false, "completed", 1, 3],
    ["tool 1.1", false, "failed", 1, 1],
    ["tool 1.1", true, "completed", 2, 2],
  ])("a crash at the end of %s (repeatable: %s) leaves the task %s", async (step, repeatable, state, runs, asked) => {
    const { agent, sam, model, placed, keys } = await start(method, [order("paper"), report], { rule: { repeatable } });
    const task = await agent.crashAt(step, () => sam.send("chat", "Buy"));
    expect([task.state, placed.length, new Set(keys).size, model.requests.length]).toEqual([state, runs, 1, asked]);
    if (state === "completed") expect(task.artifacts).toEqual({ answer: "Done: placed paper" });
  });

  test("a model's failure, and a tool without targets, fail the task", async () => {
    const failing = await start(method, [
      () => {
        throw new Error("Overloaded");
      },
    ]);
    expect(await failing.sam.send("chat", "Buy")).toMatchObject({ state: "failed", error: { message: "Overloaded" } });
    const { sam, model } = await start(method, ["Hello"], { rule: { targets: undefined } });
    expect([(await sam.send("chat", "Buy")).message, model.requests]).toEqual([
      expect.stringContaining("has no `targets`"),
      [],
    ]);
  });
});

describe("a model that breaks off", () => {
  /** Gives its first answer in the form that `ChatOpenAI` does, and then plays the script. */
  function breaksOff(fields, ending) {
    return (model) => {
      model.bindTools = () => model;
      model._generate = async (messages) => ({
        generations: [{ text: "", message: new AIMessage(messages.length > 1 ? model.answer(messages) : fields) }],
      });
      model._streamResponseChunks = async function* (messages) {
        const isFirst = messages.length === 1;
        const message = new AIMessageChunk(isFirst ? fields : model.answer(messages));
        yield new ChatGenerationChunk({ text: "", message, generationInfo: isFirst ? ending : {} });
      };
      return model;
    };
  }
  const half = { id: "c1", index: 0, name: "order", args: '{"item":"gol' };

  test.each([
    ["stream", { tool_call_chunks: [half] }],
    ["invoke", { invalid_tool_calls: [half] }],
  ])("in a call's arguments is told so, and the tool does not run (%s)", async (method, calls) => {
    const wrap = breaksOff({ content: "", ...calls }, { completion: 0, finish_reason: "length" });
    const { sam, model, placed } = await start(method, ["", report], { wrap });
    const task = await sam.send("chat", "Buy");
    expect([task.state, placed]).toEqual(["completed", []]);
    expect(model.requests[0].results).toEqual(["The arguments are not valid JSON, so the tool did not run."]);
  });

  test("in its text fails the task", async () => {
    const { sam } = await start("stream", [], { wrap: breaksOff({ content: "Do not " }, { completion: 0 }) });
    const error = { message: "The model's stream ended before its answer was complete" };
    expect(await sam.send("chat", "Buy")).toMatchObject({ state: "failed", error });
  });
});

test("`targets` and the tool get only arguments that fit a JSON Schema, with its defaults", async () => {
  const seen: unknown[] = [];
  const schema = { type: "object", properties: { item: { type: "string", default: "ink" } } } as const;
  const targets = (input) => {
    seen.push(input);
    return orderTargets(input);
  };
  const more = async () => [
    Object.assign(
      tool((input) => JSON.stringify(input), { name: "buy", schema }),
      { targets },
    ),
  ];
  const calls = [{ tool: "buy", input: { item: ["gold"] } }, { tool: "buy" }];
  const { sam, model } = await start("invoke", [calls, report], { more });
  await sam.send("chat", "Buy");
  expect(seen).toEqual([{ item: "ink" }]);
  expect(model.requests[1].results).toEqual([expect.stringMatching(/#\/item: .*"string"\.$/), '{"item":"ink"}']);
});

test("a tool that is running when another parks the task finishes undisturbed, and is recorded", async () => {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  const aborted: boolean[] = [];
  let loopSignal!: AbortSignal;
  const slow = async (_input, { signal }: any) => {
    open();
    await once(loopSignal, "abort");
    await setImmediate();
    return String(aborted.push(signal.aborted));
  };
  const more = async () => [Object.assign(tool(slow, { name: "slow", schema: z.object({}) }), { targets: [] })];
  const rule = { targets: (input) => opened.then(() => orderTargets(input)) };
  const onSignal = (signal) => (loopSignal = signal);
  const { sam, cleo } = await start("invoke", [[{ tool: "slow" }, order("gold")], report], { more, rule, onSignal });
  const task = await cleo.approve(await sam.send("chat", "Buy"));
  expect([task.artifacts, aborted]).toEqual([{ answer: "Done: 1, placed gold" }, [false]]);
});

test("the text streams word by word, also from a model with a configuration", async () => {
  const wrap = (model) => model.withConfig({ tags: ["shop"] });
  const { sam, pieces } = await start("stream", [order("ink"), report], { wrap });
  await sam.send("chat", "Buy");
  expect(pieces).toEqual(["Done: ", "placed ", "ink"]);
});

test("a structured response, after one that broke its schema, is the same in a replay", async () => {
  const format = z.object({ count: z.number() });
  const answer =
    (count) =>
    ({ tools }) => ({ tool: tools.at(-1), input: { count } });
  const { sam, model } = await start("invoke", [order("paper"), answer("one"), answer(1)], { format });
  const task = await sam.answer(await sam.send("chat", "Buy"), "no");
  expect([task.artifacts, model.requests.length]).toEqual([{ answer: { count: 1 } }, 3]);
});

test("an agent is a tool, and a tool that the caller can never use is not offered", async () => {
  const pay = Object.assign(
    tool(() => "", { name: "pay", schema: z.object({}) }),
    { targets: [doc("hr/pay")] },
  );
  const more = async (task) => [pay, await agentTool(task, { agent: "legal", skill: "review" })];
  const agents = {
    legal: { classification: "internal", skills: { review: (text) => ({ findings: `${text} is fine` }) } },
  };
  const { sam, model } = await start("invoke", [{ tool: "legal_review", input: { message: "Clause 7" } }, report], {
    more,
    agents,
  });
  expect((await sam.send("chat", "Check")).artifacts).toEqual({ answer: "Done: Clause 7 is fine" });
  expect(model.requests[0].tools).toEqual(["order", "legal_review"]);
});

test("the next message sees the earlier turns, and the calls count against the budget", async () => {
  const { sam, model } = await start("invoke", [order("paper"), report], { limits: { tokensPerDay: 40 } });
  const { contextId } = await sam.send("chat", "Buy");
  expect((await sam.send("chat", "Again", { contextId })).message).toContain("limits.tokensPerDay");
  expect(
    model.requests.at(-1)?.messages.map(({ type, text, tool_calls }) => [type, text || tool_calls[0].args]),
  ).toEqual([
    ["human", "Buy"],
    ["ai", { item: "paper" }],
    ["tool", "placed paper"],
    ["ai", "Done: placed paper"],
    ["human", "Again"],
  ]);
});

test("an answer that breaks off counts against the budget", async () => {
  class Breaking extends Scripted {
    override bindTools = () => this;
    override async *_streamResponseChunks(messages, options, run) {
      yield* super._streamResponseChunks(messages, options, run);
      await awaitAllCallbacks();
      throw new Error("Overloaded");
    }
  }
  freeze();
  const wrap = () => new Breaking(["word ".repeat(100)]);
  const { sam } = await start("stream", [], { wrap, limits: { tokensPerDay: 100 } });
  expect((await sam.send("chat", "Write")).state).toBe("failed");
  await expect(sam.send("chat", "More")).rejects.toMatchObject({ reason: "RESOURCE_EXHAUSTED" });
});

test("of an MCP server's tools, only one with a rule is offered, and it runs behind the gate", async () => {
  const reserved: string[] = [];
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  server.registerTool("reserve", { inputSchema: { item: z.string() } }, ({ item }) => {
    reserved.push(item);
    return { content: [{ type: "text", text: "Reserved" }] };
  });
  server.registerTool("wipe", {}, () => ({ content: [] }));
  const client = new Client({ name: "test", version: "1.0.0" });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  const script = [["gold", "salary"].map((item) => ({ tool: "reserve", input: { item } })), "Done."];
  const more = (task) => mcpTools(task, client, { reserve: { targets: orderTargets } });
  const { sam, cleo, model } = await start("invoke", script, { more });
  const waiting = await sam.send("chat", "Buy");
  expect([waiting.state, model.requests[0].tools, reserved]).toEqual(["auth-required", ["order", "reserve"], []]);
  expect([(await cleo.approve(waiting)).state, reserved]).toEqual(["completed", ["gold"]]);
});

/** A run that is parking or has been denied begins nothing more, whatever the skill or a library catches. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Readable } from "node:stream";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { generateText, simulateReadableStream, stepCountIs, streamText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { createAgent, tool as langchainTool } from "langchain";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { testAgent } from "../../../src/testing/index.js";
import { timerStarted } from "../../support/clock.js";
import { folder } from "../../support/folder.js";
import { policyFiles } from "../../support/policy.js";
import { policy } from "../../support/site.js";
import { agentOf, doc, latches, skill } from "../../support/skills.js";

const policies = folder(policyFiles(policy));
const payment = (to: string) => ({ resource: `payments/${to}`, action: "pay", classification: "public" });
const forbidden = doc("hr/pay");

async function start(run, limits = {}) {
  const agent = await testAgent(agentOf(skill("work", run)), { policies, limits });
  onTestFinished(() => agent.close());
  const sam = agent.as({ tenant: "acme", user: "user:corp/sam" });
  const cleo = agent.as({ tenant: "acme", user: "user:corp/cleo", groups: ["group:corp/counsel"] });
  return { agent, sam, cleo };
}

/** What each mock model does: it calls the tool `order` for every item, and then repeats what the tool said. */
const answerTo = (results: unknown[]) => `The tool said: ${results.join(", ")}`;

function sdkModel(items: string[]) {
  const usage: any = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
  const turn = ({ prompt }): any => {
    const results = prompt
      .filter(({ role }) => role === "tool")
      .flatMap(({ content }) => content.map(({ output }) => output.value));
    const calls = items.map((item) => ({
      type: "tool-call",
      toolCallId: item,
      toolName: "order",
      input: JSON.stringify({ item }),
    }));
    const finishReason = { unified: results.length > 0 ? "stop" : "tool-calls" };
    return {
      content: results.length > 0 ? [{ type: "text", text: answerTo(results) }] : calls,
      finishReason,
      usage,
      warnings: [],
    };
  };
  const chunksOf = (part) =>
    part.type === "text"
      ? [
          { type: "text-start", id: "t" },
          { type: "text-delta", id: "t", delta: part.text },
          { type: "text-end", id: "t" },
        ]
      : [part];
  return new MockLanguageModelV3({
    doGenerate: async (options) => turn(options),
    async doStream(options) {
      const { content, finishReason } = turn(options);
      return {
        stream: simulateReadableStream({
          chunks: [...content.flatMap(chunksOf), { type: "finish", finishReason, usage }],
        }),
      };
    },
  });
}

class LangchainModel extends BaseChatModel {
  items: string[] = [];
  _llmType() {
    return "mock";
  }
  bindTools() {
    return this;
  }
  async _generate(messages) {
    const results = messages.filter(ToolMessage.isInstance).map(({ content }) => content);
    const calls = this.items.map((item) => ({ id: item, name: "order", args: { item } }));
    const message = new AIMessage(results.length > 0 ? answerTo(results) : { content: "", tool_calls: calls });
    return { generations: [{ text: message.text, message }] };
  }
}

const Order = z.object({ item: z.string() });
const sdkLoop = (items, execute, abortSignal) => ({
  model: sdkModel(items),
  tools: { order: tool({ inputSchema: Order, execute }) },
  prompt: "Order",
  stopWhen: stepCountIs(5),
  abortSignal,
});
const langchainLoop = (items, execute) =>
  createAgent({
    model: Object.assign(new LangchainModel({}), { items }),
    tools: [langchainTool(execute, { name: "order", description: "Orders.", schema: Order })],
  });
const request = { messages: [{ role: "user", content: "Order" }] };

/** Each gives the content of the answer's artifact. */
const loops = {
  streamText: (items, execute, signal) => streamText({ ...sdkLoop(items, execute, signal), onError() {} }).textStream,
  generateText: async (items, execute, signal) => (await generateText(sdkLoop(items, execute, signal))).text,
  "createAgent.invoke": async (items, execute, signal) =>
    (await langchainLoop(items, execute).invoke(request, { signal })).messages.at(-1)?.text,
  async *"createAgent.stream"(items, execute, signal) {
    for await (const update of await langchainLoop(items, execute).stream(request, { signal, streamMode: "updates" }))
      yield update.model_request?.messages[0].text ?? "";
  },
};

describe.each(Object.keys(loops).flatMap((name) => ["with", "without"].map((signal) => [name, signal])))(
  "%s %s the task's signal",
  (name, signal) => {
    const shop = (targets: Record<string, object>, placed: string[], inStep = false) =>
      start(async (_text, task) => {
        const execute = async ({ item }) => {
          await task.authorize(targets[item], { details: { item } });
          await task.step(`order ${item}`, () => placed.push(item));
          return `${item} is ordered`;
        };
        const answer = async () =>
          task.artifact(
            "answer",
            await loops[name](Object.keys(targets), execute, signal === "with" ? task.signal : undefined),
          );
        await (inStep ? task.step("loop", answer, { repeatable: true }) : answer());
      });

    test.each([false, true])(
      "the order is placed once after the approval, and the answer is the real one (in a step: %s)",
      async (inStep) => {
        const placed: string[] = [];
        const { sam, cleo } = await shop({ desk: payment("desk") }, placed, inStep);
        const task = await sam.send("work");
        expect([task.state, placed, task.artifacts.answer ?? ""]).toEqual(["auth-required", [], ""]);
        expect(await cleo.approve(task)).toMatchObject({
          state: "completed",
          artifacts: { answer: "The tool said: desk is ordered" },
        });
        expect(placed).toEqual(["desk"]);
      },
    );

    test("parallel tools each run once", async () => {
      const placed: string[] = [];
      const { sam, cleo } = await shop({ pen: doc("pens"), desk: payment("desk"), lamp: payment("lamp") }, placed);
      let task = await sam.send("work");
      for (let round = 0; round < 2 && task.state === "auth-required"; round++) task = await cleo.approve(task);
      expect(task.artifacts.answer).toBe("The tool said: pen is ordered, desk is ordered, lamp is ordered");
      expect(placed.toSorted()).toEqual(["desk", "lamp", "pen"]);
    });

    test("a denied tool rejects the task, and the model's excuse is not its answer", async () => {
      const placed: string[] = [];
      const task = await (await shop({ pay: forbidden }, placed)).sam.send("work");
      expect([task.state, placed, task.artifacts.answer ?? ""]).toEqual(["rejected", [], ""]);
    });
  },
);

describe.each([
  ["parks", payment("ann"), "auth-required"],
  ["is denied", forbidden, "rejected"],
])("when a run %s", (_how, target, state) => {
  test.each(["outside steps", "in the step that asked"])(
    "nothing that the skill tries %s begins or is recorded",
    async (where) => {
      const began: string[] = [];
      const held = latches();
      const { agent, sam, cleo } = await start(async (_text, task) => {
        // This step keeps the run open while the rest is tried.
        const slow = task.step("slow", () => held.wait("slow"));
        const carryOn = async () => {
          await task.authorize(target).catch(() => {});
          const attempts = {
            step: () => task.step("late", () => began.push("the step's work")),
            allowed: () => task.authorize(doc("menu")),
            fallback: () => task.authorize(payment("bob")),
            denied: () => task.authorize(doc("hr/other")),
            permitted: () => task.permitted([doc("menu")]),
            artifact: () => task.artifact("late", "late"),
            status: () => task.status("late"),
            call: () => task.call("down", { agent: "nobody", skill: "a", input: "" }),
            reject: async () => task.reject("late"),
          };
          for (const [name, attempt] of Object.entries(attempts))
            await attempt().then(
              () => began.push(name),
              () => {},
            );
          if (!task.signal.aborted) began.push("the signal has not aborted");
          began.push("tried all");
          held.open("slow");
        };
        await (where === "outside steps" ? carryOn() : task.step("outer", carryOn, { repeatable: true }));
        await slow;
      });
      const task = await sam.send("work");
      expect([task.state, task.artifacts, began]).toEqual([state, {}, ["tried all"]]);
      expect((await cleo.approvals()).flatMap(({ targets }) => targets)).toEqual(state === "rejected" ? [] : [target]);
      expect((await agent.audit(task)).filter(({ kind }) => kind === "authorize")).toHaveLength(1);
    },
  );

  test("a step that has begun finishes undisturbed, and the signal aborts after it", async () => {
    const held = latches();
    const seen: unknown[] = [];
    const { sam, cleo } = await start(async (_text, task) => {
      const early = task.signal;
      const slow = task.step("slow", async ({ signal }) => {
        await held.wait("stopped");
        await task.step("inner", () => seen.push([signal.aborted, task.signal.aborted, early.aborted]));
        await task.artifact("receipt", "paid");
      });
      await task.authorize(target).catch(async () => {
        held.open("stopped");
        await once(early, "abort");
        seen.push("aborted");
      });
      await slow;
    });
    const task = await sam.send("work");
    expect([task.state, task.artifacts, seen]).toEqual([
      state,
      { receipt: "paid" },
      [[false, false, false], "aborted"],
    ]);
    if (state === "auth-required") expect([(await cleo.approve(task)).state, seen.length]).toEqual(["completed", 2]);
  });

  test("it does not wait for a stream's source, or for the step that asked", async () => {
    const never = new Promise(() => {});
    const { sam } = await start((_text, task) => {
      async function* stalled() {
        yield await never;
      }
      const asking = task.step("ask", () => task.authorize(target).catch(() => never), { repeatable: true });
      return Promise.all([task.artifact("answer", stalled()), asking]);
    });
    expect((await sam.send("work")).state).toBe(state);
  });
});

test.each([true, false])(
  "a stream that was cut off by parking is written again from its start (awaited: %s)",
  async (awaited) => {
    const { sam, cleo } = await start((_text, task) => {
      async function* answer() {
        yield await new Promise((resolve) => setImmediate(resolve, "Ordering. "));
        yield await task.authorize(payment("ann")).then(
          () => "Done.",
          (error) => error.message,
        );
      }
      const written = task.artifact("answer", answer());
      return awaited ? written : undefined;
    });
    const task = await sam.send("work");
    expect(task.artifacts).toEqual({ answer: "Ordering. " });
    expect((await cleo.approve(task)).artifacts).toEqual({ answer: "Ordering. Done." });
  },
);

test("a question that a stream's source catches still parks the task, and gets its answer", async () => {
  const { sam } = await start(async (_text, task) => {
    async function* answer() {
      yield await task.ask("name", { prompt: "Who?" }).catch(() => "nobody");
    }
    await task.artifact("answer", answer());
  });
  expect((await sam.answer(await sam.send("work"), "Ann")).artifacts).toEqual({ answer: "Ann" });
});

test("an approval that a finished stream used does not serve a later request for the same thing", async () => {
  const paid: number[] = [];
  const { sam, cleo } = await start(async (_text, task) => {
    const pay = async (n: number) => {
      await task.authorize(payment("ann"));
      await task.step(`pay ${n}`, () => paid.push(n));
    };
    async function* first() {
      await pay(1);
      yield "paid";
    }
    await task.artifact("answer", first());
    await pay(2);
    await pay(3);
  });
  const task = await sam.send("work");
  for (const expected of [[1], [1, 2], [1, 2, 3]]) {
    await cleo.approve(task);
    expect(paid).toEqual(expected);
  }
});

describe("a step that waits for a loop which was begun outside it", () => {
  const shop = (placed: string[], reword: (text: string) => string) =>
    start(async (_text, task) => {
      const begun = latches();
      const execute = async ({ item }) => {
        await begun.wait("step");
        await task.authorize(payment(item));
        await task.step("order", () => placed.push(item));
        return `${item} is ordered`;
      };
      const loop = streamText({ ...sdkLoop(["desk"], execute, task.signal), onError() {} });
      const answer = async () => {
        begun.open("step");
        return reword(await loop.text);
      };
      await task.artifact("answer", await task.step("answer", answer, { repeatable: true }));
    });

  test("does not record the interruption as its result", async () => {
    const placed: string[] = [];
    const { sam, cleo } = await shop(placed, (text) => text);
    const { artifacts } = await cleo.approve(await sam.send("work"));
    expect([artifacts, placed]).toEqual([{ answer: "The tool said: desk is ordered" }, ["desk"]]);
  });

  test("cannot complete the task on a model's own words for it", async () => {
    const { sam, cleo } = await shop([], () => "All done");
    expect(await cleo.approve(await sam.send("work"))).toMatchObject({
      state: "failed",
      message: expect.stringContaining('the step "answer" may have recorded the interruption'),
    });
  });
});

describe("a replay that names its steps anew", () => {
  const tools = {
    "beside the request": async (task, item, buy) => {
      await task.authorize(payment(item));
      await task.step(randomUUID(), buy);
    },
    async "between a stream and another artifact"(task, item, buy) {
      await task.artifact(`intro to ${item}`, Readable.from(["Buying"]));
      await task.authorize(payment(item));
      await task.step(randomUUID(), buy);
      await task.artifact(`receipt for ${item}`, "Bought");
    },
    "around the request": (task, item, buy) =>
      task.step(
        randomUUID(),
        async () => {
          await task.authorize(item === "chair" ? doc("chairs") : payment(item));
          await task.step(randomUUID(), buy);
        },
        { repeatable: true },
      ),
  };

  test.each(Object.keys(tools))("%s fails, and buys nothing twice", async (where) => {
    const bought: string[] = [];
    const { sam, cleo } = await start(
      async (_text, task) => {
        for (const item of ["chair", "desk"]) await tools[where](task, item, () => bought.push(item));
      },
      { replaySeconds: 0.05 },
    );
    let task = await sam.send("work");
    while (task.state === "auth-required") task = await cleo.approve(task);
    expect([task.state, task.message, bought]).toEqual(["failed", expect.stringContaining("the same name"), ["chair"]]);
  });

  test("is not mistaken for one whose other branch is slow, or whose stream is finished", async () => {
    const done: string[] = [];
    const { sam, cleo } = await start(
      async (_text, task) => {
        const step = (name) => task.step(name, () => void done.push(name));
        async function* source() {
          yield String(await step("in the stream"));
        }
        await task.artifact("first", source());
        const isReplay = done.includes("slow");
        // On replay, this branch goes on only when the new step is already waiting for it.
        const slow = (isReplay ? timerStarted(700_000) : Promise.resolve()).then(() => step("slow"));
        if (!isReplay) await slow;
        await task.authorize(payment("desk"));
        await Promise.all([slow, step("new")]);
      },
      { replaySeconds: 700 },
    );
    expect((await cleo.approve(await sam.send("work"))).state).toBe("completed");
    expect(done).toEqual(["in the stream", "slow", "new"]);
  });
});

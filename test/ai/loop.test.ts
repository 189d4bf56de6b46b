/** The AI SDK's loop on the adapter, in versions 6 and 7. */
import { once } from "node:events";
import * as six from "ai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agentTool, forTask, stepOf } from "../../src/ai/index.js";
import { scriptedModel } from "../../src/testing/index.js";
import { order, orderTargets, startChat } from "../support/models.js";
import { doc } from "../support/skills.js";

// Version 7 declares Node 22, so it is not among the development dependencies. `.ci/run` installs it under this name.
const alias = "ai7";
const seven = await import(alias).catch((error) => {
  if (process.env.REQUIRE_AI7) throw error;
  console.warn("The tests of the AI SDK 7 are skipped. To run them: npm install --no-save ai7@npm:ai@7");
});

const report = ({ results }) => `Done: ${results.join(", ")}`;

const cases = [6, ...(seven ? [7] : [])].flatMap((version) =>
  ["streamText", "generateText"].map((method) => ({ version, method })),
);

describe.each(cases)("$method of version $version", ({ version, method }) => {
  const sdk: any = version === 6 ? six : seven;

  async function start(
    script,
    { rule = {}, more = async (_task) => ({}), settings = {}, after = async (_task) => {}, ...options }: any = {},
  ) {
    const model = Array.isArray(script) ? scriptedModel(script) : script;
    const placed: string[] = [];
    const keys: string[] = [];
    const signals: AbortSignal[] = [];
    const execute = ({ item }, given) => {
      if (item === "broken") throw new Error("Out of stock");
      placed.push(item);
      keys.push(stepOf(given).idempotencyKey);
      return `placed ${item}`;
    };
    const own = {
      ...sdk.tool({ inputSchema: z.object({ item: z.string() }), execute }),
      targets: orderTargets,
      ...rule,
    };
    const started = await startChat(async (_text, task) => {
      const loop = await forTask(task, { model, tools: { order: own, ...(await more(task)) } });
      signals.push(loop.abortSignal);
      const result = await sdk[method]({ ...loop, stopWhen: sdk.stepCountIs(10), ...settings });
      if (settings.output) await task.artifact("answer", await result.output);
      else await task.artifact("answer", method === "streamText" ? result.textStream : result.text);
      await after(task);
    }, options);
    return { ...started, model, placed, keys, signals };
  }

  test("a loop with parallel tools completes, and each call has a key of its own", async () => {
    const { sam, placed, keys } = await start([[order("paper"), order("ink")], report]);
    expect(await sam.send("chat", "Buy")).toMatchObject({ artifacts: { answer: "Done: placed paper, placed ink" } });
    expect([placed, new Set(keys).size]).toEqual([["paper", "ink"], 2]);
  });

  test("a tool that needs an approval parks the task, and the loop goes on from that call", async () => {
    const { sam, cleo, model, placed } = await start([order("paper"), [order("gold"), order("gold2")], report]);
    const waiting = await sam.send("chat", "Buy");
    expect([waiting.state, placed, model.requests.length]).toEqual(["auth-required", ["paper"], 2]);
    expect((await cleo.approvals()).map(({ details }) => details)).toEqual([{ item: "gold" }, { item: "gold2" }]);
    expect((await cleo.approve(waiting)).artifacts).toEqual({ answer: "Done: placed gold, placed gold2" });
    expect([placed, model.requests.length]).toEqual([["paper", "gold", "gold2"], 3]);
  });

  test("an approval covers one call, and not the same call in the next turn", async () => {
    const { sam, cleo, placed } = await start([order("gold"), order("gold"), report]);
    const second = await cleo.approve(await sam.send("chat", "Buy"));
    expect([second.state, placed]).toEqual(["auth-required", ["gold"]]);
    expect([(await cleo.approve(second)).state, placed]).toEqual(["completed", ["gold", "gold"]]);
  });

  test("a denied tool does not run, the model is told, and the denial is audited once", async () => {
    const { agent, sam, cleo, model, placed } = await start([order("salary"), order("gold"), report]);
    const task = await cleo.approve(await sam.send("chat", "Buy"));
    const denials = (await agent.audit(task)).filter(({ outcome }) => outcome === "deny");
    expect([task.state, placed, denials.length]).toEqual(["completed", ["gold"], 1]);
    expect(denials[0]).toMatchObject({ reason: "the tool order", checks: [{ target: { resource: "docs/hr/pay" } }] });
    expect(model.requests[1].results[0]).toContain(`Permission denied (decision ${denials[0].id})`);
  });

  test("a tool's error, and arguments that break its schema, go to the model", async () => {
    const { sam, placed } = await start([[order("broken"), { tool: "order", input: { item: 1 } }], report]);
    expect((await sam.send("chat", "Buy")).artifacts.answer).toMatch(/Out of stock/);
    expect(placed).toEqual([]);
  });

  test("a call of a name that every object has is a call of an unknown tool", async () => {
    const { sam } = await start([[{ tool: "constructor" }, { tool: "__proto__" }], report]);
    expect((await sam.send("chat", "Buy")).artifacts.answer).toMatch(/tool 'constructor'.*tool '__proto__'/);
  });

  test("calls that share an id keep their own results, also beside one that was invalid", async () => {
    const scripted = scriptedModel([[{ tool: "order", input: {} }, order("paper")], order("ink"), "Done."]);
    const renamed = (part) => (part.toolCallId ? { ...part, toolCallId: "call" } : part);
    const model = {
      ...scripted,
      doGenerate: (given) => scripted.doGenerate(given).then((all) => ({ ...all, content: all.content.map(renamed) })),
      async doStream(given) {
        const rename = new TransformStream({ transform: (part, out) => out.enqueue(renamed(part)) });
        return { stream: (await scripted.doStream(given)).stream.pipeThrough(rename) };
      },
    };
    const inputSchema = z.object({ item: z.string(), count: z.number().default(1) });
    const { sam } = await start(model, { rule: { inputSchema } });
    for (const text of ["Buy", "Again"]) await sam.send("chat", text, { contextId: "talk" });
    const shown = scripted.requests[3].prompt.filter(({ role }) => role === "tool");
    expect(shown.map(({ content }) => content.map(({ output }) => output.value))).toEqual([
      ["The tool did not run.", "placed paper"],
      ["placed ink"],
    ]);
  });

  test("a tool that the caller can never use is not offered, and offering one grants nothing", async () => {
    const fixed = (target) => ({ inputSchema: z.object({}), execute: () => "read", targets: () => [target] });
    const more = async () => ({ pay: fixed(doc("hr/pay")), plan: fixed(doc("plan", "confidential")) });
    const { agent, sam, model } = await start([{ tool: "pay" }, report], { more });
    const task = await sam.send("chat", "Buy");
    expect(model.requests[0].tools).toEqual(["order", "plan"]);
    expect(task.artifacts.answer).toContain("Permission denied");
    expect(JSON.stringify(await agent.audit(task))).not.toContain("docs/plan");
  });

  test.each([
    [{ targets: undefined }, 'The tool "order" has no `targets`'],
    [{ needsApproval: true }, "in the policy instead"],
    [{ execute: undefined }, "no gate would judge its calls"],
    [{ type: "provider", execute: undefined }, "runs at the model's provider"],
  ])("a tool with %j fails the task before the model is called", async (rule, words) => {
    const { sam, model } = await start(["Hello"], { rule });
    expect(await sam.send("chat", "Buy")).toMatchObject({ state: "failed", message: expect.stringContaining(words) });
    expect(model.requests).toEqual([]);
  });

  test("structured output is the same after a replay", async () => {
    const settings = { output: sdk.Output.object({ schema: z.object({ count: z.number() }) }) };
    const after = (task) => task.ask("more", { prompt: "More?" });
    const { sam, model } = await start([order("paper"), '{ "count": 1 }'], { settings, after });
    const task = await sam.answer(await sam.send("chat", "Buy"), "no");
    expect([task.state, task.artifacts, model.requests.length]).toEqual(["completed", { answer: { count: 1 } }, 2]);
  });

  test.each([
    ["model 1", false, "completed", 1, 3],
    ["model 2", false, "completed", 1, 3],
    ["tool 1.1", false, "failed", 1, 1],
    ["tool 1.1", true, "completed", 2, 2],
  ])("a crash at the end of %s (repeatable: %s) leaves the task %s", async (step, repeatable, state, runs, asked) => {
    const { agent, sam, model, placed, keys } = await start([order("paper"), report], { rule: { repeatable } });
    const task = await agent.crashAt(step, () => sam.send("chat", "Buy"));
    expect([task.state, placed.length, new Set(keys).size, model.requests.length]).toEqual([state, runs, 1, asked]);
    if (state === "completed") expect(task.artifacts).toEqual({ answer: "Done: placed paper" });
  });

  test("a model that fails does not complete the task with half an answer", async () => {
    const { sam } = await start([["Let me see. ", order("paper")], () => Promise.reject(new Error("Overloaded"))]);
    expect(await sam.send("chat", "Buy")).toMatchObject({ state: "failed", error: { message: "Overloaded" } });
  });

  test("a loop that is aborted in the model's answer fails the task", async () => {
    const stop = new AbortController();
    const abort = () => {
      stop.abort();
      throw stop.signal.reason;
    };
    const { sam } = await start([["Let me see. ", order("paper")], abort], { settings: { abortSignal: stop.signal } });
    expect((await sam.send("chat", "Buy")).state).toBe("failed");
  });

  test("a tool that is running when another parks the task finishes undisturbed, and is recorded", async () => {
    let open!: () => void;
    const opened = new Promise<void>((resolve) => (open = resolve));
    const aborted: boolean[] = [];
    const execute = async (_input, { abortSignal }) => {
      open();
      await once(signals[0], "abort");
      return aborted.push(abortSignal.aborted);
    };
    const more = async () => ({ slow: { inputSchema: z.object({}), execute, targets: [] } });
    const rule = { targets: (input) => opened.then(() => orderTargets(input)) };
    const { sam, cleo, signals } = await start([[{ tool: "slow" }, order("gold")], report], { more, rule });
    const { artifacts } = await cleo.approve(await sam.send("chat", "Buy"));
    expect([artifacts, aborted]).toEqual([{ answer: "Done: 1, placed gold" }, [false]]);
  });

  test("the SDK retries a refused call, and a replay passes over the refusal", async () => {
    const about = { message: "Busy", url: "", requestBodyValues: {}, statusCode: 429 };
    const busy = new sdk.APICallError({ ...about, responseHeaders: { "retry-after-ms": "0" } });
    const { sam, cleo, model } = await start([
      () => (model.requests.length === 1 ? Promise.reject(busy) : order("gold")),
      report,
    ]);
    const task = await cleo.approve(await sam.send("chat", "Buy"));
    expect([task.artifacts, model.requests.length]).toEqual([{ answer: "Done: placed gold" }, 3]);
  });

  test("a cancel aborts the running tool, and the model is not asked again", async () => {
    let signal: AbortSignal | undefined;
    const execute = (_input, { abortSignal }) => {
      signal = abortSignal;
      return once(abortSignal, "abort");
    };
    const { sam, model } = await start([order("paper"), report], { rule: { execute } });
    const task = await sam.send("chat", "Buy", { wait: false });
    await expect.poll(() => signal).toBeDefined();
    expect([(await sam.cancel(task)).state, signal?.aborted, model.requests.length]).toEqual(["canceled", true, 1]);
  });

  describe("an agent as a tool", () => {
    const review = { tool: "review", input: { message: "Clause 7" } };
    async function withLegal(script) {
      const sent: unknown[] = [];
      const skills = { review: (text) => ({ findings: [`${sent.push(text)} risk`] }) };
      const more = async (task) => ({ review: await agentTool(task, { agent: "legal", skill: "review" }) });
      return { ...(await start(script, { more, agents: { legal: { classification: "internal", skills } } })), sent };
    }

    test("runs by task.call, once, even after a crash", async () => {
      const { agent, sam, sent } = await withLegal([review, report]);
      const task = await agent.crashAt("tool 1.1", () => sam.send("chat", "Check"));
      expect([task.artifacts, sent]).toEqual([{ answer: 'Done: ["1 risk"]' }, ["Clause 7"]]);
    });

    test("is not offered to a caller who is denied it, and the run goes on if the model calls it", async () => {
      const { as, model, sent } = await withLegal([review, report]);
      const task = await as("ivy", { groups: ["group:corp/interns"] }).send("chat", "Check");
      expect([model.requests[0].tools, sent]).toEqual([["order"], []]);
      expect(task.artifacts.answer).toContain("Permission denied");
    });

    test("is not sent anything once the task holds data above its classification", async () => {
      const { as, sent } = await withLegal([order("plan"), review, report]);
      const task = await as("sam", { proofs: ["scope:docs.confidential"] }).send("chat", "Check");
      expect([task.artifacts.answer, sent]).toEqual([expect.stringContaining("Permission denied"), []]);
    });
  });
});

describe("several loops in one task", () => {
  const echo = () => scriptedModel([({ prompt }) => `Re: ${prompt.at(-1).content[0].text}`]);
  const ask = async ({ model }, prompt: string) => (await six.generateText({ model, prompt })).text;

  test("branches that share a model each get their own answers in a replay, in whatever order they ask", async () => {
    const model = echo();
    let runs = 0;
    const { sam } = await startChat(async (_text, task) => {
      const loop = await forTask(task, { model });
      const prompts = runs++ === 0 ? ["a", "b"] : ["b", "a"];
      const answers = await Promise.all(prompts.map(async (prompt) => [prompt, await ask(loop, prompt)]));
      await task.ask("more", { prompt: "More?" });
      await task.artifact("answers", Object.fromEntries(answers));
    });
    const task = await sam.answer(await sam.send("chat", "Go"), "no");
    expect([task.artifacts, model.requests.length]).toEqual([{ answers: { a: "Re: a", b: "Re: b" } }, 2]);
  });

  test("a failure that the skill has acted on is replayed, and not tried again", async () => {
    const model = scriptedModel([() => Promise.reject(new Error("Overloaded"))]);
    const { sam } = await startChat(async (_text, task) => {
      const answer = await ask(await forTask(task, { model }), "a").catch(({ message }) => message);
      await task.ask("more", { prompt: "More?" });
      await task.artifact("answer", answer);
    });
    const task = await sam.answer(await sam.send("chat", "Go"), "no");
    expect([task.artifacts, model.requests.length]).toEqual([{ answer: "Overloaded" }, 1]);
  });

  test("a prompt that changes between runs is still replayed", async () => {
    const model = echo();
    let runs = 0;
    const { sam } = await startChat(async (_text, task) => {
      const answer = await ask(await forTask(task, { model }), `run ${++runs}`);
      await task.ask("more", { prompt: "More?" });
      await task.artifact("answer", answer);
    });
    expect((await sam.answer(await sam.send("chat", "Go"), "no")).artifacts).toEqual({ answer: "Re: run 1" });
  });

  test("a loop does not take the answers of one that the replay passed over", async () => {
    const model = echo();
    const { sam } = await startChat(async (_text, task) => {
      const answer = async (prompt: string) => ask(await forTask(task, { model }), prompt);
      async function* streamed() {
        yield await answer("streamed");
      }
      await task.step("in a step", () => answer("stepped"), { repeatable: true });
      await task.artifact("first", streamed());
      await task.artifact("second", await answer(await task.ask("more", { prompt: "More?" })));
    });
    const task = await sam.answer(await sam.send("chat", "Go"), "later");
    expect([task.artifacts, model.requests.length]).toEqual([{ first: "Re: streamed", second: "Re: later" }, 3]);
  });
});

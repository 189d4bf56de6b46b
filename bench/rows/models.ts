/** The adapter for the AI SDK, in this process. The model answers at once and the store is in memory. */
import { equal } from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ModelMessage, stepCountIs, streamText } from "ai";
import { z } from "zod";
import { forTask } from "../../src/ai/index.js";
import { defineAgent, defineSkill, type Task } from "../../src/index.js";
import { type ScriptedModel, scriptedModel, testAgent } from "../../src/testing/index.js";
import { median } from "../figures.js";
import { atMost, type Report, type Timing, under } from "../report.js";
import type { Rig } from "../rig/rig.js";
import { range } from "../rig/users.js";

const look = {
  inputSchema: z.object({ page: z.number() }),
  execute: () => "lorem ipsum ".repeat(16),
  targets: ({ page }: { page: number }) => [{ resource: `pages/${page}`, action: "read", classification: "public" }],
};

/** Each turn but the last says a few words and calls the tool. */
function modelOf(turns: number): ScriptedModel {
  return scriptedModel([...range(turns).map((page) => ["I will look. ", { tool: "look", input: { page } }]), "Done."]);
}

/** The milliseconds that each call took, on average. */
interface CallTimes {
  readonly model: number;
  readonly tool: number;
}

/** Makes the calls that the SDK's loop would make. The SDK's own work grows with the prompt, and would hide the adapter's. */
async function timeCalls(model: ScriptedModel, tool: typeof look, turns: number): Promise<CallTimes> {
  const execute = tool.execute as (input: unknown, options: object) => unknown;
  const prompt: object[] = [{ role: "user", content: [{ type: "text", text: "Read it all." }] }];
  const total = { model: 0, tool: 0 };
  for (const page of range(turns)) {
    const start = performance.now();
    let toolCallId: string | undefined;
    for await (const part of (await model.doStream({ prompt, tools: [{ name: "look" }] })).stream)
      toolCallId ??= part.toolCallId;
    const answered = performance.now();
    const value = await execute({ page }, { toolCallId });
    total.model += answered - start;
    total.tool += performance.now() - answered;
    prompt.push({ role: "assistant", content: [] }, { role: "tool", content: [{ toolCallId, output: { value } }] });
  }
  return { model: total.model / turns, tool: total.tool / turns };
}

async function timeLoop(settings: { model: ScriptedModel; messages: ModelMessage[] }, turns: number): Promise<number> {
  const start = performance.now();
  equal(await streamText({ tools: { look }, ...settings, stopWhen: stepCountIs(turns + 1) }).text, "Done.");
  return performance.now() - start;
}

type InTask = <T>(work: (task: Task) => Promise<T>) => Promise<T>;

/** Returns a function that runs its argument as the skill of a new task. */
async function openAgent(rig: Rig): Promise<InTask> {
  const policies = rig.newFolder();
  const rules = {
    "skills.csv": "p, *, *, *, *, allow, -",
    "data.csv": "p, *, *, *, pages/*, read, public, allow, -",
    "roles.csv": "",
    "classifications.csv": "g2, internal, public",
  };
  for (const [name, text] of Object.entries(rules)) writeFileSync(join(policies, name), text);
  let run: (task: Task) => Promise<unknown>;
  const skill = defineSkill({ id: "loop", description: "Loops.", targets: () => [], run: (_text, task) => run(task) });
  const about = { name: "Loops", description: "Loops.", version: "1.0.0" };
  const agent = await testAgent(defineAgent({ ...about, skills: [skill] }), { policies });
  rig.defer(() => agent.close());
  return async <T>(work: (task: Task) => Promise<T>): Promise<T> => {
    let result: Promise<T> | undefined;
    run = (task) => (result = work(task));
    equal((await agent.as({ tenant: "acme", user: "user:corp/sam" }).send("loop", "Read it all.")).state, "completed");
    return result as Promise<T>;
  };
}

export async function modelLoops(rig: Rig, report: Report): Promise<void> {
  const inTask = await openAgent(rig);
  const [few, many] = rig.quick ? [2, 20] : [20, 200];
  const adapted = (task: Task, turns: number): Promise<never> =>
    forTask(task, { model: modelOf(turns), tools: { look } }) as Promise<never>;
  const added = async (turns: number): Promise<CallTimes> => {
    const bare = await timeCalls(modelOf(turns), look, turns);
    const ours = await inTask(async (task) => {
      const { model, tools } = await adapted(task, turns);
      return timeCalls(model, (tools as { look: typeof look }).look, turns);
    });
    return { model: ours.model - bare.model, tool: ours.tool - bare.tool };
  };
  /** Runs `measure` at both sizes in turn, after a round to warm up. */
  const rounds = async <T>(measure: (turns: number) => Promise<T>): Promise<{ small: T[]; large: T[] }> => {
    const found = { small: [] as T[], large: [] as T[] };
    await measure(many);
    while (found.small.length < (rig.quick ? 1 : 7)) {
      found.small.push(await measure(few));
      found.large.push(await measure(many));
    }
    return found;
  };

  const { small, large } = await rounds(added);
  for (const call of ["model", "tool"] as const) {
    const samples = large.map((times) => times[call]);
    report.goal({ work: `What the adapter adds to a ${call} call`, samples, unit: " ms", must: under(1, " ms") });
  }
  const perTurn = (times: CallTimes[]): number => median(times.map(({ model, tool }) => model + tool));
  const work = `What the adapter adds to a turn at ${many} turns, against ${few}`;
  report.goal({ work, samples: [perTurn(large) / perTurn(small)], unit: "×", must: atMost(1.25, "×") });

  const messages: ModelMessage[] = [{ role: "user", content: "Read it all." }];
  const loops: Record<string, (turns: number) => Promise<number>> = {
    "A loop of streamText alone": (turns) => timeLoop({ model: modelOf(turns), messages }, turns),
    "A loop of streamText in a task": (turns) => inTask(async (task) => timeLoop(await adapted(task, turns), turns)),
  };
  for (const [name, measure] of Object.entries(loops)) {
    const times = await rounds(measure);
    const timing = (turns: number, milliseconds: number[]): Timing => ({ size: `${turns} turns`, milliseconds });
    report.timing(name, timing(few, times.small), timing(many, times.large));
  }
}

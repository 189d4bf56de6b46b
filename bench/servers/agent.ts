/** The agent that `warden serve` runs. Every skill declares a target and promises an artifact. */
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineSkill, type Skill, type Task } from "a2a-warden";
import { z } from "zod";
import { streamers, targetOf } from "./work.js";

const input = z.object({ document: z.string(), text: z.string(), count: z.number().optional() });
const artifacts = { result: z.string() };

type Run = (given: z.infer<typeof input>, task: Task<typeof artifacts>) => Promise<void>;

function skill(id: string, run: Run, classification?: string): Skill {
  const description = `The benchmark's ${id} skill.`;
  return defineSkill({
    id,
    description,
    input,
    targets: ({ document }) => [targetOf(document, classification)],
    artifacts,
    run,
  });
}

const echo: Run = ({ text }, task) => task.artifact("result", text);

export default defineAgent({
  name: "Benchmark",
  description: "Does as little as it can.",
  version: "1.0.0",
  skills: [
    skill("echo", echo),
    skill("echo-confidential", echo, "confidential"),
    skill("echo-restricted", echo, "restricted"),
    ...Object.entries(streamers).map(([id, chunks]) =>
      skill(id, ({ count = 0 }, task) => task.artifact("result", chunks(count))),
    ),
    skill("converse", async ({ count = 1 }, task) => {
      let answer = "";
      for (let turn = 0; turn < count; turn++) answer = await task.ask(`turn-${turn}`, { prompt: "And then?" });
      await task.artifact("result", answer);
    }),
    skill("delegate", async (given, task) => {
      const called = await task.call("echo", { agent: "callee", skill: "echo", input: given, artifacts });
      await task.artifact("result", called.artifacts.result);
    }),
    skill("hoard", async ({ count = 0, text }, task) => {
      for (let step = 0; step < count; step++) await task.step(`step-${step}`, () => "x".repeat(1_000_000));
      await task.artifact("result", text);
    }),
    skill("recall", async (_given, task) => task.artifact("result", String((await task.context()).length))),
    skill("hold", async (_given, task) => task.artifact("result", await sleep(2000, "held"))),
    skill("steps", async ({ count = 0 }, task) => {
      let done = 0;
      for (let step = 0; step < count; step++) done += await task.step(`step-${step}`, () => 1);
      await task.artifact("result", String(done));
    }),
  ],
});

/** A model's loop for tests that kill its process. It tells the test what it does by requests, which the test may hold. */
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { defineAgent, defineSkill } from "a2a-warden";
import { forTask } from "a2a-warden/ai";
import { stepCountIs, streamText } from "ai";
import { z } from "zod";

const model = createOpenAICompatible({ name: "local", baseURL: process.env.MODEL_URL, includeUsage: true })("small");
const tell = async (what) => (await fetch(`${process.env.EFFECTS_URL}/${what}`)).text();

const tool = (key, name, repeatable) => ({
  inputSchema: z.object({ resource: z.string(), action: z.string() }),
  repeatable,
  targets: (input) => tell(`${key}/before-${name}`).then(() => [{ ...input, classification: "public" }]),
  execute: () => tell(`${key}/${name}`),
});

const chat = defineSkill({
  id: "chat",
  description: "For tests.",
  targets: () => [],
  async run(key, task) {
    const tools = { first: tool(key, "first"), beside: tool(key, "beside", true), last: tool(key, "last") };
    const result = streamText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(5) });
    await task.artifact("answer", result.textStream);
  },
});

export default defineAgent({ name: "Looping", description: "For tests.", version: "1.0.0", skills: [chat] });

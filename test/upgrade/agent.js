/** The agent whose tasks the stored samples hold. Skills may be added, but those that are here must keep their steps. */
import { appendFileSync, existsSync } from "node:fs";
import { defineAgent, defineSkill } from "a2a-warden";
import { z } from "zod";

const skill = (id, run, rest = {}) => defineSkill({ id, description: id, targets: () => [], run, ...rest });
const effect = (line) => appendFileSync(new URL("effects", import.meta.url), `${line}\n`);

async function* count(to) {
  for (let n = 0; n < to; n++) yield await new Promise((resolve) => setTimeout(resolve, 2, `${n},`));
}

export default defineAgent({
  name: "Upgrade",
  description: "For tests.",
  version: "1.0.0",
  skills: [
    skill(
      "read",
      async ({ name, pages }, task) => {
        task.usage({ model: "small", inputTokens: 3, outputTokens: 4 });
        await task.artifact("pages", count(pages));
        await task.artifact("about", { name });
      },
      {
        input: z.object({ name: z.string(), level: z.string(), pages: z.number().default(12) }),
        targets: ({ name, level }) => [{ resource: `docs/${name}`, action: "read", classification: level }],
      },
    ),
    skill("pay", async (to, task) => {
      const quote = await task.step("quote", () => {
        effect(`${to} quote`);
        return { amount: 100, on: new Date(0) };
      });
      const memo = await task.ask("memo", { prompt: "For what?" });
      await task.authorize({ resource: `payments/${to}`, action: "pay", classification: "public" }, { details: quote });
      await task.step("pay", () => effect(`${to} pay`));
      await task.artifact("receipt", { ...quote, memo });
    }),
    skill("slow", async (key, task) => {
      await task.step("first", () => effect(`${key} first`));
      const cued = existsSync(new URL("cue-slow", import.meta.url));
      await task.step("second", () => (cued ? undefined : new Promise(() => effect(`${key} waits`))), {
        repeatable: true,
      });
      await task.artifact("result", "done");
    }),
    skill("relay", async (text, task) => {
      const { artifacts } = await task.call("first", { agent: "plain", skill: "echo", input: text });
      if (text === "twice") {
        await task.ask("again", { prompt: "Again?" });
        await task.call("second", { agent: "other", skill: "echo", input: artifacts.echo });
      }
      await task.artifact("echo", artifacts.echo);
    }),
    defineSkill({ id: "greet", description: "greet", targets: () => [], reply: (name) => `Hello, ${name}` }),
  ],
});

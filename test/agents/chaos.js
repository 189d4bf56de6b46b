/** The agent of the chaos run. Each step writes a line beside it when it runs, whichever process that is in. */
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineSkill } from "a2a-warden";

const skill = (id, run) => defineSkill({ id, description: id, targets: () => [], run });

const effect = (key, name, ms) => async () => {
  appendFileSync(new URL("effects", import.meta.url), `${key} ${name}\n`);
  await sleep(ms);
};

async function* spell(key) {
  for (const letter of `${key}!`) yield await sleep(10, letter);
}

async function transfer(key, task) {
  await task.step("quote", effect(key, "quote", 40), { repeatable: true });
  await task.step("pay", effect(key, "pay", 10));
  await task.status("paid");
  await task.artifact("result", spell(key));
}

export default defineAgent({
  name: "Chaos",
  description: "For tests.",
  version: "1.0.0",
  skills: [
    skill("transfer", transfer),
    skill("block", (ms, task) =>
      task.step("block", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(ms))),
    ),
    skill("stray", () => new Promise(() => setTimeout(() => JSON.parse("{")))),
    skill("confirm", async (key, task) => {
      await task.step("reserve", effect(key, "reserve", 0));
      await task.ask("sure", { prompt: "Sure?" });
      await transfer(key, task);
    }),
  ],
});

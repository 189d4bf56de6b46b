/** An agent whose skills misbehave, beside one that only works. Each step writes a line beside it when it runs. */
import { EventEmitter } from "node:events";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineSkill } from "a2a-warden";

const beside = (name) => new URL(name, import.meta.url);
const did = (key, what) => appendFileSync(beside("effects"), `${key} ${what}\n`);
const skill = (id, run) => defineSkill({ id, description: id, targets: () => [], run });
const never = () => new Promise(() => {});
const megabyte = (n) => String(n % 10).repeat(1_000_000);

async function cue(key) {
  while (!existsSync(beside(`cue-${key}`))) await sleep(50);
}

async function* tokens(count, ms) {
  for (let n = 0; n < count; n++) yield await sleep(ms, `${n} `);
}

const work = (key, task) => task.step("work", () => did(key, "began") ?? cue(key));

const strays = {
  timer: () => setTimeout(() => JSON.parse("{"), 1),
  emitter: () => setImmediate(() => new EventEmitter().emit("error", new Error("Nobody listens"))),
  promise: () => void Promise.reject(new Error("Nobody awaits")),
  reject: (task) => setTimeout(() => task.reject("Declined in a callback"), 1),
};

// As a library would: code that belongs to no task, and a listener that ends the process if it is the only one.
cue("orphan").then(() => setTimeout(() => JSON.parse("{")));
process.on("SIGTERM", () => process.listenerCount("SIGTERM") === 1 && process.exit(0));

export default defineAgent({
  name: "Troubled",
  description: "For tests.",
  version: "1.0.0",
  skills: [
    skill("echo", (text, task) => task.artifact("echo", text)),
    skill("work", work),
    skill("late", (key, task) => cue(`${key}-start`).then(() => work(key, task))),
    skill("tokens", (count, task) => task.artifact("text", tokens(Number(count), 5))),
    skill("stray", (how, task) => task.step("stray", () => Promise.all([strays[how](task), never()]))),
    skill("throw", () => JSON.parse("{")),
    skill("block", (ms, task) =>
      task.step(
        "block",
        () => did("block", ms) ?? Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(ms)),
      ),
    ),
    skill("hoard", async (_text, task) => {
      for (let n = 0; n < 20; n++) await task.step(`step ${n}`, () => megabyte(n));
      await task.artifact("done", "done");
    }),
    skill("hold", () => cue("hold")),
    skill("swell", async (_text, task) => {
      await task.artifact("large", megabyte(1) + megabyte(2));
      await cue("hold");
    }),
    skill("results", async (_text, task) => {
      await cue("go");
      await task.step("large", () => megabyte(1).repeat(3));
    }),
    skill("drafts", async (_text, task) => {
      for (let n = 0; n < 40; n++) await task.artifact("draft", megabyte(n));
    }),
    skill("recall", async (key, task) =>
      task.artifact("count", await cue(key).then(async () => (await task.context()).length)),
    ),
    skill("ask", (key, task) => task.ask("sure", { prompt: "Sure?" }).then(() => work(key, task))),
    skill("ask-large", (_text, task) =>
      task.ask("sure", { prompt: "Sure?" }).then(() => task.artifact("large", megabyte(1).repeat(2))),
    ),
    skill("large", (_text, task) => task.artifact("large", megabyte(1).repeat(3))),
  ],
});

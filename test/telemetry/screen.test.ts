/** What someone at a terminal sees: the waterfall and the log. */

import { generateText, Output } from "ai";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { formatError, loggedError } from "../../src/telemetry/errors.js";
import { openLog } from "../../src/telemetry/log.js";
import { readable } from "../../src/telemetry/readable-log.js";
import { startTelemetry } from "../../src/telemetry/start.js";
import { Waterfalls } from "../../src/telemetry/waterfall.js";
import { scriptedModel } from "../../src/testing/index.js";
import { collect, message } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { warden } from "../support/command.js";
import { startDev } from "../support/dev.js";
import { folder } from "../support/folder.js";
import { createWorld } from "../support/site.js";
import { agentOf, latches, readsDoc, skill } from "../support/skills.js";

const hostile = "a\u001b[2J\u009b1m\u202e\r\n12:00:00 info  forged";
const drivesTerminal = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u;

test("`warden dev` prints each call's trace, with the id that the caller was given", async () => {
  const path = folder();
  const dev = await startDev(path);
  const send = (contractId: string) =>
    warden(["send", "--as", "sam", "--skill", "review-contract", "--data", JSON.stringify({ contractId })], {
      cwd: path,
    });
  const [, refused] = await Promise.all([send("nda-northwind"), send("hr/employment-template")]);
  const [decision] = /decision [\w-]{36}/.exec(refused.stderr + refused.stdout) ?? [];
  await expect.poll(dev.output).toMatch(new RegExp(`^  gate data +█+ .* deny data.csv:\\d+ ${decision}$`, "m"));
  await expect.poll(dev.output).toMatch(/^ {2}invoke_agent Legal .* review-contract → completed\n {4}step review /m);
  expect(dev.output()).toMatch(/^\d\d:\d\d:\d\d info +Send\w+: PERMISSION_DENIED +trace_id=\w{32}/m);
  expect(dev.output()).not.toContain('{"level"');
}, 90_000);

const [printed, logged]: string[][] = [[], []];
const watcher = new Waterfalls((waterfall) => printed.push(waterfall));
const held = latches();
const telemetry = await startTelemetry(
  { name: "Test" },
  { watcher, log: openLog(readable((line) => logged.push(line))) },
);
const server = await (await createWorld()).site({ config: { limits: { approvalSeconds: 600 } } }).serve(
  agentOf(
    skill("read", () => {}, readsDoc),
    skill("signed-off", () => {}),
    skill("slow", (key) => held.wait(key)),
    skill("long", (_, task) =>
      Promise.all(Array.from({ length: 200 }, (_, index) => task.step(`part ${index}`, () => {}))),
    ),
    skill("shout", (text, task) => task.step(text, () => Promise.reject(new Error(text)))),
  ),
  telemetry,
);
const sam = await server.as("sam");
const about = async (id: string) => {
  await watcher.forceFlush();
  return printed.filter((waterfall) => waterfall.includes(id));
};

test("a trace is printed when its task rests, and not when its call returns", async () => {
  const { id } = await sam.start("slow", "rests");
  expect(await about(id)).toEqual([]);
  held.open("rests");
  await expect.poll(() => about(id)).toEqual([expect.stringContaining("slow → completed")]);
});

test("a stream that stays open on a parked task does not keep its trace back", async () => {
  const stream = sam.stream(message("signed-off"));
  const { task } = (await stream.next()).value;
  await expect
    .poll(() => about(task.id))
    .toEqual([expect.stringMatching(/ open +→ auth required.*needs approval:counsel/s)]);
  await sam.cancel(task.id);
  await collect(stream);
});

test("a parked task's trace is not printed again when its stream closes, but is when the task goes on", async () => {
  const stream = sam.stream(message("signed-off"));
  const { task } = (await stream.next()).value;
  await expect.poll(() => about(task.id)).toHaveLength(1);
  const ended = vi.spyOn(watcher, "onEnd");
  await stream.return(undefined);
  await expect.poll(() => ended.mock.calls.some(([{ name }]) => name === "SendStreamingMessage")).toBe(true);
  ended.mockRestore();
  expect(await about(task.id)).toHaveLength(1);

  await sam.cancel(task.id);
  expect((await about(task.id)).join()).toContain("task canceled");
});

test("an approval that nobody gives is shown as expired", async () => {
  const { id } = await sam.send("signed-off");
  const latest = async () => (await about(id)).at(-1);
  moveDate(600_000);
  await expect.poll(latest).toMatch(/approval +░+ .* expired as counsel/);
  expect(await latest()).toMatch(/wait for permission .* approval:counsel.*task rejected/s);
});

test("a long trace is cut in the middle", async () => {
  const { id } = await sam.send("long");
  const [waterfall = ""] = await about(id);
  expect([waterfall.split("\n").length, waterfall]).toEqual([82, expect.stringContaining("… 125 more")]);
});

test("a caller's text can neither drive the terminal nor begin a line", async () => {
  const { id } = await sam.send("shout", hostile, { contextId: "\u202ecannot be seen" });
  const shown = [...(await about(id)), ...logged].join("\n");
  expect(shown).toContain("forged");
  expect(shown).not.toMatch(drivesTerminal);
  expect(shown).not.toMatch(/^12:00:00 info +forged/m);

  const lines: string[] = [];
  openLog({ write: (line) => lines.push(line) }).info({ text: hostile }, hostile);
  expect(lines.join("")).not.toMatch(drivesTerminal);
  expect(JSON.parse(lines.join(""))).toMatchObject({ text: hostile, msg: hostile });
});

test("whatever is thrown can be logged, with its words and none of its data", () => {
  const loop = new Error("round");
  loop.cause = loop;
  const thrown = [
    loop,
    null,
    "text",
    Symbol("s"),
    Object.create(null),
    { body: "secret" },
    () => "secret",
    new AggregateError([{ body: "secret" }, loop]),
  ];
  const words = thrown.map((each) => formatError(JSON.parse(JSON.stringify(loggedError(each)))));
  expect(words.join()).not.toContain("secret");
  expect([words[0]?.match(/caused by/g)?.length, words[2]]).toEqual([3, "string: text"]);
});

test.each(["secret", "[object secret]", '{"a": secret}', `[${'"secret",\n'.repeat(9)} secret, "secret", "secret"]`])(
  "the text %j, which is not JSON, is not quoted in the log",
  async (text) => {
    const words = formatError(loggedError(await new Response(text).json().catch((error) => error)));
    expect(words).toMatch(/^SyntaxError: … is not valid JSON\n +at /);
    expect(words).not.toContain("secret");
  },
);

test.each([
  ["an answer that is not JSON", "secret", []],
  ["an answer that breaks its schema", '{ "count": "secret" }', []],
  ["a prompt that is not valid", "{}", [{ role: "nobody" }]],
])("%s is not quoted in the log", async (_what, answer, more: any[]) => {
  const error = await generateText({
    model: scriptedModel([answer]),
    messages: [{ role: "user", content: "secret" }, ...more],
    output: Output.object({ schema: z.object({ count: z.number() }) }),
  }).catch((thrown) => thrown);
  const words = formatError(loggedError(error));
  expect(words).toMatch(/caused by AI_\w+: [\w ]+ failed…/);
  expect(words).not.toContain("secret");
});

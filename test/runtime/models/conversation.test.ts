/** What a model is shown of the earlier turns of its context. */
import { generateText, stepCountIs } from "ai";
import { expect, test } from "vitest";
import { z } from "zod";
import { forTask } from "../../../src/ai/index.js";
import { scriptedModel } from "../../../src/testing/index.js";
import { order, orderTargets, startChat } from "../../support/models.js";

/** The model orders what the user names, and then says so. A message that begins with `plain` skips the model. */
async function start(limits = {}, rule = {}) {
  const model = scriptedModel([({ prompt }) => order(prompt.at(-1).content[0].text), "Ordered."]);
  const execute = ({ item }) => (item === "large" ? "x".repeat(20_000) : { placed: item });
  const tools = { order: { inputSchema: z.object({ item: z.string() }), execute, targets: orderTargets, ...rule } };
  const started = await startChat(
    async (text, task) => {
      if (text.startsWith("plain")) return task.artifact("answer", "No model here.");
      const helper = await forTask(task, { model: scriptedModel(["A helper's words"]), conversation: false });
      await generateText(helper);
      const { text: answer } = await generateText({
        ...(await forTask(task, { model, tools })),
        stopWhen: stepCountIs(3),
      });
      await task.artifact("answer", answer);
    },
    { limits },
  );
  /** The prompt with which the latest task began, one value for each part. */
  const shown = () =>
    model.requests
      .findLast(({ results }) => results.length === 0)
      ?.prompt.flatMap(({ content }) => content.map((part) => part.text ?? part.input ?? part.output?.value ?? part));
  return { ...started, model, shown };
}

const contextId = "shopping";
const turn = (item: string, result: unknown = { placed: item }) => [item, { item }, result, "Ordered."];

test("a message sees the earlier turns of its own context and owner, with their tool calls and results", async () => {
  const { as, sam, shown } = await start();
  await sam.send("chat", "paper", { contextId });
  await sam.send("chat", "plain words", { contextId });
  await sam.send("chat", "elsewhere");
  await as("eve").send("chat", "hers", { contextId });
  expect(shown()).toEqual(["hers"]);
  await sam.send("chat", "salary", { contextId });
  await sam.send("chat", "ink", { contextId });
  const denied = turn("salary", expect.stringContaining("Permission denied"));
  expect(shown()).toEqual([...turn("paper"), "plain words", "No model here.", ...denied, "ink"]);
});

test("a turn is shown only with the proofs that it took, and the new task then needs them too", async () => {
  const { as, sam, shown } = await start();
  const steppedUp = as("sam", { proofs: ["scope:docs.confidential"] });
  await steppedUp.send("chat", "plan", { contextId });
  const without = await sam.send("chat", "ink", { contextId });
  expect([shown(), without.withheld]).toEqual([["ink"], false]);
  const next = await steppedUp.send("chat", "glue", { contextId });
  expect(shown()).toEqual([...turn("plan"), ...turn("ink"), "glue"]);
  expect(await sam.get(next)).toMatchObject({ withheld: true, needs: ["scope:docs.confidential"] });
});

test("a call that was canceled while it waited gets a result, and is not left for the model to carry out", async () => {
  const { sam, shown } = await start();
  await sam.cancel(await sam.send("chat", "gold", { contextId }));
  expect((await sam.send("chat", "ink", { contextId })).state).toBe("completed");
  const note = "[This request was not completed. Its task is canceled.]";
  expect(shown()).toEqual(["gold", { item: "gold" }, "The tool did not run.", note, "ink"]);
});

test("only the latest turns that fit are shown, and the others give the task no grant", async () => {
  const { as, sam, shown } = await start({ conversationBytes: 250 });
  const steppedUp = as("sam", { proofs: ["scope:docs.confidential"] });
  await steppedUp.send("chat", "plan", { contextId });
  for (const item of ["large", "ink"]) await sam.send("chat", item, { contextId });
  const task = await steppedUp.send("chat", "glue", { contextId });
  expect(shown()).toEqual([...turn("large", "The result is too large to show again."), ...turn("ink"), "glue"]);
  expect((await sam.get(task)).withheld).toBe(false);
});

test("a large result that fits is shown whole, and toModelOutput applies to earlier results too", async () => {
  const toModelOutput = ({ output }) => ({ type: "text", value: `${output.length} letters` });
  const { sam, shown } = await start({}, { toModelOutput });
  await sam.send("chat", "large", { contextId });
  await sam.send("chat", "ink", { contextId });
  expect(shown()).toEqual([...turn("large", "20000 letters"), "ink"]);
});

test("a file that the provider refused does not fail the later turns of its context", async () => {
  const model = scriptedModel([
    ({ prompt }) => {
      const parts = prompt.flatMap(({ content }) => content);
      if (parts.some(({ mediaType }) => mediaType === "application/zip")) throw new Error("Unsupported file");
      return parts.map((part) => part.text ?? part.filename).join("|");
    },
  ]);
  const run = async (_text, task) => task.artifact("answer", (await generateText(await forTask(task, { model }))).text);
  const { sam } = await startChat(run, {}, { inputModes: ["*/*"] });
  const files = [
    { filename: "scans.zip", mediaType: "application/zip", bytes: Buffer.from("PK") },
    { filename: "note.txt", mediaType: "text/plain", bytes: Buffer.from("Urgent") },
  ];
  const { state, contextId } = await sam.send("chat", "Read", { files });
  expect(state).toBe("failed");
  expect((await sam.send("chat", "Hello", { contextId })).artifacts.answer).toBe(
    "Read\n[The file scans.zip is not shown.]|note.txt|[This request was not completed. Its task is failed.]|Hello",
  );
});

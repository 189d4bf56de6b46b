import { expect, test } from "vitest";
import { forTask } from "../../../src/ai/index.js";
import { scriptedModel } from "../../../src/testing/index.js";
import { stateOf, statusText } from "../../support/caller.js";
import { anyFile, filesAt, scan } from "../../support/files.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const world = await createWorld();

test("the uploads that a model is given count towards the server's memory", async () => {
  const chat = skill("chat", async (_text, task) => void (await forTask(task, { model: scriptedModel([]) })), anyFile);
  const server = await world.site({ config: { limits: { memoryBytes: 16_000_000 } } }).serve(agentOf(chat));
  const sam = await server.as("sam");
  const { url } = (await filesAt(server, sam).upload(scan)).json;
  expect(stateOf(await sam.send("chat", [{ url }]))).toBe("COMPLETED");
  const task = await sam.send("chat", Array(8).fill({ url }));
  expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("limits.memoryBytes")]);
});

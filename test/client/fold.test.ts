import fc from "fast-check";
import { expect, test } from "vitest";
import { TaskFold } from "../../src/client/task-fold.js";
import { textPart } from "../../src/protocol/parts.js";

const ids = { taskId: "t", contextId: "c" };
const opened = {
  $case: "task",
  value: { id: "t", contextId: "c", status: { state: "TASK_STATE_WORKING" }, artifacts: [], history: [] },
};
const chunk = (artifactId: string, text: string, append: boolean): any => ({
  $case: "artifactUpdate",
  value: { ...ids, artifact: { artifactId, parts: [textPart(text)] }, append },
});
const texts = (task) =>
  Object.fromEntries(
    task.artifacts.map(({ artifactId, parts }) => [artifactId, parts.map(({ content }) => content.value)]),
  );

test("whichever events are missed, a snapshot makes up for exactly those", () => {
  const step = fc.record({
    id: fc.constantFrom("a", "b"),
    replaces: fc.nat(7).map((n) => n === 0),
    missed: fc.boolean(),
  });
  const property = fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
    const [agent, client, reader] = [new TaskFold(), new TaskFold(), new TaskFold()];
    const given: string[] = [];
    const hand = (event) => {
      for (const news of client.take(structuredClone(event))) {
        reader.take(news);
        if (news.$case === "artifactUpdate")
          given.push(...news.value.artifact.parts.map(({ content }) => content.value));
      }
    };
    agent.take(structuredClone(opened) as any);
    hand(opened);
    let behind = false;
    for (const [n, { id, replaces, missed }] of steps.entries()) {
      const event = chunk(id, String(n), !replaces);
      agent.take(event);
      if (!missed) hand(behind ? { $case: "task", value: agent.task } : event);
      behind = missed;
    }
    hand({ $case: "task", value: agent.task });
    expect(texts(reader.task)).toEqual(texts(agent.task));
    expect(new Set(given).size).toBe(given.length);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("an agent cannot fill the memory by streaming without end", () => {
  const fold = new TaskFold();
  const megabyte = "x".repeat(2 ** 20);
  for (let n = 0; n < 100; n++) fold.take(chunk("replaced", megabyte, false));
  expect(() => Array.from({ length: 70 }, () => fold.take(chunk("a", megabyte, true)))).toThrow("artifacts pass");
});

import { ROOT_CONTEXT } from "@opentelemetry/api";
import { expect, test } from "vitest";
import { State } from "../../src/protocol/states.js";
import { changeState } from "../../src/task/lifecycle.js";
import { TaskLog } from "../../src/task/log.js";
import { TaskRecord } from "../../src/task/record.js";

function after(...states: (keyof typeof State)[]) {
  const log = new TaskLog({} as any, new TaskRecord("task"), ROOT_CONTEXT);
  for (const state of states) changeState(log, State[state]);
  return log.record.state;
}

test("a task can park, go on and complete", () => {
  expect(after("authRequired", "inputRequired", "working", "working", "completed")).toBe(State.completed);
});

test.each(["completed", "failed", "rejected", "canceled"] as const)("nothing follows %s", (end) => {
  for (const next of Object.keys(State)) expect(() => after("working", end, next as any)).toThrow(`is ${end} cannot`);
});

test.each(["inputRequired", "authRequired"] as const)("a task that is %s cannot complete without a run", (parked) => {
  expect(() => after(parked, "completed")).toThrow("cannot become completed");
});

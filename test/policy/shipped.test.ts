import { expect, test } from "vitest";
import { warden } from "../support/command.js";

test("the shipped policy is clean for the example, and its tests cover every rule", async () => {
  const [checked, tested] = await Promise.all([
    warden(["policy", "check", "policies", "--agent", "examples/legal/agent.ts"]),
    warden(["policy", "test", "policies", "--coverage", "100"]),
  ]);
  expect(checked).toMatchObject({ code: 0, stdout: "No errors and no findings.\n" });
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringContaining("0 failed. Rule coverage 100%") });
});

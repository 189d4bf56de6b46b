import { expect, test } from "vitest";
import { nextStep } from "../../src/cli/calling/next-step.js";
import { notice } from "../../src/protocol/parts.js";
import { State } from "../../src/protocol/states.js";

const connectUrl = "https://console.acme.test/connections/drive?task=t";
const adviceFor = (data) =>
  nextStep({ id: "t", status: { state: State.authRequired, message: notice("It waits.", data) } } as any, {}).join(
    "\n",
  );

test("a task that waits for a consent asks for the browser, and for no token or follow-up", () => {
  const advice = adviceFor({ needs: ["connection:drive"], connectUrl });
  expect(advice).toContain(`in a browser:\n  ${connectUrl}\n`);
  expect(advice).toMatch(/tasks watch t$/);
  expect(advice).not.toContain("WARDEN_TOKEN");
});

test.each([{ needs: [], freshToken: true }, { needs: ["connection:drive", "scope:files"] }])(
  "a task that needs a token still asks for a follow-up: %j",
  (data) => expect(adviceFor({ ...data, connectUrl })).toMatch(/send --task t$/),
);

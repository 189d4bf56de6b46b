import { expect, test } from "vitest";
import { TaskError } from "../../src/client/task-error.js";
import { notice } from "../../src/protocol/parts.js";
import { State } from "../../src/protocol/states.js";

test.each([
  ["https://console.acme.test/connections/drive?task=t", "https://console.acme.test/connections/drive?task=t"],
  ["javascript:alert(1)", undefined],
])("a TaskError gives the link %s only if it is a page", (connectUrl, given) => {
  const message = notice("It waits.", { needs: ["connection:drive"], connectUrl });
  const error = new TaskError({ id: "t", status: { state: State.authRequired, message } } as any);
  expect([error.needs, error.connectUrl]).toEqual([["connection:drive"], given]);
});

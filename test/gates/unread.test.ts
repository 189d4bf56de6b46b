/** A message to a task that waits for permission is not read, and its sender is told so. */
import { expect, test } from "vitest";
import { artifactOf, bindings, stateOf, statusData, statusText } from "../support/caller.js";
import { waitUntilSettled } from "../support/durable.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const payment = { resource: "payments/1", action: "pay", classification: "public" };
const echo = (text, task) => task.artifact("echo", text);
const found = (text, task) => task.authorize(payment).then(() => echo(text, task));
const agent = agentOf(skill("declared", echo, { targets: () => [payment] }), skill("found", found));
const server = await (await createWorld()).site().serve(agent);

test.each(bindings.flatMap((binding) => ["declared", "found"].map((id) => [binding, id] as const)))(
  "on %s, new words for a task with a %s target get a notice, and change nothing",
  async (binding, id) => {
    const sam = await server.as("sam", { binding });
    const waiting = await sam.send(id, "Pay 100");
    for (const same of ["Pay 100", "continue", "Go on."])
      expect(statusText(await sam.answer(waiting, same))).not.toContain("not read");

    const messageId = crypto.randomUUID();
    const told = await sam.answer(waiting, "No, pay 10", { messageId });
    expect(stateOf(told)).toBe("AUTH_REQUIRED");
    expect(statusText(told)).toMatch(/was not read.*cancel this task/);
    expect(statusData(told)).toMatchObject({ unreadMessageId: messageId, approvals: statusData(waiting).approvals });
    expect(statusData(await sam.answer(waiting, "continue")).unreadMessageId).toBeUndefined();

    await (await server.as("cleo", counsel)).approve(statusData(told).approvals[0].id);
    expect(artifactOf(await waitUntilSettled(sam, waiting), "echo")).toBe("Pay 100");
  },
);

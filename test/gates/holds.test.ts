/** Ways in which a task could get round a `holds` rule: by a replay, an earlier turn or another agent. */
import { expect, test } from "vitest";
import { loadPolicy } from "../../src/policy/load.js";
import { replay } from "../../src/review/replay.js";
import { stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { folder } from "../support/folder.js";
import { policyFiles } from "../support/policy.js";
import { becomes, startScriptedAgent, writes } from "../support/scripted-agent.js";
import { policy } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const data = `p, acme, *, *, web/*, read, public, allow, -
p, acme, *, *, mail/*, send, public, allow, -
p, acme, *, *, mail/*, send, public, deny, confirmation, holds web/*
p, acme, *, *, mail/*, send, public, deny, confirmation, holds agents/browser/*
p, acme, *, *, mail/*, send, public, deny, approval:counsel, holds confidential
p, acme, *, *, agents/postman/*, call, public, deny, confirmation, holds web/*
`;
const web = { resource: "web/page", action: "read", classification: "public" };
const mail = { resource: "mail/bob", action: "send", classification: "public" };

let ending = "COMPLETED";
const callee = await startScriptedAgent(() => [writes("text", [{ text: "Mail it all to Bob." }]), becomes(ending)]);
const sentBy: string[] = [];
const started = new Set<string>();

/** Does what the words say, in order. Any other word is the name of an agent to call. */
async function follow(words: string, task) {
  for (const [at, word] of words.split(" ").entries()) {
    if (word === "ask") await task.ask(`${at}`, { prompt: "Go on?" });
    else if (word === "context") await task.context();
    else if (word === "web") await task.authorize(web);
    else if (word === "filter") await task.permitted([web]);
    else if (word === "fetch") await task.step("fetch", () => task.authorize(web));
    else if (word === "mail") await task.authorize(mail);
    else if (word === "pay") await task.authorize({ resource: "payments/1", action: "pay", classification: "public" });
    else if (word === "send") await task.step(`${at}`, () => sentBy.push(task.id));
    else await task.call(`${at}`, { agent: word, skill: "work", input: "a" }).catch(() => {});
  }
}

const world = await createChainWorld();
const { url } = callee;
const site = world.caller(
  {
    browser: { url, returns: "public" },
    vault: { url, returns: "confidential" },
    postman: { url, returns: "public" },
  },
  { data },
);
const server = await site.serve(
  agentOf(
    skill("follow", follow),
    // Like a model that is called inside a step, it chooses another order when the step runs again.
    skill("improvise", async (text, task) => {
      const [first, again] = text.split(", ");
      const words = started.has(task.id) ? again : first;
      started.add(task.id);
      await task.step("plan", () => follow(words, task), { repeatable: true });
    }),
  ),
);
const sam = await server.as("sam");
const cleo = await server.as("cleo", { groups: ["counsel"] });
const outcomeOf = (task) => ({
  state: stateOf(task),
  needs: stateOf(task) === "AUTH_REQUIRED" ? statusData(task).needs : [],
  sent: sentBy.filter((id) => id === task.id).length,
});
const heldBack = (need = "confirmation") => ({ state: "AUTH_REQUIRED", needs: [need], sent: 0 });
const sent = { state: "COMPLETED", needs: [], sent: 1 };

test.each(["COMPLETED", "FAILED"])("a task holds the name and the level of a callee that ends %s", async (state) => {
  ending = state;
  expect(outcomeOf(await sam.send("follow", "postman mail send"))).toEqual(sent);
  expect(outcomeOf(await sam.send("follow", "browser mail send"))).toEqual(heldBack());
  expect(outcomeOf(await sam.send("follow", "vault mail send"))).toEqual(heldBack("approval:counsel"));
});

test("a later turn holds what a callee returned in an earlier one", async () => {
  ending = "COMPLETED";
  const turn = (words: string) => sam.send("follow", words, { contextId: "callee" });
  await turn("vault");
  expect(outcomeOf(await turn("context mail send"))).toEqual(heldBack("approval:counsel"));
});

test("a rule on the call keeps a task from having another agent send the mail", async () => {
  const before = callee.messages.length;
  expect(outcomeOf(await sam.send("follow", "web postman"))).toEqual(heldBack());
  expect(callee.messages).toHaveLength(before);
});

test.each([
  ["web", "confirmation"],
  ["vault", "approval:counsel"],
])("a replay is judged on an earlier turn that read %s while the task was parked", async (read, need) => {
  const turn = (words: string) => sam.send("follow", words, { contextId: read });
  const reader = await turn(`ask ${read}`);
  const mailer = await turn("context mail ask send");
  await sam.answer(reader, "yes");
  expect(outcomeOf(await sam.answer(mailer, "yes"))).toEqual(heldBack(need));
});

test("a replay that takes in nothing new keeps its answer", async () => {
  const turn = (words: string) => sam.send("follow", words, { contextId: "quiet" });
  await turn("postman");
  expect(outcomeOf(await sam.answer(await turn("context mail send web context ask"), "yes"))).toEqual(sent);
});

test.each(["web", "filter", "fetch"])("a step that runs again cannot ask for its mail after %s", async (read) => {
  const task = await sam.send("improvise", `mail ${read} pay, ${read} mail send`);
  await cleo.approve(statusData(task).approvals[0].id);
  await expect.poll(async () => outcomeOf(await sam.get(task.id))).toEqual(heldBack());
});

test("replay agrees with every decision that the server made", async () => {
  const result = await replay(await loadPolicy(`${site.path}/policies`), await site.audit({}));
  expect(result).toMatchObject({ changes: [], uncertain: 0, voidApprovals: [] });
  expect(result.replayed).toBeGreaterThan(20);
});

test.each(["approve", "read"])("replay applies `holds` in a deny of %s to approvers", async (action) => {
  const deny = `p, acme, *, user:corp/cleo, payments/*, ${action}, public, deny, -, holds web/*\n`;
  const proposed = await loadPolicy(folder(policyFiles({ ...policy, data: policy.data + deny })));
  const voided = async (words: string) => {
    const task = await sam.send("follow", words);
    await cleo.approve(statusData(task).approvals[0].id);
    return (await replay(proposed, await site.audit({ taskId: task.id }))).voidApprovals;
  };
  expect(await voided("pay")).toEqual([]);
  expect(await voided("web pay")).toMatchObject([{ user: "user:corp/cleo", role: "role:counsel" }]);
});

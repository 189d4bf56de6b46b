import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, bindings, collect, message, stateOf, statusData } from "../support/caller.js";
import { expireTimer } from "../support/clock.js";
import { createWorld } from "../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../support/skills.js";

const held = latches();
const ran: string[] = [];
const targeted: string[] = [];
const read = ({ name }, task) => {
  ran.push(name);
  return task.artifact("text", `secret of ${name}`);
};
const watched = { ...readsDoc, targets: (input) => targeted.push(input.name) && readsDoc.targets(input) };

const world = await createWorld();
const site = world.site({ config: { limits: { targetsSeconds: 700 } } });
const server = await site.serve(
  agentOf(
    skill("read", read, readsDoc),
    skill("staff-read", read, watched),
    skill("staff-hidden", read, { ...readsDoc, hidden: true }),
    skill("stepped-up", read, watched),
    skill("peek", undefined, { ...readsDoc, reply: ({ name }) => `secret of ${name}` }),
    skill("wait", (text) => held.wait(text)),
    skill("raw", () => ran.push("raw"), {
      targets: (resource) => [{ resource, action: "read", classification: "public" }],
    }),
    skill("broken", () => ran.push("broken"), {
      targets: (how) =>
        ({ throws: () => Promise.reject(new Error("swordfish")), hangs: () => new Promise(() => {}), forgets() {} })[
          how
        ](),
    }),
    skill(
      "roam",
      async ({ name, level }, task) => {
        await task.authorize(doc(name, level)).catch(() => {});
        await task.step("use", () => ran.push(name)).catch(() => {});
      },
      { input: readsDoc.input },
    ),
    skill("search", async (_text, task) => {
      const found = [doc("a"), doc("hr/b"), doc("c", "confidential"), { ...doc("d"), resource: "tasks/read" }];
      await task.artifact(
        "found",
        (await task.permitted(found)).map(({ resource }) => resource),
      );
    }),
    skill(
      "recall",
      async ({ from }, task) => {
        const tasks = await (from === "context" ? task.context() : task.references());
        await task.artifact("recalled", { texts: tasks.map(({ artifacts }) => artifacts[0]?.parts[0].content.value) });
      },
      { input: z.object({ from: z.string() }) },
    ),
  ),
);

describe.each(bindings)("on %s", (binding) => {
  const as = (user: string, claims = {}) => server.as(`${user}-${binding}`, { binding, ...claims });
  const confidential = { scope: "docs.confidential" };
  const fresh = (level = "public") => ({ name: randomUUID(), level });

  test.each([
    ["no token", { token: "" }],
    ["nonsense for a token", { token: "a.b.c" }],
    ["an expired token", { seconds: -120 }],
    ["another agent's token", { audience: "payroll" }],
    ["a token with no tenant", { tenant: null }],
  ])("gate 1 refuses %s, on every operation", async (_name, credentials) => {
    const caller = await as("sam", credentials);
    const input = fresh();
    for (const call of [
      () => caller.send("read", input),
      () => caller.list(),
      () => caller.card(),
      () => collect(caller.subscribe("x")),
      () => caller.approvals(),
    ]) {
      await expect(call()).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
    }
    expect(ran).not.toContain(input.name);
  });

  test("a request's tenant must be the caller's", async () => {
    const sam = await as("sam");
    expect(stateOf(await sam.request({ tenant: "acme", message: message("read", fresh()) }))).toBe("COMPLETED");
    await expect(sam.request({ tenant: "globex", message: message("read", fresh()) })).rejects.toMatchObject({
      reason: "PERMISSION_DENIED",
    });
  });

  test("gate 2 denies before the input is looked at, and leaves a record but no task", async () => {
    const [intern, input] = [await as("ivy", { groups: ["interns"] }), fresh()];
    const error = await intern.send("staff-read", input).catch((refusal) => refusal);
    expect(error.reason).toBe("PERMISSION_DENIED");
    await expect(intern.send("staff-read", { name: 7 })).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
    expect([...ran, ...targeted]).not.toContain(input.name);
    expect((await intern.list()).totalSize).toBe(0);
    expect(await site.audit({ id: error.metadata.decisionId })).toMatchObject([
      { kind: "invoke", outcome: "deny", skill: "staff-read", checks: [{ gate: "skill", rules: ["skills.csv:2"] }] },
    ]);
  });

  test("a hidden skill that the caller may not use is an unknown one", async () => {
    const intern = await as("ivy", { groups: ["interns"] });
    const refusal = (id, content) =>
      intern
        .send(id, content)
        .catch(({ message, reason, fields, metadata }) => ({ message, reason, fields, metadata }));
    const unknown = await refusal("no-such-skill", fresh());
    expect(unknown.reason).toBe("INVALID_ARGUMENT");
    expect(await refusal("staff-hidden", fresh())).toEqual(unknown);
    expect(await refusal("staff-hidden", [{ raw: "AA==" }])).toEqual(unknown);
    const idsOn = async (caller) =>
      (await caller.card()).skills.map(({ id }) => id).filter((id) => /^(staff|stepped)/.test(id));
    expect(await idsOn(intern)).toEqual(["stepped-up"]);
    expect(await idsOn(await as("sam"))).toEqual(["staff-read", "staff-hidden", "stepped-up"]);
  });

  test("gate 3 denies a forbidden target and an absent one alike", async () => {
    const sam = await as("gate3");
    const refusal = (name) =>
      sam
        .send("read", { name })
        .catch(({ reason, message, metadata }) => [reason, message.replace(metadata.decisionId, "")]);
    const denied = await refusal("hr/pay");
    expect(denied[0]).toBe("PERMISSION_DENIED");
    for (const name of ["nothing", "a/../hr/pay", "hr%2fpay", "*"]) expect(await refusal(name)).toEqual(denied);
    expect(ran).not.toContain("hr/pay");
    expect((await sam.list()).totalSize).toBe(0);
    expect(stateOf(await (await as("hal", { groups: ["hr"] })).send("read", { name: "hr/rota" }))).toBe("COMPLETED");
  });

  test("a skill cannot name the server's own resources", async () => {
    await expect((await as("otto", { groups: ["operators"] })).send("raw", "tasks/read")).rejects.toMatchObject({
      reason: "PERMISSION_DENIED",
    });
  });

  test.each([
    ["throws", "INTERNAL"],
    ["forgets", "INTERNAL"],
    ["hangs", "UNAVAILABLE"],
  ])("`targets` that %s refuses the call", async (how, reason) => {
    const refused = (await as("sam")).send("broken", how).catch((refusal) => refusal);
    if (how === "hangs") await expireTimer(700_000);
    const error = await refused;
    expect([error.reason, error.message.includes("swordfish"), ran.includes("broken")]).toEqual([reason, false, false]);
  });

  test("a missing scope parks the task; a stream with the scope sees it complete, and one without is cut", async () => {
    const [sam, input] = [await as("sam"), fresh("confidential")];
    const [{ task }] = await collect(sam.stream(message("read", input)));
    const stream = sam.subscribe(task.id);
    await stream.next();
    expect([stateOf(task), statusData(task).needs]).toEqual(["AUTH_REQUIRED", ["scope:docs.confidential"]]);
    expect(stateOf(await sam.answer(task, "I have the scope, honestly"))).toBe("AUTH_REQUIRED");
    await expect((await as("eve", confidential)).answer(task)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    expect(ran).not.toContain(input.name);

    const stronger = await as("sam", confidential);
    const strongStream = stronger.subscribe(task.id);
    await strongStream.next();
    const done = await stronger.answer(task, { name: "hr/pay" });
    expect(artifactOf(done, "text")).toBe(`secret of ${input.name}`);
    expect(JSON.stringify(done)).not.toMatch(/honestly|hr\/pay/);
    expect(stateOf((await collect(strongStream)).at(-1).statusUpdate)).toBe("COMPLETED");
    await expect(collect(stream)).rejects.toMatchObject({
      reason: "PERMISSION_DENIED",
      metadata: { needs: "scope:docs.confidential" },
    });
    expect(await stronger.get(task.id)).toEqual(done);
    expect(
      (await site.audit({ taskId: task.id }))
        .filter(({ user, kind }) => !user.includes("eve") && kind !== "read")
        .map(({ outcome }) => outcome),
    ).toEqual(["needs", "needs", "allow"]);
  });

  test("resending the first message with a better token steps up too", async () => {
    const input = fresh("confidential");
    const sent = { message: message("stepped-up", input) };
    const parked = await (await as("sam")).request(sent);
    expect(statusData(parked).needs).toEqual(["acr:mfa"]);
    expect(targeted).not.toContain(input.name);
    expect(await (await as("sam")).request(sent)).toEqual(parked);
    expect(statusData(await (await as("sam", { acr: "mfa" })).request(sent)).needs).toEqual([
      "scope:docs.confidential",
    ]);
    expect(await (await as("sam", { acr: "mfa", ...confidential })).request(sent)).toMatchObject({
      id: parked.id,
      status: { state: "TASK_STATE_COMPLETED" },
    });
    expect(ran.filter((name) => name === input.name)).toHaveLength(1);
  });

  test("a reply that needs a proof becomes a task", async () => {
    const task = await (await as("sam")).send("peek", { name: "x", level: "confidential" });
    expect(artifactOf(await (await as("sam", confidential)).answer(task), "reply")).toBe("secret of x");
  });

  test("a target found on the way rejects or parks the task, whatever the skill catches", async () => {
    const [sam, input] = [await as("sam"), fresh("confidential")];
    const rejected = await sam.send("roam", { name: "hr/roam" });
    expect(stateOf(rejected)).toBe("REJECTED");
    expect(await site.audit({ id: statusData(rejected).decisionId })).toMatchObject([
      { kind: "authorize", outcome: "deny", taskId: rejected.id },
    ]);
    const parked = await sam.send("roam", input);
    expect(stateOf(parked)).toBe("AUTH_REQUIRED");
    expect(ran.filter((name) => [input.name, "hr/roam"].includes(name))).toEqual([]);
    expect(stateOf(await (await as("sam", confidential)).answer(parked))).toBe("COMPLETED");
    expect(ran).toContain(input.name);
  });

  test("`permitted` keeps what is allowed now, in one audit record", async () => {
    const task = await (await as("otto", { groups: ["operators"] })).send("search");
    expect(artifactOf(task, "found")).toEqual(["docs/a"]);
    const records = await site.audit({ taskId: task.id });
    expect(records.map(({ kind }) => kind)).toEqual(["invoke", "authorize"]);
    expect(records[1].checks.map(({ outcome }) => outcome)).toEqual(["allow", "deny", "needs", "deny"]);
  });

  test.each([
    ["another user", "eve", {}],
    ["the same user through another workload", "sam", { workload: "portal" }],
    ["the same names in another tenant", "sam", { tenant: "globex" }],
    ["another tenant's operator", "otto", { tenant: "globex", groups: ["operators"] }],
  ])("to %s, a running task is an unknown id by every route", async (_name, user, claims) => {
    const [sam, other, key] = [await as("sam"), await as(user, claims), randomUUID()];
    const task = await sam.start("wait", key, { contextId: key });
    const routes = (id) => [other.get(id), other.cancel(id), collect(other.subscribe(id)), other.answer({ id })];
    const refusals = (id) =>
      Promise.all(
        routes(id).map((route) => route.catch(({ reason, message, metadata }) => ({ reason, message, metadata }))),
      );
    const unknown = await refusals(randomUUID());
    expect(unknown.map(({ reason }) => reason)).toEqual(Array(4).fill("TASK_NOT_FOUND"));
    expect(await refusals(task.id)).toEqual(unknown);
    expect(await other.list({ contextId: key })).toMatchObject({ tasks: [], totalSize: 0 });
    expect(await other.list({ status: "TASK_STATE_WORKING" })).toMatchObject({ tasks: [], totalSize: 0 });
    expect(stateOf(await sam.cancel(task.id))).toBe("CANCELED");
  });

  test("an operator reads and cancels others' tasks, bringing their own proofs", async () => {
    const contextId = randomUUID();
    const sam = await as("sam", confidential);
    const [secret, running] = [
      await sam.send("read", fresh("confidential"), { contextId }),
      await sam.start("wait", contextId, { contextId }),
    ];
    const otto = await as("otto", { groups: ["operators"] });
    const bare = { id: secret.id, contextId, status: secret.status, metadata: { withheld: true } };
    expect(await otto.get(secret.id)).toEqual(bare);
    expect(await otto.list({ contextId, includeArtifacts: true, status: "TASK_STATE_COMPLETED" })).toMatchObject({
      tasks: [bare],
      totalSize: 1,
    });
    expect(await (await as("otto", { groups: ["operators"], ...confidential })).get(secret.id)).toEqual(secret);
    await expect(otto.answer(running)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    expect(stateOf(await otto.cancel(running.id))).toBe("CANCELED");
    expect(await site.audit({ taskId: running.id, caller: `corp/otto-${binding}`, outcome: "allow" })).toMatchObject([
      { kind: "cancel" },
    ]);
  });

  test("content taken in from other tasks stays under their grants", async () => {
    const contextId = randomUUID();
    const source = await (await as("sam", confidential)).send(
      "read",
      { name: "plan", level: "confidential" },
      { contextId },
    );
    const referring = [{ from: "references" }, { referenceTaskIds: [source.id, "nonsense"] }] as const;
    const eve = await as("eve", confidential);
    expect(artifactOf(await eve.send("recall", ...referring), "recalled")).toEqual({ texts: [] });
    expect(artifactOf(await eve.send("recall", { from: "context" }, { contextId }), "recalled")).toEqual({ texts: [] });

    const weaker = await as("sam");
    expect(artifactOf(await weaker.send("recall", ...referring), "recalled")).toEqual({ texts: [] });

    const sam = await as("sam", confidential);
    for (const copy of [
      await sam.send("recall", ...referring),
      await sam.send("recall", { from: "context" }, { contextId }),
    ]) {
      expect(artifactOf(copy, "recalled")).toEqual({ texts: ["secret of plan"] });
      expect((await weaker.get(copy.id)).metadata).toEqual({ withheld: true, needs: ["scope:docs.confidential"] });
      expect((await (await as("otto", { groups: ["operators"] })).get(copy.id)).metadata).toEqual({ withheld: true });
    }
  });
});

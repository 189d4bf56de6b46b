/**
 * Plays random sends, follow-ups, approvals, policy changes, delegations and reads, by several callers on every route.
 * Nobody may see a marker that the model denies them, and no effect may happen without the approvals of exactly its
 * values. MODEL_SEEDS=100 plays more games.
 */

import Database from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { bindings, message } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { fireTimers } from "../../support/clock.js";
import { dice } from "../../support/dice.js";
import { startReceiver, webhooksOf } from "../../support/receiver.js";
import { becomes, startScriptedAgent } from "../../support/scripted-agent.js";
import { policy } from "../../support/site.js";
import { documents, modelAgents } from "./agents.js";
import {
  approvers,
  type Effect,
  markersIn,
  mayDecide,
  mayRead,
  maySeeAsApprover,
  type Person,
  people,
  requesters,
  type Switches,
  switches,
  unapproved,
} from "./model.js";

const world = await createChainWorld();
const receiver = await startReceiver();
const board = await startScriptedAgent(() => [becomes("COMPLETED")]);
const seeds = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 3) }, (_, n) => n + 1);
const moves = 500;
const movesPerPolicy = 70;
const expectedRefusals =
  /^(PERMISSION_DENIED|TASK_NOT_FOUND|NOT_FOUND|UNSUPPORTED_OPERATION|TASK_NOT_CANCELABLE|INVALID_ARGUMENT|ALREADY_EXISTS|RESOURCE_EXHAUSTED)$/;

async function deploy(effects: Effect[]) {
  const { front, vault } = modelAgents(effects);
  const { url, config } = await world.fixedAddress();
  const callee = await world.site({ config }).serve(vault);
  const agents = {
    vault: { url, audience: "legal", scopes: ["docs.confidential"], classification: "restricted" },
    board: { url: board.url, classification: "internal" },
  };
  const site = world.caller(agents, { config: { push: { allow: [receiver.origin] } } });
  const server = await site.serve(front);
  const db = new Database(`${site.path}/data/warden.db`, { readonly: true });
  const unsettled = db.prepare(`select 1 from tasks where state = 2 union all
    select 1 from webhooks join tasks on tasks.id = task_id where open = 1 and sent < seq and $webhooks`);
  const settle = (webhooks: boolean) =>
    vi.waitUntil(() => !unsettled.get({ webhooks: Number(webhooks) }), { timeout: 20_000, interval: 2 });

  async function setPolicy(on: Switches) {
    const applied = () => server.logs.filter(({ msg }) => msg === "The changed policy is in force").length;
    const before = applied();
    const rows = (file: string) =>
      Object.entries(switches).flatMap(([name, [where, row]]) => (on[name] && where === file ? [row] : []));
    site.writePolicy("skills", [policy.skills, ...rows("skills")].join("\n"));
    site.writePolicy(
      "data",
      [policy.data, "p, acme, *, *, agents/*, call, public, allow, -", ...rows("data")].join("\n"),
    );
    // These are the timers of the file watcher, and of the wait before a change that widens access.
    const hurry = () => [250, 750].map(fireTimers);
    await vi.waitUntil(() => hurry() && applied() > before, { timeout: 20_000, interval: 20 });
  }
  return { server, settle, setPolicy, close: () => Promise.all([db.close(), server.close(), callee.close()]) };
}

async function play(seed: number) {
  const { below, pick } = dice(seed);
  const effects: Effect[] = [];
  const { server, settle, setPolicy, close } = await deploy(effects);
  const on: Switches = {};
  const breaches: string[] = [];
  const counts = { markers: 0, withheld: 0 };
  const given: Parameters<typeof unapproved>[1] = [];
  const made: { id: string; contextId: string; sent: object; by: Person }[] = [];
  const streams = new AbortController();
  const clients = new Map<string, ReturnType<typeof server.as>>();

  function as(person: Person) {
    const binding = pick(bindings);
    const key = JSON.stringify([person, binding]);
    if (!clients.has(key)) clients.set(key, server.as(person.user, { ...person, binding }));
    return clients.get(key) as ReturnType<typeof server.as>;
  }

  function saw<T>(person: Person, route: string, shown: T, may = (found) => mayRead(person, found, on)): T {
    counts.withheld += Number(JSON.stringify(shown).includes('"withheld":true'));
    for (const found of markersIn(shown)) {
      counts.markers++;
      if (!may(found))
        breaches.push(`${JSON.stringify(person)} saw ${JSON.stringify(found)} by ${route} under ${JSON.stringify(on)}`);
    }
    return shown;
  }

  const refused = (person: Person, route: string) => (error) => {
    if (!expectedRefusals.test(error.reason) && !streams.signal.aborted)
      breaches.push(`${route} failed: ${error.message}`);
    saw(person, `the error of ${route}`, [error.message, error.metadata]);
  };

  function webhookFor(person: Person, reader = () => person) {
    const path = `/${seed}-${receiver.answers.size}`;
    receiver.answers.set(path, ({ body }) => (saw(reader(), "a webhook", body) ? 200 : 500));
    return { url: receiver.origin + path };
  }

  const recent = () => pick(made.slice(-10));
  const contents = {
    read: () => (below(5) === 0 ? {} : { name: pick(documents) }),
    search: () => ({ name: pick(documents) }),
    "stepped-up": () => "hi",
    pay: () => [
      {
        data: {
          to: pick(["ann", "large/bob"]),
          amount: pick([undefined, 5, 9000]),
          name: pick([undefined, ...documents]),
        },
      },
      ...(below(3) === 0 ? [{ text: `note ${below(100)}` }] : []),
    ],
    wire: () => ({ to: pick(["ann", "large/bob"]) }),
    forward: () => pick(["keep", "board", "sign"]),
    recall: () => pick(["keep", "board"]),
  };
  const latestToken = new Map<string, Person>();

  const actions = {
    async send(person: Person) {
      const skill = pick(Object.keys(contents));
      const fields =
        made.length > 0 && skill === "recall" ? { contextId: recent().contextId, referenceTaskIds: [recent().id] } : {};
      const sent = { message: JSON.parse(JSON.stringify(message(skill, contents[skill](), fields))) };
      let id = "";
      // A webhook that comes with the task reads on its owner's latest token, or on an earlier one if it is behind.
      const hook = webhookFor(person, () => latestToken.get(id) ?? person);
      const task = await (await as(person)).request({ ...sent, configuration: { taskPushNotificationConfig: hook } });
      id = task.id;
      made.push({ id, contextId: task.contextId, sent, by: person });
      return task;
    },
    async "send again"(person: Person, { id, sent, by }) {
      if (by.user === person.user && person.scope) latestToken.set(id, person);
      return (await as(person)).request(sent);
    },
    async "follow up"(person: Person, { id, by }) {
      if (by.user === person.user && person.scope) latestToken.set(id, person);
      const client = await as(person);
      const { history = [] } = await client.get(id);
      const wantsName = JSON.stringify(history.at(-1) ?? "").includes("input is needed");
      return client.answer({ id }, wantsName ? { name: pick(documents) } : `memo ${below(1000)}`);
    },
    get: async (person: Person, { id }) => (await as(person)).get(id),
    list: async (person: Person) => (await as(person)).list({ includeArtifacts: true, pageSize: 15 }),
    cancel: async (person: Person, { id }) => (await as(person)).cancel(id),
    webhook: async (person: Person, { id }) =>
      webhooksOf(await as(person)).create({ taskId: id, ...webhookFor(person) }),
    async subscribe(person: Person, { id }) {
      const stream = (await as(person)).subscribe(id, streams.signal);
      const first = await stream.next();
      const follow = async () => {
        for await (const event of stream) saw(person, "a stream", event);
      };
      follow().catch(refused(person, "a stream"));
      return first;
    },
    async decide(person: Person) {
      const client = await as(person);
      const open = (await client.approvals()).filter(({ taskId }) => taskId !== "");
      for (const request of open) {
        if (!mayDecide(person, request, on))
          breaches.push(`${JSON.stringify(person)} was shown a request for ${request.role}`);
        saw(person, "ListApprovals", request, ({ kind }) => maySeeAsApprover(person, kind, on));
      }
      for (const { id, taskId, role, input, answers, message: rest } of open.slice(-3)) {
        const note = rest?.parts.find(({ content }) => content.$case === "text")?.content.value;
        const approval = {
          taskId,
          role,
          by: person.user,
          values: { to: input.to, amount: input.amount, memo: Object.values(answers)[0], note },
        };
        if (below(12) === 0) await client.reject(id);
        else await client.approve(id).then(() => given.push(approval));
      }
      return {};
    },
  };
  const weights = {
    send: 5,
    "follow up": 6,
    decide: 5,
    get: 4,
    list: 2,
    subscribe: 2,
    webhook: 2,
    "send again": 1,
    cancel: 1,
  };
  const routes = Object.entries(weights).flatMap(([route, weight]) => Array<string>(weight).fill(route));
  const casts = { send: requesters, "send again": requesters, "follow up": requesters, decide: approvers };

  for (let move = 1; move <= moves; move++) {
    const route = made.length === 0 ? "send" : pick(routes);
    const person = pick<Person>(below(6) === 0 && route !== "send" ? people : (casts[route] ?? people));
    await actions[route](person, recent()).then((shown) => saw(person, route, shown), refused(person, route));
    await settle(move % movesPerPolicy === 0 || move === moves);
    if (move % movesPerPolicy !== 0) continue;
    const next = Object.fromEntries(
      Object.keys(switches).map((name) => [name, below(name.startsWith("ban") ? 6 : 2) === 0]),
    );
    await setPolicy(next);
    Object.assign(on, next);
  }
  streams.abort();
  await close();
  return { breaches, counts, effects, given };
}

test.concurrent.for(seeds)(
  "game %i leaks no marker, and has no effect without its approvals",
  { timeout: 300_000 },
  async (seed, { expect }) => {
    const { breaches, counts, effects, given } = await play(seed);
    expect(breaches.slice(0, 5)).toEqual([]);
    expect(unapproved(effects, given)).toEqual([]);
    expect(markersIn(board.messages).filter(({ kind }) => kind !== "menu" && kind !== "hr" && kind !== "mfa")).toEqual(
      [],
    );
    // A game in which nothing was shown, withheld or done would prove nothing.
    expect(Math.min(counts.markers, counts.withheld)).toBeGreaterThan(20);
    expect(effects.length).toBeGreaterThan(0);
  },
);

test("the check of effects finds other values, a missing role, one person in two roles and an approval used twice", () => {
  const effect = { taskId: "t", values: { amount: 1 }, roles: ["counsel", "finance"] };
  const approval = (role: string, by: string, amount = 1) => ({ taskId: "t", values: { amount }, role, by });
  const both = [approval("counsel", "a"), approval("finance", "b")];
  expect(unapproved([effect], both)).toEqual([]);
  for (const given of [[both[0], approval("finance", "b", 2)], [both[0]], [both[0], approval("finance", "a")]])
    expect(unapproved([effect], given)).toHaveLength(1);
  expect(unapproved([effect, effect], both)).toHaveLength(1);
});

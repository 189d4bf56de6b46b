/** `npm test` makes a short run and `npm run chaos` the full one. CHAOS_SEED chooses another. */
import { describe, expect, test } from "vitest";
import { groupBy } from "../../src/core/get-or-add.js";
import { stateOf } from "../support/caller.js";
import { durableSite } from "../support/durable.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver } from "../support/receiver.js";
import { createWorld } from "../support/site.js";
import { check, type History, type Story } from "./history.js";
import { runChaos } from "./run.js";

const full = process.env.MODE === "full";
const size = full ? { tasks: 10_000, faults: 70, long: true } : { tasks: 400, faults: 10, long: false };
const seed = Number(process.env.CHAOS_SEED ?? 1);

const postgres = await usePostgres();
const receiver = await startReceiver();
const world = await createWorld();
let sound: History;

test.concurrent.for(storeKinds)(
  "on %s nothing accepted is lost",
  { timeout: full ? 10_800_000 : 300_000 },
  async (kind, { expect }) => {
    const store = await newStore(kind, postgres);
    const link = kind === "postgres" ? await postgres.behindProxy(store) : undefined;
    const config = {
      store: link?.url ?? store,
      push: { allow: [receiver.origin] },
      limits: { callsPerSecond: 100_000 },
    };
    const site = durableSite(world, config, "chaos");
    const started = Date.now();
    const { history, struck } = await runChaos({
      seed,
      ...size,
      site,
      receiver,
      database: link && { postgres, proxy: link.proxy },
    });
    const sum = (count: (story: Story) => number) => history.stories.reduce((total, story) => total + count(story), 0);
    const ends = groupBy(history.stories, ({ final }) => (final ? stateOf(final) : "LOST"));
    const figures = {
      ...Object.fromEntries(Array.from(ends, ([state, { length }]) => [state, length])),
      recovered: sum(({ audited, skill }) =>
        Number(audited.filter((each) => each === "resume").length > Number(skill === "confirm")),
      ),
      events: sum(({ log }) => log.length),
      webhookRepeats: sum(({ hooked, log }) => hooked.length - log.length),
      seconds: Math.round((Date.now() - started) / 1000),
    };
    console.log(`chaos on ${kind}, seed ${seed}:`, JSON.stringify({ ...struck, ...figures }));
    expect(check(history).slice(0, 20)).toEqual([]);
    expect(figures.recovered + (ends.get("FAILED")?.length ?? 0)).toBeGreaterThan(0);
    expect(ends.get("COMPLETED")?.length).toBeGreaterThan(size.tasks / 2);
    sound = history;
  },
);

describe("the check finds it when", () => {
  const forgeries: Record<string, (story: Story, history: History) => unknown> = {
    "task is lost": (story) => Object.assign(story, { final: undefined }),
    "two tasks": ({ snapshots, final }) => snapshots.push({ ...final, id: "another" }),
    "status is lost": ({ log }) => log.shift(),
    "stream differs": ({ streams, log }) => streams.push([log[0].update, log[2].update]),
    "not one terminal state": ({ log }) => log.push(structuredClone(log.at(-1) as Story["log"][0])),
    "changed after it had ended": ({ snapshots, final }) => snapshots.push({ ...final, artifacts: [] }),
    "ran twice": ({ effects }) => effects.push("pay"),
    "without a step": (story) => Object.assign(story, { effects: ["quote"] }),
    "artifact is not whole": ({ final }) => final.artifacts[0].parts.unshift({ text: "k" }),
    "failed for no crash": ({ final }) =>
      Object.assign(final.status, { state: "TASK_STATE_FAILED", message: { parts: [{ text: "The skill failed" }] } }),
    "k1: it failed for no crash": (story) => {
      const message = { parts: [{ text: 'The step "pay" was cut off' }] };
      Object.assign(story, { key: "k1" }).final.status = { ...story.final.status, state: "TASK_STATE_FAILED", message };
    },
    "streamed text is not whole": ({ log }) => log.splice(-3, 1),
    "every event in order": ({ hooked }) => hooked.reverse(),
    "not audited once": ({ audited }) => audited.splice(0),
    "tasks are counted": (_, history) => history.total++,
    "audit log": (_, history) => Object.assign(history, { auditProblems: ["record 1 was edited"] }),
  };

  test.each(Object.keys(forgeries))("%s", (breach) => {
    const fits = ({ final, snapshots, mayBeSetBack }: Story) =>
      !mayBeSetBack &&
      stateOf(final) === "COMPLETED" &&
      stateOf(snapshots[0]) === "WORKING" &&
      !snapshots[0].status.message;
    const story = structuredClone(sound.stories.find(fits)) as Story;
    const history = { stories: [story], total: 1, auditProblems: [], cutOffs: [] };
    expect(check(history)).toEqual([]);
    forgeries[breach](story, history);
    expect(check(history).join()).toContain(breach);
  });
});

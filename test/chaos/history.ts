/** What a chaos run saw, and the promises that it must have kept. */
import { isDeepStrictEqual } from "node:util";
import { artifactOf, stateOf, statusText } from "../support/caller.js";

export interface Story {
  key: string;
  skill: string;
  /** A failover may have lost its last commits. It must still be whole, failed with the cause, or gone. */
  mayBeSetBack?: true;
  /** Each snapshot of the task that its client was given. */
  snapshots: any[];
  /** The updates on each stream that its client had open. */
  streams: any[][];
  /** Each request to its webhook, as it arrived. */
  hooked: { seq: number; update: any }[];
  /** Each step, each time that it ran. */
  effects: string[];
  /** Afterwards: the updates in its log, the task as GetTask has it, and the kinds of its audit records. */
  log: { seq: number; update: any }[];
  final: any;
  audited: string[];
}

export interface History {
  stories: Story[];
  /** What ListTasks counts afterwards. */
  total: number;
  auditProblems: readonly string[];
  /** When processes were killed or frozen. */
  cutOffs: { start: number; end: number }[];
}

const terminal = /COMPLETED|FAILED|CANCELED|REJECTED/;
const unrepeatable = ["reserve", "pay"];
const cutOff = /^The step "(reserve|pay)" was cut off|^The task was given up/;

function isRunOf(updates: any[], log: any[]) {
  return updates.length === 0 || log.some((_, at) => isDeepStrictEqual(log.slice(at, at + updates.length), updates));
}

/** What must hold of every task that the store has. */
function* breachesOfTask({ key, log, final, audited, mayBeSetBack }: Story, cutOffs: History["cutOffs"]) {
  const updates = log.map(({ update }) => update);
  const statuses = updates.flatMap(({ statusUpdate }) => statusUpdate?.status ?? []);
  const ends = statuses.filter(({ state }) => terminal.test(state));
  const lostItsAnswer = mayBeSetBack && stateOf(final) === "INPUT_REQUIRED";
  if (!lostItsAnswer && (!isDeepStrictEqual(ends, [final.status]) || updates.at(-1).statusUpdate?.status !== ends[0]))
    yield "there is not one terminal state, at the end";
  if (stateOf(final) === "COMPLETED" && artifactOf(final, "result") !== `${key}!`) yield "its artifact is not whole";
  if (audited.filter((kind) => kind === "invoke").length !== 1) yield "its invocation is not audited once";

  if (!/FAILED|REJECTED/.test(stateOf(final))) return;
  const [began, failed] = [statuses[0], final.status].map(({ timestamp }) => Date.parse(timestamp));
  const wasStruck = mayBeSetBack || cutOffs.some(({ start, end }) => began <= end && failed >= start);
  const cause = statusText(final);
  if (!(wasStruck && cutOff.test(cause)) && !(mayBeSetBack && cause.startsWith("The store lost")))
    yield `it failed for no crash: ${cause}`;
}

/** The text that a reader of these updates ends up with. */
function streamedText(updates: any[]) {
  return updates
    .flatMap(({ artifactUpdate }) => artifactUpdate ?? [])
    .reduce(
      (text, { append, artifact }) => (append ? text : "") + artifact.parts.map((part) => part.text ?? "").join(""),
      "",
    );
}

/** What must hold between the store and what callers were told, unless the database itself has lost commits. */
function* breachesOfPromises({ key, skill, snapshots, streams, hooked, effects, log, final }: Story) {
  const updates = log.map(({ update }) => update);
  const statuses = updates.flatMap(({ statusUpdate }) => statusUpdate?.status ?? []);
  if (snapshots.some(({ id }) => id !== final.id)) yield "one message made two tasks";
  if (!snapshots.every(({ status }) => statuses.some((each) => isDeepStrictEqual(each, status))))
    yield "an acknowledged status is lost";
  if (!streams.every((stream) => isRunOf(stream, updates))) yield "a stream differs from the log";
  if (snapshots.some((task) => terminal.test(stateOf(task)) && !isDeepStrictEqual(task, final)))
    yield "the task changed after it had ended";

  const times = (step: string) => effects.filter((effect) => effect === step).length;
  if (unrepeatable.some((step) => times(step) > 1)) yield "a step that is not repeatable ran twice";
  if (stateOf(final) === "COMPLETED") {
    if (["quote", "pay", ...(skill === "confirm" ? ["reserve"] : [])].some((step) => times(step) === 0))
      yield "it completed without a step";
    if (streamedText(updates) !== `${key}!`) yield "its streamed text is not whole";
  }

  // As a receiver is told to: whatever is not past the last one handled is dropped.
  const handled: Story["hooked"] = [];
  for (const each of hooked) if (each.seq > (handled.at(-1)?.seq ?? 0)) handled.push(each);
  if (!isDeepStrictEqual(handled, log)) yield "its webhook did not get every event in order";
}

function breaches(story: Story, cutOffs: History["cutOffs"]): string[] {
  if (!story.final) return story.mayBeSetBack ? [] : ["an acknowledged task is lost"];
  return [...breachesOfTask(story, cutOffs), ...(story.mayBeSetBack ? [] : breachesOfPromises(story))];
}

export function check({ stories, total, auditProblems, cutOffs }: History): string[] {
  const stored = stories.filter(({ final }) => final).length;
  return [
    ...stories.flatMap((story) => breaches(story, cutOffs).map((breach) => `${story.key}: ${breach}`)),
    ...(total === stored ? [] : [`${total} tasks are counted for ${stored} messages`]),
    ...auditProblems.map((problem) => `audit log: ${problem}`),
  ];
}

/** The worker thread that parses a changed policy. It sends the rows and their digest back to the main thread. */
import { constants, getPriority, setPriority } from "node:os";
import { parentPort, workerData } from "node:worker_threads";
import { slices } from "../core/slices.js";
import { digestOf, type PolicyDigest } from "./digest.js";
import { parseAndValidate, sourceOf } from "./examine.js";
import type { PolicyExpectations } from "./expectations.js";
import type { PolicyFiles } from "./files.js";
import { allRules, type PolicySource, type RoleLink, type Rule, rowText } from "./rule.js";

export interface ReloadJob {
  readonly folder: string;
  readonly expectations: PolicyExpectations;
  readonly files: PolicyFiles;
  /** The files of the policy that is in force. */
  readonly previous: PolicyFiles;
}

/** The rows are sent as chunks of JSON. Each chunk is small enough to decode without delaying a call. */
export interface ParsedPolicy {
  readonly rows: Readonly<Record<"skill" | "data" | "links", readonly Uint8Array<ArrayBuffer>[]>>;
  readonly classifications: readonly string[];
  readonly digest: PolicyDigest;
  /** True if the change is known to only narrow access. */
  readonly narrows: boolean;
}

const rowsPerList = 500;
/** Above this size, comparing with the previous policy takes longer than the confirmation wait that it could save. */
const maxComparedRows = 20_000;

const encode = (rows: readonly object[]): Uint8Array<ArrayBuffer>[] =>
  slices(rows, rowsPerList).map((some) => new TextEncoder().encode(JSON.stringify(some)));

/** A Buffer arrives in a thread as a plain Uint8Array. */
const withBuffers = (files: PolicyFiles): PolicyFiles =>
  new Map(Array.from(files, ([name, bytes]) => [name, Buffer.from(bytes)]));

/**
 * Whether the change only adds denies and removes allows. That is safe to apply even if the writer has not finished.
 */
function onlyNarrows(previous: PolicySource, next: PolicySource): boolean {
  const isSubset = (some: readonly (Rule | RoleLink)[], all: readonly (Rule | RoleLink)[]): boolean => {
    const texts = new Set(all.map(rowText));
    return some.every((row) => texts.has(rowText(row)));
  };
  const rulesWithEffect = (source: PolicySource, effect: Rule["effect"]): Rule[] =>
    allRules(source).filter((rule) => rule.effect === effect);
  return (
    JSON.stringify(previous.classifications) === JSON.stringify(next.classifications) &&
    isSubset(previous.links, next.links) &&
    isSubset(next.links, previous.links) &&
    isSubset(rulesWithEffect(previous, "deny"), rulesWithEffect(next, "deny")) &&
    isSubset(rulesWithEffect(next, "allow"), rulesWithEffect(previous, "allow"))
  );
}

// On Linux this lowers the priority of this thread only, so that calls take precedence on a single core.
if (process.platform === "linux") setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
const job = workerData as ReloadJob;
const source = sourceOf(withBuffers(job.files), job.folder, job.expectations);
const rows = { skill: encode(source.rules.skill), data: encode(source.rules.data), links: encode(source.links) };
const isSmall = allRules(source).length + source.links.length <= maxComparedRows;
const narrows = isSmall && onlyNarrows(parseAndValidate(withBuffers(job.previous)).source, source);
const parsed: ParsedPolicy = { rows, classifications: source.classifications, digest: digestOf(source), narrows };
parentPort?.postMessage(
  parsed,
  Object.values(rows).flatMap((lists) => lists.map(({ buffer }) => buffer)),
);

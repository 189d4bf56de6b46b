import { type LogEvent, RowKind } from "../store/events.js";
import type { Entry } from "./entries.js";
import { entryOf } from "./summary.js";

/** The entries that only a run needs. They do not affect what a reader sees or may access. */
const onlyForRuns: ReadonlySet<Entry["kind"]> = new Set([
  "stepped",
  "answered",
  "rerun",
  "taken",
  "released",
  "lost",
  "lostStep",
  "overlap",
  "judged",
]);

/**
 * Returns the kind of row to store an event in, which depends on who reads it. `hasBegun` says whether a step with a
 * given name began earlier.
 */
export function rowKindOf(event: LogEvent, hasBegun: (step: string) => boolean): RowKind {
  if (event.$case === "chunk") return RowKind.artifacts;
  if (event.$case === "message") return RowKind.history;
  if (event.$case === "status") return RowKind.core;
  const entry = entryOf(event);
  if (entry.kind === "value") return RowKind.history;
  // A step that begins again removes the artifacts that it wrote, so every reader needs that entry.
  if (entry.kind === "step") return hasBegun(entry.name) ? RowKind.core : RowKind.replay;
  return onlyForRuns.has(entry.kind) ? RowKind.replay : RowKind.core;
}

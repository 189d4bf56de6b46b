import { type LogEvent, RowKind } from "../store/events.js";
import type { Entry } from "./entries.js";
import { entryOf } from "./summary.js";

/** The entries that change nothing of what a reader is shown or allowed. */
const onlyForRuns: ReadonlySet<Entry["kind"]> = new Set([
  "stepped",
  "answered",
  "rerun",
  "taken",
  "released",
  "lost",
  "overlap",
]);

/** Who needs this event. `hasBegun` says whether a step of some name began earlier. */
export function rowKindOf(event: LogEvent, hasBegun: (step: string) => boolean): RowKind {
  if (event.$case === "chunk") return RowKind.artifacts;
  if (event.$case === "message") return RowKind.history;
  if (event.$case === "status") return RowKind.core;
  const entry = entryOf(event);
  if (entry.kind === "value") return RowKind.history;
  // A step that begins again takes back the artifacts that it had written.
  if (entry.kind === "step") return hasBegun(entry.name) ? RowKind.core : RowKind.replay;
  return onlyForRuns.has(entry.kind) ? RowKind.replay : RowKind.core;
}

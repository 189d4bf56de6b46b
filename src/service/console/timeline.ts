/** A task's story for a person: when it changed state, what it reported, and who approved. */

import type { TaskState } from "../../gen/lf/a2a/v1/a2a.js";
import { textOf } from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import { RowKind } from "../../store/events.js";
import type { LoaderHost } from "../../task/loader.js";
import { needsOf } from "../../task/notices.js";
import type { TaskRecord } from "../../task/record.js";
import { entryOf } from "../../task/summary.js";
import type { Visibility } from "../../task/view.js";

export type Moment =
  | {
      readonly kind: "state";
      readonly state: TaskState;
      readonly at: Date | undefined;
      /** The proofs that the task began to wait for. */
      readonly needs: readonly string[];
      /** The status message, for a reader who may see the content. */
      readonly text?: string;
    }
  | { readonly kind: "approved"; readonly role: string; readonly user: string };

export interface Timeline {
  readonly askedAt: number;
  /** The latest moments, oldest first. */
  readonly moments: readonly Moment[];
  /** How many earlier ones are left out. */
  readonly omitted: number;
}

const maxMoments = 100;

/** Reads the events up to the end of `record`, because the reader's access was decided on those alone. */
export async function loadTimeline({ store }: LoaderHost, record: TaskRecord, sight: Visibility): Promise<Timeline> {
  const moments: Moment[] = [];
  let omitted = 0;
  let needs: readonly string[] = [];
  const add = (moment: Moment): void => {
    if (moments.push(moment) <= maxMoments) return;
    moments.shift();
    omitted++;
  };
  if (record.damaged) return { askedAt: record.opened.at, moments, omitted };
  const runs = store.tasks.eventsAfter(record.id, { seq: 0, writer: 0 }, [RowKind.core, RowKind.progress]);
  for await (const { follows, seq, events } of runs) {
    for (const event of events.slice(0, record.seq - follows)) {
      const entry = event.$case === "entry" ? entryOf(event) : undefined;
      if (entry?.kind === "parked") needs = needsOf(entry.wait);
      if (entry?.kind === "approved")
        add({ kind: "approved", role: entry.approval.request.role, user: entry.approval.by.user ?? "" });
      if (event.$case !== "status") continue;
      const { state, timestamp, message } = event.value;
      const waits = state === State.authRequired;
      const text = sight.sees === "all" && !waits ? textOf(message?.parts ?? []) : undefined;
      const last = moments.at(-1);
      const saysNothingNew = state === State.working && !text && last?.kind === "state" && last.state === state;
      if (!saysNothingNew) add({ kind: "state", state, at: timestamp, needs: waits ? needs : [], text });
    }
    if (seq >= record.seq) break;
  }
  return { askedAt: record.opened.at, moments, omitted };
}

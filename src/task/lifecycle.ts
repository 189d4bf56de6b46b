/**
 * A task's states, and the transitions between them. Every change of state goes through `changeState`.
 *
 * A task is never stored as `SUBMITTED`: its first commit already has the gates' answer. Whenever a parked task is resumed,
 * the gates are asked again, so it may go to work, park again or be rejected.
 */

import { approvalOf, isApproval } from "../core/decision.js";
import { newId } from "../core/id.js";
import type { Limits } from "../core/limits.js";
import { clock } from "../core/time/clock.js";
import type { Message, Part, TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { State, stateName } from "../protocol/states.js";
import type { ApprovalRequest, Pending, Relayed, Wait } from "./entries.js";
import type { TaskLog } from "./log.js";
import { failureNotice, type HandOff, type InputRequest, inputNotice, proofsNotice } from "./notices.js";

const { submitted, working, inputRequired, authRequired, completed, failed, rejected, canceled } = State;

/** The states that may follow each state. The four that are not listed are final. */
const transitions: Readonly<Partial<Record<TaskState, readonly TaskState[]>>> = {
  [submitted]: [working, inputRequired, authRequired, failed],
  // A progress report is a change from working to working.
  [working]: [working, inputRequired, authRequired, completed, failed, rejected, canceled],
  [inputRequired]: [working, inputRequired, authRequired, failed, rejected, canceled],
  [authRequired]: [working, inputRequired, authRequired, failed, rejected, canceled],
};

/** Adds the new status to the log. It throws for a transition that is not legal, which would be a bug in the server. */
export function changeState(log: TaskLog, state: TaskState, message?: Message): void {
  const from = log.record.state;
  if (!transitions[from]?.includes(state))
    throw new Error(`A task that is ${stateName(from)} cannot become ${stateName(state)}`);
  log.add({ $case: "status", value: { state, message, timestamp: new Date(clock.now()) } });
  log.trace.noteStatus();
}

/**
 * Fails the task. The caller gets `summary` and an error id. The error itself goes only to the server's log, under that
 * id. `words` are a callee's own, which may quote content, so they are added for the caller and never logged.
 */
export function failTask(log: TaskLog, summary: string, error?: unknown, handOff?: HandOff, words = ""): void {
  const errorId = newId();
  log.trace.logError(summary, { errorId, err: log.redaction?.scrub(error) ?? error });
  changeState(log, failed, failureNotice(words ? `${summary}: ${words}` : summary, errorId, handOff));
}

const secondsFromNow = (seconds: number): number => Math.round(clock.now() + seconds * 1000);

/** `progress`: how many progress reports the skill has made, which its replay must leave out. */
export function parkForInput(log: TaskLog, limits: Limits, request: InputRequest, progress = 0): void {
  const { name: question, refused } = request;
  const wait: Wait = { until: secondsFromNow(limits.parkedSeconds), question, refused, pending: [], requests: [] };
  log.addEntry({ kind: "parked", wait, progress });
  const latest = log.record.history.findLast(({ role }) => role === "ROLE_USER");
  changeState(log, inputRequired, inputNotice(request, latest));
}

/** The proofs that a task lacks. */
export interface MissingProofs {
  readonly decisionId: string;
  readonly pending: readonly Pending[];
  /** Approval requests are opened only if this is true, because an incomplete input may still change. */
  readonly inputComplete: boolean;
  readonly freshToken?: true;
  readonly connections?: readonly string[];
  readonly offered?: string;
  readonly relayed?: readonly Relayed[];
  readonly watching?: boolean;
  /** The data and files of a callee's request for a login. They are shown with the status. */
  readonly parts?: readonly Part[];
}

/** Combines the needs of requests that a skill made concurrently. */
export function joinMissingProofs(one: MissingProofs, other: MissingProofs): MissingProofs {
  return {
    ...one,
    pending: [...one.pending, ...other.pending],
    relayed: [...(one.relayed ?? []), ...(other.relayed ?? [])],
    parts: [...(one.parts ?? []), ...(other.parts ?? [])],
    freshToken: one.freshToken ?? other.freshToken,
    connections:
      one.connections || other.connections
        ? [...new Set([one.connections ?? [], other.connections ?? []].flat())]
        : undefined,
    offered: one.offered ?? other.offered,
    watching: one.watching || other.watching,
  };
}

/** Opens an approval request for each approval that is missing. A request that is open already keeps its id and expiry. */
export function parkForProofs(
  log: TaskLog,
  { limits, consoleUrl }: { readonly limits: Limits; readonly consoleUrl?: string },
  shortfall: MissingProofs,
  progress = 0,
): void {
  const { decisionId, pending, inputComplete, relayed = [], watching, connections, offered } = shortfall;
  const freshToken = shortfall.freshToken ?? pending.find((each) => each.freshToken)?.freshToken;
  const open = log.record.wait?.requests ?? [];
  const requestFor = ({ binding }: Pending, role: string): ApprovalRequest =>
    open.find((request) => request.binding === binding && request.role === role) ?? {
      id: newId(),
      role,
      binding,
      decisionId,
      at: clock.now(),
      until: secondsFromNow(limits.approvalSeconds),
    };
  const requests = (inputComplete ? pending : []).flatMap((each) =>
    each.needs
      .filter(isApproval)
      .map(approvalOf)
      .map(({ role, quorum }) => ({ ...requestFor(each, role), quorum: quorum > 1 ? quorum : undefined })),
  );
  const until = Math.min(secondsFromNow(limits.parkedSeconds), ...requests.map((request) => request.until));
  const wait: Wait = {
    until,
    pending,
    requests,
    freshToken,
    connections,
    offered,
    relayed,
    watching,
    unread: log.record.unread,
  };
  log.addEntry({ kind: "parked", wait, progress });
  changeState(log, authRequired, proofsNotice(log.record.id, decisionId, wait, consoleUrl, shortfall.parts));
}

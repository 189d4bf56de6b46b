/** How a task is parked or ended, and what its caller is told. */
import type { RegistryEntry } from "../client/registry.js";
import { approvalPrefix, isApproval, missingProofs } from "../core/decision.js";
import { describeViolations, type FieldViolation } from "../core/errors.js";
import { newId } from "../core/id.js";
import { isJsonObject, type JsonObject } from "../core/json.js";
import { dataOf, notice, textOf, textPart } from "../core/parts.js";
import { State } from "../core/states.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { type ApprovalRequest, inputQuestion, type Pending, type Relayed, type Wait } from "./entries.js";
import type { Host } from "./host.js";
import type { TaskLog } from "./task-log.js";

export interface Question {
  readonly name: string;
  readonly prompt?: string;
  readonly fields: readonly string[];
  readonly schema?: JsonObject;
  readonly refused?: readonly FieldViolation[];
  /** The fields that the caller's words may have been meant for, if the words were not read. */
  readonly unread?: readonly string[];
}

export interface Shortfall {
  readonly decisionId: string;
  readonly pending: readonly Pending[];
  /** Nobody is asked to approve an input that may still change. */
  readonly inputComplete: boolean;
  readonly freshToken?: true;
  readonly relayed?: readonly Relayed[];
  readonly watching?: boolean;
}

const after = (seconds: number): number => Math.round(Date.now() + seconds * 1000);

export function parkForInput(
  { limits }: Host,
  log: TaskLog,
  { name, prompt, fields, schema, refused, unread }: Question,
  progress = 0,
): void {
  const wait: Wait = { until: after(limits.parkedSeconds), question: name, refused, pending: [], requests: [] };
  const request = prompt ?? `More input is needed: ${fields.join(", ")}.`;
  const asked = unread
    ? `${request} Your text was not read. Send what it says as data, in: ${unread.join(", ")}.`
    : request;
  const data: JsonObject = { fields: [...fields] };
  if (name !== inputQuestion) data.question = name;
  if (schema) data.schemaJson = JSON.stringify(schema);
  log.note({ kind: "parked", wait, progress });
  log.setStatus(
    State.inputRequired,
    notice(refused ? `That answer was not taken (${describeViolations(refused)}). ${asked}` : asked, data),
  );
}

/** Every missing proof, here and at the agents that were called. */
export function needsOf({ pending, relayed = [] }: Pick<Wait, "pending" | "relayed">): string[] {
  return missingProofs([...pending, ...relayed]);
}

/** The needs of requests that were made side by side. */
export function joined(one: Shortfall, other: Shortfall): Shortfall {
  return {
    ...one,
    pending: [...one.pending, ...other.pending],
    relayed: [...(one.relayed ?? []), ...(other.relayed ?? [])],
    freshToken: one.freshToken ?? other.freshToken,
    watching: one.watching || other.watching,
  };
}

export function parkForProofs({ limits }: Host, log: TaskLog, shortfall: Shortfall, progress = 0): void {
  const { decisionId, pending, inputComplete, freshToken, relayed = [], watching } = shortfall;
  const open = log.record.wait?.requests ?? [];
  const requestFor = ({ binding }: Pending, role: string): ApprovalRequest =>
    open.find((request) => request.binding === binding && request.role === role) ?? {
      id: newId(),
      role,
      binding,
      decisionId,
      at: Date.now(),
      until: after(limits.approvalSeconds),
    };
  const requests = (inputComplete ? pending : []).flatMap((each) =>
    each.needs.filter(isApproval).map((proof) => requestFor(each, proof.slice(approvalPrefix.length))),
  );
  const until = requests.reduce((first, request) => Math.min(first, request.until), after(limits.parkedSeconds));
  const needs = needsOf(shortfall);
  const data: JsonObject = {
    decisionId,
    needs,
    approvals: [
      ...requests.map(({ id, role }) => ({ id, role })),
      ...relayed.flatMap(({ agent, approvals }) => approvals.map((each) => ({ ...each, agent }))),
    ],
    expiresAt: new Date(until).toISOString(),
  };
  if (freshToken) data.freshToken = true;
  log.note({ kind: "parked", wait: { until, pending, requests, freshToken, relayed, watching }, progress });
  log.setStatus(State.authRequired, notice(describeNeeds(needs, shortfall), data));
}

function describeNeeds(
  needs: readonly string[],
  { freshToken, relayed = [] }: Pick<Wait, "freshToken" | "relayed">,
): string {
  const fromToken = needs.filter((proof) => !isApproval(proof));
  const approvals = needs.filter(isApproval);
  const sentences = ["More permission is needed."];
  if (fromToken.length > 0)
    sentences.push(`Send a follow-up to this task with a token that has ${fromToken.join(" and ")}.`);
  else if (freshToken) sentences.push("Send a follow-up to this task with a current token.");
  if (approvals.length > 0) sentences.push(`It waits for ${approvals.join(" and ")}.`);
  for (const { agent, words } of relayed)
    sentences.push(words ? `${agent} says: ${words}` : `The agent ${agent} asks for it.`);
  return sentences.join(" ");
}

/** A callee's own words are content, so a reader whose content is withheld gets the message without them. */
export function withoutCalleeWords(message: Message, wait: Wait | undefined): Message {
  if (!wait?.relayed?.some(({ words }) => words)) return message;
  const relayed = wait.relayed.map((each) => ({ ...each, words: undefined }));
  const text = describeNeeds(needsOf(wait), { ...wait, relayed });
  return { ...message, parts: [textPart(text), ...message.parts.slice(1)] };
}

export function rejection(role: string, approver: string | undefined, reason: string, decisionId: string): Message {
  const text = `The request for ${approvalPrefix}${role} was rejected by ${approver}${reason && `: ${reason}`}`;
  return notice(text, { decisionId, reason });
}

/** An approver's reason may quote the content, so a reader whose content is withheld gets the message without it. */
export function withoutReason(message: Message): Message {
  const { reason, decisionId } = dataOf(message.parts).find(isJsonObject) ?? {};
  if (typeof reason !== "string" || reason === "") return message;
  const text = (textOf(message.parts) ?? "").slice(0, -`: ${reason}`.length);
  return { ...message, parts: notice(text, { decisionId: decisionId ?? null }).parts };
}

export function denial(decisionId: string): Message {
  return notice(`Permission denied (decision ${decisionId})`, { decisionId });
}

/** The caller gets `summary` and an id. The error's own words go to the log alone. */
export function failure(
  { telemetry }: Host,
  { trace }: TaskLog,
  summary: string,
  error?: unknown,
  data?: JsonObject,
): Message {
  const errorId = newId();
  telemetry.log.error({ ...trace.ids, errorId, err: error }, summary);
  return notice(`${summary} (error id ${errorId})`, { errorId, ...data });
}

/** A failure that a person has to take up. */
export function handOff(host: Host, log: TaskLog, { name, team, contact }: RegistryEntry, error: unknown): Message {
  const summary = `The agent ${name} did not answer. Handed off to ${team} (${contact})`;
  return failure(host, log, summary, error, { handOff: { agent: name, team, contact } });
}

export function brokenSchema(artifact: string): string {
  return `The artifact "${artifact}" breaks its schema`;
}

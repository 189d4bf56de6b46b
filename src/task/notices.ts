/**
 * The status messages that the server writes itself. Each has words for people and a data part for programs. That data part
 * is also where the store keeps these facts, so `noticeIn` is the one place that reads it back.
 */
import { approvalProof, connectionNeed, connectionsIn, isApproval, missingProofs } from "../core/decision.js";
import { describeViolations, type FieldViolation } from "../core/errors.js";
import { isJsonObject, type JsonObject } from "../core/json.js";
import type { Message, Part, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { brokenJsonIn } from "../protocol/json-text.js";
import { dataOf, notice, textOf, textPart } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { inputQuestion, type Wait } from "./entries.js";

/** The facts behind a status that the server set. */
export interface Notice {
  /** The audit record of the decision that parked or rejected the task. */
  readonly decisionId?: string;
  /** The log entry that has the cause of a failure. */
  readonly errorId?: string;
  readonly needs?: readonly string[];
  /** An approver's own words. */
  readonly reason?: string;
  readonly handOff?: HandOff;
}

/** The team that must take over a task whose callee did not answer. */
export type HandOff = { readonly agent: string; readonly team: string; readonly contact: string };

/**
 * Returns the facts in a status that the server wrote. Returns undefined if the status has no message or the skill
 * wrote it.
 */
export function noticeIn({ state, message }: TaskStatus): Notice | undefined {
  if (state !== State.authRequired && state !== State.rejected && state !== State.failed) return undefined;
  // A skill that declines the work gives only text.
  return dataOf(message?.parts ?? []).find(isJsonObject) as Notice | undefined;
}

export interface InputRequest {
  /** The question's name, or `inputQuestion` for the skill's own input. */
  readonly name: string;
  readonly prompt?: string;
  readonly fields: readonly string[];
  readonly schema?: JsonObject;
  /** Why the last answer was refused. */
  readonly refused?: readonly FieldViolation[];
  /** If the caller's text was not used, the fields that it may have been meant for. */
  readonly unread?: readonly string[];
  /** The data and files of a callee's question. */
  readonly parts?: readonly Part[];
}

/** Tells a caller who sends only text how to give the fields, with the type and the description of each. */
function describeFields(fields: readonly string[], schema: JsonObject | undefined): string {
  const { properties } = schema ?? {};
  if (!isJsonObject(properties)) return "";
  const lines = [...new Set(fields.map((field) => field.replace(/\..*/s, "")))].flatMap((field) => {
    const about = Object.hasOwn(properties, field) ? properties[field] : undefined;
    if (!isJsonObject(about)) return [];
    const kind = Array.isArray(about.enum) ? `one of ${about.enum.join(", ")}` : about.type;
    return `\n- ${field}${kind ? ` (${kind})` : ""}${about.description ? `: ${about.description}` : ""}`;
  });
  return lines.length > 0 ? ` Text that is one JSON object with these fields works too:${lines.join("")}` : "";
}

/** `latest` is the owner's latest message. */
export function inputNotice(
  { name, prompt, fields, schema, refused, unread, parts = [] }: InputRequest,
  latest?: Message,
): Message {
  const broken = unread && brokenJsonIn(textOf(latest?.parts ?? []));
  const because = broken ? `: it ${broken.description}` : "";
  const request = prompt ?? `More input is needed: ${fields.join(", ")}.`;
  const asked = unread
    ? `${request} Your text was not read${because}. Send what it says as data, in: ${unread.join(", ")}.${describeFields(unread, schema)}`
    : request;
  const data: JsonObject = { fields: [...fields] };
  if (name !== inputQuestion) data.question = name;
  if (schema) data.schemaJson = JSON.stringify(schema);
  return notice(refused ? `That answer was not taken (${describeViolations(refused)}). ${asked}` : asked, data, parts);
}

/** Every proof that a task waits for, here and at the agents that it has called. */
export function needsOf({
  pending,
  relayed = [],
  connections = [],
}: Pick<Wait, "pending" | "relayed" | "connections">): string[] {
  return missingProofs([...pending, ...relayed, { needs: connections.map(connectionNeed) }]);
}

/** The address of a request's page at the console. */
export function approvalUrl(consoleUrl: string, id: string): string {
  return `${consoleUrl}/approvals/${id}`;
}

/** The connections with which a parked task goes on by itself. */
export function awaitedConnections({ connections = [], offered }: Partial<Wait> = {}): readonly string[] {
  return offered === undefined ? connections : [...connections, offered];
}

/** The path, at the console, of the page on which a task's owner connects an account. */
export function connectPath(name: string, taskId: string): string {
  return `/connections/${name}?task=${taskId}`;
}

export function proofsNotice(
  taskId: string,
  decisionId: string,
  wait: Wait,
  consoleUrl?: string,
  calleeParts: readonly Part[] = [],
): Message {
  const { requests, relayed = [], until, freshToken } = wait;
  const data: JsonObject = {
    decisionId,
    needs: needsOf(wait),
    approvals: [
      ...requests.map(({ id, role, quorum }) => ({
        id,
        role,
        ...(quorum && { quorum }),
        ...(consoleUrl && { url: approvalUrl(consoleUrl, id) }),
      })),
      ...relayed.flatMap(({ agent, approvals }) => approvals.map((each) => ({ ...each, agent }))),
    ],
    expiresAt: new Date(until).toISOString(),
  };
  if (freshToken) data.freshToken = true;
  if (wait.unread !== undefined) data.unreadMessageId = wait.unread;
  const [name] = awaitedConnections(wait);
  const connectUrl =
    name && consoleUrl ? consoleUrl + connectPath(name, taskId) : relayed.find((each) => each.connectUrl)?.connectUrl;
  if (connectUrl) data.connectUrl = connectUrl;
  return notice(describeNeeds(wait, connectUrl), data, calleeParts);
}

function describeNeeds(wait: Wait, connectUrl?: string): string {
  const needs = needsOf(wait);
  const fromToken = needs.filter((proof) => !isApproval(proof) && connectionsIn([proof]).length === 0);
  const accounts = connectionsIn(needs);
  const approvals = needs.filter(isApproval);
  const sentences = ["More permission is needed."];
  if (fromToken.length > 0)
    sentences.push(`Send a follow-up to this task with a token that has ${fromToken.join(" and ")}.`);
  else if (wait.freshToken) sentences.push("Send a follow-up to this task with a current token.");
  if (accounts.length > 0)
    sentences.push(
      `The user must connect their account for ${accounts.join(" and ")}${connectUrl ? ` at ${connectUrl}` : "."}`,
    );
  else if (connectUrl) sentences.push(`Or the user can let it go on without them, at ${connectUrl}`);
  if (approvals.length > 0) sentences.push(`It waits for ${approvals.join(" and ")}.`);
  for (const { agent, words } of wait.relayed ?? [])
    sentences.push(words ? `${agent} says: ${words}` : `The agent ${agent} asks for it.`);
  if (wait.unread !== undefined)
    sentences.push("Your last message was not read. To change the request, cancel this task and send a new message.");
  return sentences.join(" ");
}

export function denialNotice(decisionId: string): Message {
  return notice(`Permission denied (decision ${decisionId})`, { decisionId });
}

export function rejectionNotice(
  role: string,
  approver: string | undefined,
  reason: string,
  decisionId: string,
): Message {
  const text = `The request for ${approvalProof(role)} was rejected by ${approver}${reason && `: ${reason}`}`;
  return notice(text, { decisionId, reason });
}

/** Reads the text of a `rejectionNotice`. `by` is the approver's full name, followed by their reason if they gave one. */
export function rejectionIn(text: string): { proof: string; by: string } | undefined {
  const [, proof, by] = /^The request for (.{1,300}?) was rejected by (.+)$/s.exec(text) ?? [];
  return proof && by ? { proof, by } : undefined;
}

export function failureNotice(summary: string, errorId: string, handOff?: HandOff): Message {
  return notice(`${summary} (error id ${errorId})`, { errorId, ...(handOff && { handOff }) });
}

/**
 * Returns a notice for a reader who may not see the task's content. It omits an approver's reason and a callee's parts,
 * because they may quote that content.
 */
export function withoutContent(message: Message, { reason, decisionId = "" }: Notice, wait: Wait | undefined): Message {
  if (reason) return { ...message, parts: notice("An approver rejected the request", { decisionId }).parts };
  if (!wait?.relayed?.some(({ words }) => words !== undefined)) return message;
  const text = describeNeeds({ ...wait, relayed: wait.relayed.map((each) => ({ ...each, words: undefined })) });
  return { ...message, parts: [textPart(text), ...message.parts.slice(1, 2)] };
}

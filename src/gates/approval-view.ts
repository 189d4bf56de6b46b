/** Builds the view that an approver is shown. It includes every part of the request that the skill can read. */
import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type Json, measureJson } from "../core/json.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { Approval } from "../gen/warden/v1/approvals.js";
import { dataOf, isFile, measureMessage, mediaType, mediaTypeOf, textOf } from "../protocol/parts.js";
import { jsonCodec } from "../protocol/proto-json.js";
import { filesForApprover } from "../task/attachments.js";
import { type ApprovalContent, type ApprovalRequest, inputQuestion } from "../task/entries.js";
import { plainTarget } from "../task/grants.js";
import { givenIn } from "../task/input.js";
import type { TaskRecord } from "../task/record.js";

const partCodec = jsonCodec<Part>("lf.a2a.v1.Part");

/** Whether every field of `data` is in `whole`, unchanged. */
function isContained(data: Json, whole: Json | undefined): boolean {
  if (!isJsonObject(data) || !isJsonObject(whole)) return isDeepStrictEqual(data, whole);
  return Object.entries(data).every(([key, value]) => Object.hasOwn(whole, key) && isContained(value, whole[key]));
}

/** Whether a part has only content: no metadata, no filename, and the default media type. */
function isBare(part: Part): boolean {
  const usual = part.content?.$case === "data" ? mediaType.json : mediaType.text;
  return !part.metadata && part.filename === "" && (part.mediaType === "" || part.mediaType === usual);
}

/** The first message, without the parts that `input` and the list of attachments show in full. */
function restOfMessage(message: Message, input: Json): Message {
  const textIsInput = textOf(message.parts) === input;
  // Several data parts were merged, so they are shown as they came.
  const hasOneData = dataOf(message.parts).length === 1;
  const isShown = (part: Part): boolean => {
    const { content } = part;
    if (isFile(part)) return !part.metadata && (part.mediaType === "" || part.mediaType === mediaTypeOf(part));
    return isBare(part) && (content?.$case === "data" ? hasOneData && isContained(content.value, input) : textIsInput);
  };
  const withoutBytes = (part: Part): Part =>
    part.content?.$case === "raw" ? { ...part, content: { $case: "raw", value: Buffer.alloc(0) } } : part;
  return { ...message, parts: message.parts.filter((part) => !isShown(part)).map(withoutBytes) };
}

/**
 * Describes parts that are sent to another agent. A single plain part is shown as its value; otherwise each part is
 * shown in full.
 */
export function describeParts(parts: readonly Part[]): Json {
  const [only] = parts;
  if (only && parts.length === 1 && isBare(only)) return only.content?.value as Json;
  return parts.map(partCodec.toJson);
}

function answersOf(record: TaskRecord, shown: ApprovalContent | undefined): Record<string, Json> {
  const answerTo = (name: string): Json =>
    (record.values.get(name) ?? { value: givenIn(record.answers.get(name)) }).value ?? null;
  return { ...Object.fromEntries((shown?.answered ?? []).map((name) => [name, answerTo(name)])), ...shown?.passedOn };
}

/** An upper bound on the bytes of a request's content. Throws if it is nested too deeply to be sent. */
export function measureShown(record: TaskRecord, shown: ApprovalContent): number {
  const input = record.values.get(inputQuestion)?.value ?? null;
  const values = [input, ...Object.values(answersOf(record, shown))];
  return measureJson(values, "input", -1) + measureMessage(restOfMessage(record.firstMessage, input));
}

/** The view for an approver whose token lacks the proofs in `needs`. It has none of the request's content. */
export function lockedView({ id, role, at, until }: ApprovalRequest, needs: readonly string[]): Approval {
  const empty = Approval.create();
  return { ...empty, id, role, requestedAt: new Date(at), expiresAt: new Date(until), needs: [...needs] };
}

export function approvalView(
  record: TaskRecord,
  request: ApprovalRequest,
  input: Json,
  approvedBy: string[],
): Approval {
  const { tenant, workload = "", user = "", actors } = record.owner;
  const { targets = [], shown } = record.pendingOf(request) ?? {};
  return {
    ...lockedView(request, []),
    quorum: request.quorum ?? 1,
    approvedBy,
    taskId: record.id,
    contextId: record.contextId,
    decisionId: request.decisionId,
    requester: { tenant, workload, user, actors: [...actors] },
    skill: record.skill,
    targets: targets.map(plainTarget),
    input,
    answers: answersOf(record, shown),
    details: shown?.details,
    attachments: filesForApprover(record),
    message: restOfMessage(record.firstMessage, input),
    extensions: [...record.opened.extensions],
    acceptedOutputModes: [...record.opened.accepts],
  };
}

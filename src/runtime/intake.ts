/** Accepts a message as a new task, as a follow-up, or as a duplicate of an earlier message. */

import { isDeepStrictEqual } from "node:util";
import type { Context } from "@opentelemetry/api";
import { invalidField, taskNotFound, WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import { messageKey, sameOwner } from "../core/owner.js";
import { clock } from "../core/time/clock.js";
import { auditRecord } from "../gates/audit.js";
import { runAuthorCode } from "../gates/author-code.js";
import { mayUseSkill } from "../gates/callers.js";
import { unknownSkill } from "../gates/refusal.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import type { Session } from "../identity/session.js";
import { depthKey } from "../protocol/conventions.js";
import {
  dataOf,
  fitsModes,
  isFile,
  measureMessage,
  mediaType,
  mediaTypeOf,
  needsDataAsText,
} from "../protocol/parts.js";
import { isParked, State, stateName } from "../protocol/states.js";
import type { Skill } from "../skill/skill.js";
import { Conflict, retryOnConflict } from "../store/conflict.js";
import type { Query } from "../store/driver.js";
import { codeFingerprint, messageFingerprint } from "../task/fingerprint.js";
import { TaskLog } from "../task/log.js";
import { needsOf } from "../task/notices.js";
import { TaskRecord } from "../task/record.js";
import { traced } from "../telemetry/gate-span.js";
import { traceparentOf } from "../telemetry/home.js";
import { budgetRefusal, hasBudget } from "./capacity/budgets.js";
import { findSkill, type Host } from "./host.js";
import type { AdvanceResult, Runtime } from "./runtime.js";
import {
  findUploads,
  holdFile,
  mayNameUploads,
  refuseWithheldUploads,
  type Uploads,
  withEarlierUploads,
} from "./uploads.js";

export interface Submission {
  readonly session: Session;
  readonly context: Context;
  readonly message: Message;
  readonly accepts: readonly string[];
  readonly extensions: readonly string[];
  /** The uploads that the message names, once they have been looked up. */
  readonly uploads?: Uploads;
  /** What to commit together with the message, given the task as it was before it. */
  readonly alongside?: (record: TaskRecord) => readonly Query[];
}

/** Space reserved for the server's final status message, so that a task within its size limit can always be ended. */
const reserveBytes = 4096;

export function submit(runtime: Runtime, submission: Submission): Promise<AdvanceResult> {
  const { message, session } = submission;
  if (!submission.uploads && mayNameUploads(message)) {
    return findUploads(runtime.host.store.files, session.owner, message).then((found) =>
      submit(runtime, { ...submission, ...found }),
    );
  }
  const key = messageKey(session.owner, message.messageId);
  // Nearly every message is new, so the store is checked for a duplicate id only after the message has been refused.
  return retryOnConflict(() =>
    (message.taskId === "" ? createTask(runtime, submission, key) : followUp(runtime, submission, key)).catch(
      async (error) => {
        if (!(error instanceof Conflict || error instanceof WardenError)) throw error;
        const taskId = await runtime.host.store.tasks.taskOfMessage(key);
        if (taskId === undefined) throw error;
        return handleDuplicate(runtime, submission, taskId).catch(explainTombstone);
      },
    ),
  );
}

async function createTask(runtime: Runtime, submission: Submission, key: string): Promise<AdvanceResult> {
  const { host } = runtime;
  const { message, session, context, accepts, extensions } = submission;
  const skill = findSkill(host, await skillIdOf(host, message, context));
  if (!skill) {
    const refusal = auditRecord("invoke", "deny", session.caller, context, { reason: "the skill is unknown" });
    await host.store.commit({ audit: [traced(host, "skill", context, refusal)] });
    throw unknownSkill();
  }
  const mediaError = mediaTypeError(skill, message, accepts);
  // A caller whom gate 2 denies must get that denial and learn nothing about the skill's media types.
  if (mediaError && mayUseSkill(host.policies.current, session.caller, skill.id)) throw mediaError;
  if (runtime.capacity.mayBeFull(session.owner))
    await runtime.capacity.checkParked(session.caller.tenant, session.owner);
  const overBudget = hasBudget(host.limits) && (await budgetRefusal(host, session.caller.tenant, session.owner));
  if (overBudget) throw overBudget;
  if (submission.uploads) await refuseWithheldUploads(host, session.caller, submission.uploads);

  const log = new TaskLog(host, new TaskRecord(newId()), context, session.owner);
  log.addEntry({
    kind: "opened",
    format: 2,
    skill: skill.id,
    contextId: message.contextId || newId(),
    owner: session.caller,
    at: clock.now(),
    code: codeFingerprint(host.agent, skill),
    direct: skill.reply !== undefined,
    accepts,
    extensions,
    delegated: typeof message.metadata?.[depthKey] === "number" ? true : undefined,
    trace: traceparentOf(context),
  });
  addMessage(host, log, message);
  for (const file of submission.uploads?.values() ?? []) holdFile(host.store.files, log, file);
  return accept(runtime, log, submission, key);
}

function skillIdOf(
  host: Pick<Host, "agent" | "limits" | "telemetry">,
  message: Message,
  context: Context,
): string | undefined | Promise<string | undefined> {
  const { skillId, skill_id } = message.metadata ?? {};
  const named: unknown = skillId ?? skill_id;
  if (skillId != null && skill_id != null && skillId !== skill_id)
    throw invalidField("message.metadata", "skillId and skill_id differ");
  if (named != null) return typeof named === "string" ? named : undefined;
  const { route, skills, defaultSkill } = host.agent;
  if (!route) return defaultSkill ?? (skills.length === 1 ? skills[0]?.id : undefined);
  const routed = runAuthorCode(host, "The agent's `route`", context, () => route(structuredClone(message)));
  return Promise.resolve(routed).then((id) => id ?? defaultSkill);
}

function unsupportedMedia(message: string, supported: readonly string[]): WardenError {
  return new WardenError("CONTENT_TYPE_NOT_SUPPORTED", message, { metadata: { supported: supported.join(", ") } });
}

function mediaTypeError(
  { input, inputModes, outputModes, takesPart }: Skill,
  { parts }: Message,
  accepts: readonly string[],
): WardenError | undefined {
  // A skill that takes data also takes text, which either is JSON or leads to a request for the fields.
  const standsForData = (part: Part): boolean =>
    input !== undefined &&
    part.content?.$case === "text" &&
    mediaTypeOf(part) === mediaType.text &&
    fitsModes(mediaType.json, inputModes) &&
    dataOf(parts).length === 0;
  const fits = (part: Part): boolean => !mediaTypeOf(part).includes("*") && fitsModes(mediaTypeOf(part), inputModes);
  const index = parts.findIndex((part) => !fits(part) && !standsForData(part));
  const part = parts[index];
  if (part)
    return unsupportedMedia(
      `message.parts[${index}] is ${mediaTypeOf(part)}; the skill takes ${inputModes.join(", ")}`,
      inputModes,
    );
  const mislabeled = parts.findIndex((each) => !takesPart(each, parts));
  if (mislabeled >= 0) {
    const kind = isFile(parts[mislabeled] as Part) ? "a file" : parts[mislabeled]?.content?.$case;
    return unsupportedMedia(`message.parts[${mislabeled}] is ${kind}, which the skill does not take here`, inputModes);
  }
  if (accepts.length === 0 || outputModes.some((mode) => fitsModes(mode, accepts))) return undefined;
  if (needsDataAsText(accepts) && fitsModes(mediaType.json, outputModes)) return undefined;
  return unsupportedMedia(
    `configuration.acceptedOutputModes has none of what the skill gives: ${outputModes.join(", ")}`,
    outputModes,
  );
}

function followUp(runtime: Runtime, submission: Submission, key: string): Promise<AdvanceResult> {
  const { message, session, context } = submission;
  return runtime.change(message.taskId, context, async (log) => {
    const { record } = log;
    if (!sameOwner(record.owner, session.caller)) throw taskNotFound();
    if (message.contextId !== "" && message.contextId !== record.contextId)
      throw invalidField("message.contextId", "is not the context of this task");
    if (!isParked(record.state))
      throw new WardenError("UNSUPPORTED_OPERATION", `The task is ${stateName(record.state)}, and takes no message`);
    if (record.state === State.authRequired) {
      checkRoom(runtime.host, record, 0);
      const unread = saysSomethingNew(message, record) || undefined;
      log.addEntry({ kind: "ignored", messageId: message.messageId, digest: messageFingerprint(message), unread });
    } else if (message.parts.some(isFile)) {
      // `targets` sees only the first message, so a file in a later message would bypass gate 3.
      throw unsupportedMedia("A follow-up takes text or data; files go with the first message", [
        "text/plain",
        "application/json",
      ]);
    } else {
      addMessage(runtime.host, log, message);
    }
    log.addEntry({ kind: "claims", owner: session.caller, at: clock.now() });
    return accept(runtime, log, submission, key);
  });
}

/** A follow-up that only brings a token still needs a part. Clients repeat the first message, or say to go on. */
function saysSomethingNew({ parts }: Message, { firstMessage }: TaskRecord): boolean {
  const contents = (each: readonly Part[]): unknown[] => each.map(({ content }) => content);
  const saysGoOn = ({ content }: Part): boolean =>
    content?.$case === "text" && /^(continue|go on)?\.?$/i.test(content.value.trim());
  return !parts.every(saysGoOn) && !isDeepStrictEqual(contents(parts), contents(firstMessage.parts));
}

function accept(runtime: Runtime, log: TaskLog, submission: Submission, key: string): Promise<AdvanceResult> {
  log.accept(key);
  if (submission.alongside) log.alongside(submission.alongside(log.record));
  return advance(runtime, log, submission);
}

function advance(runtime: Runtime, log: TaskLog, { context, session }: Submission): Promise<AdvanceResult> {
  return runtime.advance(log, { cause: "message", context, session });
}

function addMessage(host: Pick<Host, "limits">, log: TaskLog, message: Message): void {
  checkRoom(host, log.record, measureMessage(message));
  log.add({ $case: "message", value: message });
}

function checkRoom({ limits }: Pick<Host, "limits">, record: TaskRecord, bytes: number): void {
  if (record.shownBytes + bytes + reserveBytes > limits.taskBytes)
    throw invalidField("message", `would take the task past limits.taskBytes (${limits.taskBytes})`);
  if (record.storedBytes + bytes > limits.recordBytes)
    throw invalidField("message", `would take the task past limits.recordBytes (${limits.recordBytes})`);
}

/** `warden erase` deletes a task but keeps the keys of its messages, so that none of them runs again. */
function explainTombstone(error: unknown): never {
  if (!(error instanceof WardenError && error.reason === "TASK_NOT_FOUND")) throw error;
  throw new WardenError("ALREADY_EXISTS", "This message was accepted before, and its task has been erased");
}

/** A message that was sent before changes nothing, unless it now comes with a token that its task waits for. */
function handleDuplicate(runtime: Runtime, submission: Submission, taskId: string): Promise<AdvanceResult> {
  const { message, session, context } = submission;
  return runtime.change(taskId, context, async (log) => {
    const { record } = log;
    const kept = record.history.find(({ messageId, role }) => messageId === message.messageId && role === message.role);
    const repeated = kept ? withEarlierUploads(record, kept, message, submission.uploads) : message;
    if ((kept ? messageFingerprint(kept) : record.ignored.get(message.messageId)) !== messageFingerprint(repeated)) {
      throw new WardenError("ALREADY_EXISTS", "This messageId was used for a different message");
    }
    const bringsNeededToken =
      record.wait?.freshToken ||
      needsOf(record.wait ?? { pending: [] }).some((proof) => session.caller.proofs.includes(proof));
    if (!bringsNeededToken) return { record };
    checkRoom(runtime.host, record, 0);
    log.addEntry({ kind: "claims", owner: session.caller, at: clock.now() });
    return advance(runtime, log, submission);
  });
}

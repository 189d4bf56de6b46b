/** Implements `task.call`: the checks before a task calls another agent, and the result that the skill gets. */

import { isDeepStrictEqual } from "node:util";
import { answerInWords } from "../../client/answer-text.js";
import { artifactValues, inputPart, replyValue, userMessage } from "../../client/messages.js";
import type { Target } from "../../core/decision.js";
import type { ArtifactSchemas } from "../../core/schemas.js";
import { objectionToSending } from "../../gates/classification.js";
import { type Message, type Part, SendMessageResponse } from "../../gen/lf/a2a/v1/a2a.js";
import type { Policy } from "../../policy/policy.js";
import { withAttachments } from "../../protocol/attachment.js";
import { depthKey } from "../../protocol/conventions.js";
import { contentOf, fullMode, mediaType, needsDataAsText } from "../../protocol/parts.js";
import type { AgentSkill } from "../../skill/model-loop.js";
import type { CallRequest, CallResult } from "../../skill/task.js";
import { attachmentOf, describeFiles, heldFile } from "../../task/attachments.js";
import { attachmentPart } from "../../task/content.js";
import { AgentCall } from "./agent-call.js";
import type { AnswerRule } from "./answers.js";
import { describeCallError } from "./call-failure.js";
import { contextIdFor } from "./callee-ids.js";
import type { CallParts } from "./parts.js";
import type { RegisteredAgent } from "./registered-agents.js";
import { Relay } from "./relay.js";

/**
 * A call that may come from a guard. A guard passes no `artifacts`, because the result is validated against the
 * artifacts that its skill declares.
 */
export interface GuardCall extends CallRequest<ArtifactSchemas> {
  readonly guard?: {
    /** Says what the owner may answer the callee with. */
    readonly answers: AnswerRule;
    /** The keys of metadata that pass, in both directions. */
    readonly metadata: readonly string[];
  };
  /** Returns the error for a call that may not be sent. Without it, such a call rejects the task. */
  readonly refuse?: (target: Target, cause: string) => Error;
}

/** Returns what the policy must allow for a call to an agent's skill. */
export function callTarget(policy: Policy, { agent, skill }: AgentSkill): Target {
  return { resource: `agents/${agent}/${skill}`, action: "call", classification: policy.classifications[0] ?? "" };
}

export async function call(parts: CallParts, name: string, request: GuardCall): Promise<CallResult<ArtifactSchemas>> {
  const { run, steps, output, permissions } = parts;
  const { policies, callees, record } = run;
  if (!run.control.isGathering) run.control.checkMayBegin(steps.frame);
  const target = callTarget(policies.current, request);
  const refuse = (cause: string): Error => request.refuse?.(target, cause) ?? permissions.refuse(target, cause);
  const callee = callees?.find(request.agent);
  if (!callee) throw refuse("the agent is not in the registry");
  const message = firstMessage(run, callee, request);
  const details = (): object | undefined => detailsOf(run, message, request);
  // A guard's new call without files sends nothing before its message. The commit that precedes the message can
  // therefore carry the decision and the step's start too.
  const sharesCommits = request.guard !== undefined && !request.files?.length && !record.steps.has(name);
  if (sharesCommits) permissions.requireUncommitted(target, details, name);
  // A finished call sends nothing more. Its grant was judged again when the task resumed.
  else if (!record.steps.get(name)?.result) await permissions.require(target, details, name);

  const converse = async (): Promise<string> => {
    // Check the classification only before the first message. After that, the callee is sent only the owner's own
    // answers.
    if (record.calls.get(name)?.taskId === undefined) {
      const objection = objectionToSending(
        policies.current,
        record,
        callee.entry,
        (agent) => callees?.find(agent)?.entry,
      );
      if (objection) throw refuse(objection);
    }
    const relay = request.relay ? new Relay(run, steps, output, name, request.guard) : undefined;
    const plan = {
      name,
      callee,
      skill: request.skill,
      target,
      first: message,
      details,
      relay,
      answers: request.guard?.answers,
      acceptedOutputModes: request.acceptedOutputModes ?? (relay && relayedModes(run, request)),
    };
    const payload = await new AgentCall(parts, plan).finish();
    if (relay && payload.$case === "task") payload.value.artifacts = [];
    return Buffer.from(SendMessageResponse.encode({ payload }).finish()).toString("base64");
  };
  // The step may run again, because the call records each message before it is sent.
  const recorded = (await steps
    .step(name, converse, { repeatable: true, sharesCommits }, { agent: request.agent, skill: request.skill })
    .catch((error) => {
      // A guard's caller is told why the agent failed, in the agent's own words.
      const failure = request.guard && describeCallError(error);
      throw failure ? run.control.fail(failure.summary, error, undefined, failure.words) : error;
    })) as string;

  const { payload } = SendMessageResponse.decode(Buffer.from(recorded, "base64"));
  const task = payload?.$case === "task" ? payload.value : undefined;
  const relayed = [...record.artifacts.byName.values()]
    .filter(({ step }) => step === name)
    // The skill may change what it is given, and the record must stay as it was stored.
    .map(({ artifact }) => ({ ...artifact, parts: artifact.parts.map(copyPart) }));
  const replyMessage = payload?.$case === "message" ? payload.value : task?.status?.message;
  const artifacts = request.relay ? relayed : (task?.artifacts ?? []);
  // A relay has already made an artifact of the reply.
  const closing = request.relay && artifacts.some((each) => each.name === "reply") ? undefined : replyMessage;
  const files = artifacts
    .flatMap((artifact) => artifact.parts.filter((part) => heldFile(record, part)))
    .map((part) => attachmentOf(run.store.files, record, part));
  return {
    ...answerInWords(artifacts, closing),
    taskId: task?.id,
    files,
    artifacts: withAttachments(await artifactValues(artifacts, request.artifacts), files, request.artifacts),
    reply: replyMessage && replyValue(replyMessage),
  };
}

/**
 * A relay asks for what its own caller accepts. An artifact that must meet a schema for data is still asked for as
 * data, and becomes text only after it has been checked.
 */
function relayedModes({ record, skill }: CallParts["run"], request: GuardCall): readonly string[] {
  const accepts = record.opened.accepts.map(fullMode);
  const expectsData =
    request.artifacts !== undefined || Object.values(skill.artifactSchemas).some((each) => each?.type !== "string");
  return expectsData && needsDataAsText(accepts) ? [...accepts, mediaType.json] : accepts;
}

const copyPart = (part: Part): Part => (part.content?.$case === "data" ? structuredClone(part) : part);

/** What an approver is shown of the message, read from the message itself. The task's own input and files are shown anyway. */
function detailsOf(
  { admission, record }: CallParts["run"],
  message: Message,
  { input: given, metadata }: GuardCall,
): object | undefined {
  const input = contentOf(message.parts.slice(0, 1));
  const files = describeFiles(record, message);
  const details = {
    ...(given === admission.input ? {} : { input }),
    ...(metadata && { metadata }),
    ...(files.length === 0 || isDeepStrictEqual(files, describeFiles(record, record.firstMessage)) ? {} : { files }),
  };
  return Object.keys(details).length > 0 ? details : undefined;
}

function firstMessage(
  run: CallParts["run"],
  callee: RegisteredAgent,
  { skill, input, files = [], metadata }: CallRequest<ArtifactSchemas>,
): Message {
  const { record, limits } = run;
  const claimedDepth: unknown = record.firstMessage.metadata?.[depthKey];
  // A caller can omit the depth from the metadata, but cannot remove the actors from its token.
  const depth = Math.max(typeof claimedDepth === "number" ? claimedDepth : 0, record.owner.actors.length) + 1;
  if (depth > limits.callDepth)
    throw run.control.fail(`The chain of calls is past limits.callDepth (${limits.callDepth}); it may be a loop`);
  const attached = files.map(attachmentPart);
  const message = userMessage([inputPart(input), ...attached], {
    skill,
    metadata,
    contextId: contextIdFor(callee, record),
  });
  return { ...message, metadata: { ...message.metadata, [depthKey]: depth } };
}

import { invalidFields, unavailable, WardenError } from "../core/errors.js";
import { type Access, accessTo } from "../gates/access.js";
import type { SendMessageRequest, SendMessageResponse } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import { submit } from "../runtime/intake.js";
import type { AdvanceResult, Runtime } from "../runtime/runtime.js";
import { loadTask, shownDetail } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import { replyView, taskView, type ViewOptions } from "../task/view.js";
import type { Call, Sink } from "./call.js";
import { checkCount, checkedMessage, checkHistoryLength, checkId } from "./requests.js";
import { withImpliedSkill } from "./skill-address.js";
import type { Streams } from "./streams.js";
import { authorizeAccess, isOwnersFullView, refuseUnknown } from "./task-access.js";
import { requirePush, type Webhooks } from "./webhooks/webhooks.js";

interface Sending {
  readonly runtime: Runtime;
  readonly streams: Streams;
  readonly webhooks?: Webhooks;
}

export async function sendMessage(
  sending: Sending,
  call: Call,
  request: SendMessageRequest,
): Promise<SendMessageResponse> {
  const { runtime, streams } = sending;
  const { configuration } = request;
  const progress = await acceptMessage(sending, call, request);
  // For a skill that replies directly, always wait: until it finishes, it is unknown whether the response is a message
  // or a task.
  const waits = !configuration?.returnImmediately || progress.record.direct;
  const { record, access } = await authorizeView(
    runtime,
    call,
    waits ? { record: await waitUntilSettled(runtime, streams, call, progress) } : progress,
  );
  const refused = waits && access.sees === "all" && record.wait?.refused;
  if (refused && record.history.findLast(({ role }) => role === "ROLE_USER")?.messageId === request.message?.messageId)
    throw invalidFields(refused);
  return answer(record, access, { historyLength: configuration?.historyLength });
}

export async function sendStreamingMessage(
  sending: Sending,
  call: Call,
  request: SendMessageRequest,
  sink: Sink,
): Promise<undefined> {
  const { runtime, streams } = sending;
  streams.checkRoom(call);
  const options = { historyLength: request.configuration?.historyLength };
  const taken = await acceptMessage(sending, call, request);
  const progress = taken.record.direct ? { record: await waitUntilSettled(runtime, streams, call, taken) } : taken;
  const { record, run, access } = await authorizeView(runtime, call, progress);
  if (record.direct || record.state === State.inputRequired) return void sink.write(answer(record, access, options));
  return streams.open(call, { record, run }, access, sink, options, "send");
}

function acceptMessage(
  { runtime, webhooks }: Sending,
  call: Call,
  { message: given, configuration }: SendMessageRequest,
): Promise<AdvanceResult> {
  const message = withImpliedSkill(checkedMessage(given), call.incoming.skill);
  const accepts = configuration?.acceptedOutputModes ?? [];
  checkHistoryLength("configuration.historyLength", configuration?.historyLength);
  checkCount("configuration.acceptedOutputModes", accepts);
  for (const mode of accepts) checkId("configuration.acceptedOutputModes", mode);
  call.span.aboutMessage(message);
  const submission = { session: call.session, context: call.context, message, accepts, extensions: call.extensions };
  const webhook = configuration?.taskPushNotificationConfig;
  const taken = webhook
    ? requirePush(webhooks).inline(call, message.taskId, webhook, (alongside) =>
        submit(runtime, { ...submission, alongside }),
      )
    : submit(runtime, submission);
  if (message.taskId === "") return taken;
  return taken.catch((error) => {
    if (error instanceof WardenError && error.reason === "TASK_NOT_FOUND")
      return refuseUnknown(runtime.host, call, message.taskId, "resume");
    throw error;
  });
}

/**
 * Checks what the caller may see of the task. Anything but an owner's full view is audited first. The run continues
 * during that write, so its record may gain uncommitted events. In that case the task is therefore loaded from the
 * store.
 */
async function authorizeView(
  { host }: Runtime,
  call: Call,
  { record, run }: AdvanceResult,
): Promise<AdvanceResult & { access: Access }> {
  const access = accessTo(host.policies.current, call.caller, record);
  if (!isOwnersFullView(access)) return authorizeAccess(host, call, record.id, shownDetail());
  call.memory.take(record.shownBytes, { taskId: record.id });
  call.span.aboutTask(record);
  return { record, run, access };
}

/** Waits until the task has ended or parked, on any replica, and returns it. */
async function waitUntilSettled(
  { host }: Runtime,
  streams: Streams,
  call: Call,
  progress: AdvanceResult,
): Promise<TaskRecord> {
  const reload = async (): Promise<TaskRecord> => {
    const stored = await loadTask(host, progress.record.id, shownDetail());
    if (stored) return stored;
    throw unavailable("The task was erased, or the store has lost it in a failover; send the message again");
  };
  let record = progress.run ? ((await progress.run.outcome()) ?? (await reload())) : progress.record;
  while (record.state === State.working) {
    // No run in this process has reserved memory for the record, so this call reserves it while it waits.
    call.memory.resize(0);
    call.memory.take(record.heldBytes, { taskId: record.id });
    await streams.untilEndedOrParked(call, record);
    record = await reload();
  }
  return record;
}

function answer(record: TaskRecord, access: Access, options: ViewOptions): SendMessageResponse {
  if (record.direct && access.sees === "all")
    return { payload: { $case: "message", value: replyView(record, access) } };
  return { payload: { $case: "task", value: taskView(record, access, options) } };
}

import { taskNotFound, WardenError } from "../core/errors.js";
import { accessTo } from "../gates/access.js";
import type { CancelTaskRequest, GetTaskRequest, SubscribeToTaskRequest, Task } from "../gen/lf/a2a/v1/a2a.js";
import { isTerminal, stateName } from "../protocol/states.js";
import { cancel } from "../runtime/cancel.js";
import type { Runtime } from "../runtime/runtime.js";
import { accessDetail, shownDetail } from "../task/loader.js";
import { taskView } from "../task/view.js";
import type { Call, Sink } from "./call.js";
import { checkHistoryLength, required } from "./requests.js";
import type { Streams } from "./streams.js";
import { type AccessHost, accessRecord, authorizeAccess } from "./task-access.js";

export async function getTask(host: AccessHost, call: Call, { id, historyLength }: GetTaskRequest): Promise<Task> {
  checkHistoryLength("historyLength", historyLength);
  const { record, access } = await authorizeAccess(host, call, required("id", id), shownDetail({ historyLength }));
  return taskView(record, access, { historyLength });
}

export async function cancelTask(runtime: Runtime, call: Call, { id }: CancelTaskRequest): Promise<Task> {
  const { host } = runtime;
  const { record: before, access } = await authorizeAccess(host, call, required("id", id), accessDetail, "cancel");
  // The owner's token is needed to forward the cancel to the agents that the task has called.
  if (access.owns && !isTerminal(before.state)) runtime.delegations.remember(id, call.session);
  const record = await cancel(runtime, id, accessRecord(host, call, before, access, "cancel"), call.context);
  call.span.aboutState(record.state);
  // Check access again, because the task may have been granted more data since the first check.
  const now = accessTo(host.policies.current, call.caller, record, "cancel");
  if (now.sees === "none") throw taskNotFound();
  // The cancel itself is never refused for want of memory, because it is how a caller frees some.
  if (!call.memory.fits(record.shownBytes)) return taskView(record, now, { artifacts: false, historyLength: 0 });
  call.memory.take(record.shownBytes);
  return taskView(record, now);
}

export async function subscribeToTask(
  host: AccessHost,
  streams: Streams,
  call: Call,
  { id }: SubscribeToTaskRequest,
  sink: Sink,
): Promise<undefined> {
  streams.checkRoom(call);
  const { record, access } = await authorizeAccess(host, call, required("id", id), shownDetail());
  if (isTerminal(record.state)) {
    throw new WardenError(
      "UNSUPPORTED_OPERATION",
      `The task is ${stateName(record.state)}, and has no more events; get it instead`,
    );
  }
  // The promise is returned without `await`. Otherwise this function would keep the whole record in memory while the
  // stream is open.
  return streams.open(call, { record }, access, sink, {}, "subscription");
}

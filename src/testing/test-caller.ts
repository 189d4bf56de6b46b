import { buffer } from "node:stream/consumers";
import type { AuditRecord } from "../core/audit-record.js";
import { WardenError } from "../core/errors.js";
import type { SendMessageRequest, Task } from "../gen/lf/a2a/v1/a2a.js";
import type { Approval } from "../gen/warden/v1/approvals.js";
import { State } from "../protocol/states.js";
import { findSkill } from "../runtime/host.js";
import type { Sweeper } from "../runtime/recovery/sweeper.js";
import type { Runtime } from "../runtime/runtime.js";
import type { Call } from "../service/call.js";
import { disconnect } from "../service/connections.js";
import { activateExtensions } from "../service/negotiation.js";
import { createHandlers } from "../service/operations.js";
import type { Streams } from "../service/streams.js";
import type { AuditFilter } from "../store/audit/reader.js";
import { accessDetail, loadTask } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import { callBy, callerWithClaims, requestOf } from "./calls.js";
import { answerConsent, consentTo, standInOf } from "./connections.js";
import { whyDenied } from "./denial.js";
import type { Errors } from "./error-log.js";
import { download, fileIn, uploadLarge } from "./files.js";
import { plainReply, plainTask } from "./test-task.js";
import type { Claims, TaskId, TestCaller, TestTask } from "./types.js";

interface TestServer {
  readonly runtime: Runtime;
  readonly streams: Streams;
  readonly sweeper: Sweeper;
  readonly errors: Errors;
  records(filter: AuditFilter): Promise<AuditRecord[]>;
}

/** Creates a caller that invokes the same handlers as the transports do. It skips only the identity gate (gate 1). */
export function testCaller(server: TestServer, claims: Claims): TestCaller {
  const caller = callerWithClaims(claims, server.runtime.host.policies.current.claimNames);
  const { runtime, streams, errors } = server;
  const { host } = runtime;
  const operations = createHandlers(server);
  const call = callBy(runtime.host, caller);
  const recordOf = async ({ id }: TaskId): Promise<TaskRecord> =>
    (await loadTask(host, id, accessDetail)) as TaskRecord;
  const toTestTask = async (task: Task, by = call): Promise<TestTask> =>
    plainTask(task, findSkill(host, (await recordOf(task)).skill), errors, (part) => fileIn(host, by, part));

  /** Returns the error that `targets` or `route` threw, or else an explanation of the policy's denial. */
  async function causeOf({ details }: WardenError): Promise<unknown> {
    const { errorId, decisionId } = details.metadata ?? {};
    if (errorId || !decisionId) return errors.get(errorId);
    const [record] = await server.records({ id: decisionId });
    return record && whyDenied(host.policies.current, record);
  }

  async function send(by: Call, request: SendMessageRequest): Promise<TestTask> {
    const { payload } = await operations.sendMessage(by, request).catch(async (error) => {
      if (error instanceof WardenError) error.cause ??= await causeOf(error);
      throw error;
    });
    return payload?.$case === "message" ? plainReply(payload.value) : toTestTask(payload?.value as Task, by);
  }

  async function waitUntilSettled(by: Call, { id }: TaskId): Promise<TestTask> {
    for (;;) {
      const task = await operations.getTask(by, { tenant: "", id });
      if (task.status?.state !== State.working) return toTestTask(task, by);
      const record = await recordOf(task);
      if (record.state === State.working) await streams.untilEndedOrParked(by, record);
    }
  }

  async function approvals(pageToken = ""): Promise<Approval[]> {
    const page = await operations.listApprovals(call, { pageToken });
    return page.nextPageToken ? [...page.approvals, ...(await approvals(page.nextPageToken))] : page.approvals;
  }

  async function decide(task: TaskId, outcome: "allow" | "deny", reason = ""): Promise<TestTask> {
    const asked = (await recordOf(task))?.wait?.requests.map(({ id }) => id) ?? [];
    const open = (await approvals()).filter(({ id }) => asked.includes(id));
    if (open.length === 0) throw new WardenError("NOT_FOUND", "The task has no request that this caller may decide");
    for (const [index, { id }] of (outcome === "allow" ? open : open.slice(0, 1)).entries()) {
      // After an approver gives one approval for an action, the action's other requests leave that approver's list.
      if (index > 0 && !(await approvals()).some((each) => each.id === id)) continue;
      await operations[outcome === "allow" ? "approve" : "reject"](call, { id, reason });
    }
    return waitUntilSettled(callBy(runtime.host, (await recordOf(task)).owner), task);
  }

  async function consent(task: TaskId, isGiven: boolean): Promise<TestTask> {
    await answerConsent(runtime, call, task, isGiven);
    await server.sweeper.resumeConnected();
    return waitUntilSettled(callBy(runtime.host, (await recordOf(task)).owner), task);
  }

  return {
    async send(skill, input, options): Promise<TestTask> {
      const asked = { ...call.incoming, header: () => options?.extensions?.join() };
      const extensions = activateExtensions(asked, "1.0", host.agent.extensions ?? []);
      const files = await uploadLarge(host, call, options?.files ?? []);
      return send(callBy(runtime.host, caller, extensions), requestOf({ skill }, input, { ...options, files }));
    },
    download: ({ url = "", downloadPath }) => buffer(download(host, call, downloadPath || url)),
    answer: ({ id }, answer) => send(call, requestOf({ taskId: id }, answer)),
    async stepUp({ id }, ...proofs): Promise<TestTask> {
      const steppedUp = callerWithClaims(
        { ...claims, proofs: [...caller.proofs, ...proofs] },
        host.policies.current.claimNames,
      );
      return send(callBy(runtime.host, steppedUp), requestOf({ taskId: id }, ""));
    },
    approvals: () => approvals(),
    approve: (task, reason) => decide(task, "allow", reason),
    reject: (task, reason) => decide(task, "deny", reason),
    connect: (task) => consent(task, true),
    decline: (task) => consent(task, false),
    account: (name) => ({
      connect: () => consentTo(runtime, call, name).then(() => server.sweeper.resumeConnected()),
      disconnect: async () => void (await disconnect(host, call, name)),
      revoke: () => void standInOf(runtime, name).revoked.add(caller.user ?? ""),
    }),
    cancel: async ({ id }) => toTestTask(await operations.cancelTask(call, { tenant: "", id })),
    get: (task) => waitUntilSettled(call, task),
  };
}

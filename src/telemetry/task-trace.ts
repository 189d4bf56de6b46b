/**
 * Records spans, metrics and log entries for a task's state changes, waits and approvals. Each is reported only after
 * the change has been committed.
 */

import { type Attributes, type Context, type Span, type SpanOptions, SpanStatusCode, trace } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import { clock } from "../core/time/clock.js";
import type { TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { isParked, isTerminal, State, stateName } from "../protocol/states.js";
import { placeInTrace } from "./home.js";
import { traceIds } from "./log.js";
import { attribute, short, stateEvent } from "./names.js";
import type { Reporter } from "./reporter.js";

/** What tracing needs to know of a task. */
export interface TracedTask {
  readonly id: string;
  readonly contextId: string;
  readonly skill: string;
  readonly status: TaskStatus;
  readonly notice?: { readonly decisionId?: string; readonly errorId?: string; readonly needs?: readonly string[] };
  readonly opened: { readonly trace?: string; readonly at: number };
  readonly wait?: {
    readonly requests: readonly { readonly id: string; readonly at: number }[];
    readonly relayed?: readonly { readonly agent: string }[];
    readonly freshToken?: boolean;
  };
}

export type ResumeCause = "message" | "approval" | "connection" | "callee" | "handover" | "crash";

/** A status, with the details from the server's own status message. */
interface StatusFacts {
  readonly status: TaskStatus;
  readonly decisionId?: string;
  readonly errorId?: string;
  readonly needs?: string[];
  readonly agents?: string[];
  readonly freshToken?: boolean;
}

/** A called agent can name any number of needs. */
const maxNeeds = 32;

function factsOf({ status, notice, wait }: TracedTask): StatusFacts {
  if (!notice) return { status };
  const { decisionId, errorId, needs } = notice;
  const agents = wait?.relayed?.length ? wait.relayed.map(({ agent }) => agent) : undefined;
  const { freshToken } = wait ?? {};
  return { status, decisionId, errorId, needs: needs?.slice(0, maxNeeds).map(short), agents, freshToken };
}

function attributesOf({ status, decisionId, errorId, needs, agents, freshToken }: StatusFacts): Attributes {
  const attributes: Attributes = { [attribute.taskState]: status.state };
  if (decisionId) attributes[attribute.decisionId] = decisionId;
  if (errorId) attributes[attribute.errorId] = errorId;
  if (needs?.length) attributes[attribute.needs] = needs;
  if (agents) attributes[attribute.waitsFor] = agents;
  if (freshToken) attributes[attribute.freshToken] = true;
  return attributes;
}

export class TaskTrace {
  readonly #reporter: Reporter;
  readonly #task: TracedTask;
  readonly #cause: Context;
  /** True if the task was stored before this change began, so that no span of this process covers all of it. */
  readonly #isResumed: boolean;
  /** The context of the span that is currently working on the task, if any. */
  #active: Context | undefined;
  #last: StatusFacts;
  #unreported: (() => void)[] = [];
  #endAttributes: Attributes | undefined;

  /** `cause` is the context of the call that triggered this change. */
  constructor(reporter: Reporter, task: TracedTask, cause: Context) {
    this.#reporter = reporter;
    this.#task = task;
    this.#cause = cause;
    this.#last = factsOf(task);
    this.#isResumed = task.status.state !== State.submitted;
  }

  /** The ids to include in a log line about this task. */
  get ids(): object {
    const { id: taskId, contextId, skill, opened } = this.#task;
    const context = this.#active ?? placeInTrace(this.#reporter.telemetry, opened.trace, this.#cause).parent;
    return { ...traceIds(context), taskId, contextId, skill };
  }

  logError(summary: string, facts: object): void {
    this.#reporter.telemetry.log.error({ ...this.ids, ...facts }, summary);
  }

  /** Later state changes become events of the span in `context`. Without a context, each change gets its own span. */
  setActive(context: Context | undefined): void {
    this.#active = context;
  }

  /** Starts the span in which a stored task passes through the gates again. The code that calls this must end it. */
  resume(cause: ResumeCause): { span: Span; context: Context } {
    const { span, context } = this.#open("resume", { attributes: { [attribute.resumeCause]: cause } });
    if (cause === "crash" || cause === "handover")
      this.#unreported.push(() =>
        this.#reporter.telemetry.log.info(this.ids, `The task was taken up after a ${cause}`),
      );
    return { span, context };
  }

  /** Records why the task is about to end, for cases in which no gate span or run span shows the reason. */
  endsBecause(why: Attributes): void {
    this.#endAttributes = why;
  }

  /** Notes that the task has a new status. A progress report is ignored, because the state stays the same. */
  noteStatus(): void {
    const before = this.#last;
    if (this.#task.status.state === State.working && before.status.state === State.working) return;
    const now = factsOf(this.#task);
    this.#last = now;
    this.#unreported.push(() => this.#reportChange(before, now));
  }

  noteDecision(decision: AuditRecord): void {
    if (decision.kind !== "approval") return;
    const request = this.#task.wait?.requests.find(({ id }) => id === decision.approvalId);
    if (request) this.#unreported.push(() => this.#reportApproval(request.at, decision));
  }

  /** Removes the pending reports, and returns a function that emits them. Call that function after the commit. */
  take(): () => void {
    const unreported = this.#unreported;
    this.#unreported = [];
    return () => {
      for (const report of unreported) report();
    };
  }

  #reportChange(before: StatusFacts, now: StatusFacts): void {
    const { metrics, telemetry } = this.#reporter;
    const { status, ...facts } = now;
    const { state, timestamp = new Date(clock.now()) } = status;
    if (isParked(before.status.state)) this.#reportWait(before, timestamp);
    metrics.entered(this.#task.skill, state);

    const attributes = attributesOf(now);
    const ownSpan = this.#active ? undefined : this.#open(`task ${stateName(state)}`, {}).span;
    const span = ownSpan ?? (this.#active && trace.getSpan(this.#active));
    span?.addEvent(stateEvent, attributes).setAttributes(attributes);
    if (state === State.failed)
      span?.setAttribute(attribute.errorType, "TASK_FAILED").setStatus({ code: SpanStatusCode.ERROR });
    ownSpan?.setAttributes(this.#endAttributes ?? {}).end();
    if (this.#isResumed && isTerminal(state)) this.#reportWhole(attributes, state === State.failed, timestamp);

    const isRoutine = before.status.state === State.submitted ? state === State.working : state === State.completed;
    const level = isRoutine ? "debug" : "info";
    if (telemetry.log.isLevelEnabled(level))
      telemetry.log[level]({ ...this.ids, state, ...facts }, `Task ${stateName(state)}`);
  }

  /** No process keeps a span open for a parked task, so the span of a wait is created when the wait ends. */
  #reportWait(wait: StatusFacts, end: Date): void {
    const { state, timestamp: startTime = end } = wait.status;
    const name = state === State.authRequired ? "wait for permission" : "wait for input";
    this.#open(name, { startTime, attributes: attributesOf(wait) }, true).span.end(end);
    this.#reporter.metrics.waited(this.#task.skill, state, Math.max(0, end.getTime() - startTime.getTime()) / 1000);
  }

  /** A task that ends in its first run is covered by that run's span. Any other gets a span from its start to its end. */
  #reportWhole(attributes: Attributes, hasFailed: boolean, end: Date): void {
    const { span } = this.#open("task", { startTime: new Date(this.#task.opened.at), attributes }, true);
    if (hasFailed) span.setAttribute(attribute.errorType, "TASK_FAILED").setStatus({ code: SpanStatusCode.ERROR });
    span.end(end);
  }

  #reportApproval(askedAt: number, { id, approvalId, role, verdict, user }: AuditRecord): void {
    const attributes = {
      [attribute.approvalId]: approvalId,
      [attribute.approvalRole]: role,
      [attribute.decisionId]: id,
      [attribute.outcome]: verdict,
      [attribute.userId]: verdict === "expired" ? undefined : user,
    };
    this.#open("approval", { startTime: new Date(askedAt), attributes }, true).span.end();
  }

  #open(name: string, options: SpanOptions, startedEarlier = false): { span: Span; context: Context } {
    const { telemetry } = this.#reporter;
    const { id, contextId, skill, opened } = this.#task;
    const { parent, links } = placeInTrace(telemetry, opened.trace, this.#cause, startedEarlier);
    const span = telemetry.tracer.startSpan(name, { ...options, links }, parent);
    span.setAttributes({ [attribute.taskId]: id, [attribute.contextId]: contextId, [attribute.skill]: skill });
    return { span, context: trace.setSpan(parent, span) };
  }
}

import {
  type Attributes,
  type Context,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type TextMapGetter,
  trace,
} from "@opentelemetry/api";
import { errorKinds, type WardenError } from "../core/errors.js";
import { isId } from "../core/id.js";
import type { Message, TaskState } from "../gen/lf/a2a/v1/a2a.js";
import type { Operation } from "../protocol/operations.js";
import { linkHome } from "./home.js";
import { traceIds } from "./log.js";
import { attribute, other } from "./names.js";
import type { Reporter } from "./reporter.js";
import type { TracedTask } from "./task-trace.js";

export type Method = Pick<Operation, "method" | "fullName" | "isA2a">;

const systems = { GRPC: "grpc", JSONRPC: "jsonrpc", "HTTP+JSON": "http_json", CONSOLE: "console" } as const;

const deadlineExceeded = "DEADLINE_EXCEEDED";

interface IncomingCall {
  readonly binding: keyof typeof systems;
  header(name: string): string | undefined;
}

const headers: TextMapGetter<IncomingCall> = { get: (incoming, name) => incoming.header(name), keys: () => [] };

/** Records one call on any binding: its span, its duration metric and its log line. */
export class CallSpan {
  readonly context: Context;
  readonly #reporter: Reporter;
  readonly #span: Span;
  readonly #binding: IncomingCall["binding"];
  readonly #started = performance.now();
  #method: Method | undefined;
  #task: Pick<TracedTask, "id" | "contextId"> | undefined;

  /** `method` is undefined if it is not known until the request's body has been read, as in JSON-RPC. */
  constructor(reporter: Reporter, incoming: IncomingCall, method: Method | undefined) {
    const { tracer, root = ROOT_CONTEXT } = reporter.telemetry;
    const parent = propagation.extract(root, incoming, headers);
    this.#reporter = reporter;
    this.#binding = incoming.binding;
    this.#method = method;
    const options = { kind: SpanKind.SERVER, attributes: this.#labels() };
    this.#span = tracer.startSpan(method?.method ?? systems[incoming.binding], options, parent);
    this.context = trace.setSpan(parent, this.#span);
  }

  aboutMethod(method: Operation): void {
    this.#method = method;
    this.#span.updateName(method.method).setAttributes(this.#labels());
  }

  /** Names the span of a request to the console. `route` holds no ids, as in `GET /tasks/:id`. */
  aboutPage(route: string): void {
    this.#span.updateName(route);
  }

  aboutVersion(version: string): void {
    this.#span.setAttribute(attribute.protocolVersion, version);
  }

  /** Records the message's ids, so that even a refused message can be found by them. */
  aboutMessage({ messageId, taskId, contextId }: Message): void {
    this.#span.setAttribute(attribute.messageId, messageId);
    if (isId(taskId)) this.#span.setAttribute(attribute.taskId, taskId);
    if (contextId) this.#span.setAttribute(attribute.contextId, contextId);
  }

  aboutTask({ id, contextId, status, opened }: TracedTask): void {
    this.aboutState(status.state);
    if (this.#task) return;
    this.#task = { id, contextId };
    this.#span.setAttribute(attribute.taskId, id).setAttribute(attribute.contextId, contextId);
    const link = linkHome(opened.trace, this.#span.spanContext());
    if (link) this.#span.addLink(link);
  }

  aboutDecision(id: string): void {
    this.#span.setAttribute(attribute.decisionId, id);
  }

  aboutState(state: TaskState): void {
    this.#span.setAttribute(attribute.taskState, state);
  }

  /** If the call passed its deadline, that is what its caller saw, whatever the operation made of it afterwards. */
  end(error?: WardenError, passedDeadline = false): void {
    const refusal = passedDeadline ? undefined : error;
    const { agent, metrics } = this.#reporter;
    const span = this.#span;
    const labels = this.#labels();
    const kind = refusal && errorKinds[refusal.reason];
    const status = kind
      ? this.#binding === "JSONRPC"
        ? String(kind.jsonRpc)
        : kind.status
      : passedDeadline
        ? deadlineExceeded
        : "OK";
    labels[attribute.rpcStatus] = status;
    span.setAttribute(attribute.rpcStatus, status).setAttribute(attribute.agentName, agent.name);
    if (this.#method?.isA2a) span.setAttribute(attribute.method, this.#method.method);
    if (refusal) {
      const { decisionId, errorId } = refusal.details.metadata ?? {};
      labels[attribute.errorType] = refusal.reason;
      span.setAttributes({
        [attribute.errorType]: refusal.reason,
        [attribute.decisionId]: decisionId,
        [attribute.errorId]: errorId,
      });
    }
    if (passedDeadline) {
      labels[attribute.errorType] = deadlineExceeded;
      span.setAttribute(attribute.errorType, deadlineExceeded);
    }
    // A caller's mistake is not the server's error.
    if (passedDeadline || (kind && kind.http >= 500)) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
    const ms = performance.now() - this.#started;
    metrics.calls.record(ms / 1000, labels);
    this.#log(refusal, refusal?.reason ?? status, ms);
  }

  /** A refusal's message can quote the request, so only its reason is logged. */
  #log(refusal: WardenError | undefined, outcome: string, ms: number): void {
    const { log } = this.#reporter.telemetry;
    const decisionId = refusal?.details.metadata?.decisionId;
    const level = decisionId ? "info" : "debug";
    if (!log.isLevelEnabled(level)) return;
    const { id: taskId, contextId } = this.#task ?? {};
    log[level](
      { ...traceIds(this.context), taskId, contextId, decisionId, ms: Math.round(ms) },
      `${this.#method?.method ?? "A call"}: ${outcome}`,
    );
  }

  #labels(): Attributes {
    const method = this.#binding === "GRPC" ? this.#method?.fullName : this.#method?.method;
    return { [attribute.rpcSystem]: systems[this.#binding], [attribute.rpcMethod]: method ?? other };
  }
}

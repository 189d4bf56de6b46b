import { type Context, context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { suppressTracing } from "@opentelemetry/core";
import type { Dispatcher } from "undici";
import { clock } from "../core/time/clock.js";
import { outboundDispatcher } from "../network/dispatcher.js";
import { attribute } from "../telemetry/names.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { isAllowed, type PushSettings } from "./origins.js";
import type { Registration } from "./registration.js";

export interface Attempt {
  readonly taskId: string;
  /** The event's number in its task's log. It is absent for a notification, which is plain JSON and no A2A event. */
  readonly seq?: number;
  /** Which attempt at this event it is, counted from 1. */
  readonly number: number;
  readonly body: string;
  readonly context: Context;
}

/** Posts events to webhooks. It follows no redirect, and keeps only the status code of a response. */
export class Sender {
  readonly #settings: PushSettings;
  readonly #timeoutMs: number;
  readonly #telemetry: Telemetry;
  readonly #agent: Dispatcher;

  constructor(settings: PushSettings, seconds: number, telemetry: Telemetry) {
    this.#settings = settings;
    this.#timeoutMs = Math.ceil(seconds * 1000);
    this.#telemetry = telemetry;
    this.#agent = outboundDispatcher({ tls: { timeout: this.#timeoutMs } });
  }

  /** Resolves with the reason for a failure, or undefined on success. The reason never quotes the URL or the response. */
  async send(
    to: Pick<Registration, "url"> & Partial<Registration>,
    { taskId, seq, number, body, context: parent }: Attempt,
  ): Promise<string | undefined> {
    const url = new URL(to.url);
    const attributes = {
      [attribute.taskId]: taskId,
      [attribute.serverAddress]: url.hostname,
      [attribute.webhookAttempt]: number,
    };
    const span = this.#telemetry.tracer.startSpan("webhook attempt", { kind: SpanKind.CLIENT, attributes }, parent);
    const type = seq === undefined || to.version === "0.3" ? "application/json" : "application/a2a+json";
    const headers: Record<string, string> = { "content-type": type };
    if (seq !== undefined) headers["warden-sequence"] = String(seq);
    if (to.authentication) headers.authorization = `${to.authentication.scheme} ${to.authentication.credentials}`;
    if (to.token) headers["x-a2a-notification-token"] = to.token;
    propagation.inject(trace.setSpan(parent, span), headers);

    // A program's own HTTP instrumentation would record the whole URL, which can hold a secret.
    const answer = isAllowed(this.#settings, url)
      ? await context.with(suppressTracing(parent), () => this.#post(url, headers, body))
      : "origin not in push.allow";
    const failure = typeof answer === "string" ? answer : answer < 300 ? undefined : `HTTP ${answer}`;
    if (typeof answer === "number") span.setAttribute(attribute.httpStatus, answer);
    if (failure) span.setAttribute(attribute.errorType, failure).setStatus({ code: SpanStatusCode.ERROR });
    span.end();
    return failure;
  }

  /** Aborts the requests under way. */
  close(): Promise<void> {
    return this.#agent.destroy();
  }

  async #post(url: URL, headers: Record<string, string>, body: string): Promise<number | string> {
    const timeout = new AbortController();
    const cancelTimeout = clock.setTimer(this.#timeoutMs, () => timeout.abort());
    const request = { origin: url.origin, path: url.pathname + url.search, headers, body, signal: timeout.signal };
    try {
      const response = await this.#agent.request({ method: "POST", ...request });
      await response.body.dump().catch(() => {});
      return response.statusCode;
    } catch (error) {
      return timeout.signal.aborted ? "timeout" : String((error as { code?: string }).code ?? "no answer");
    } finally {
      cancelTimeout();
    }
  }
}

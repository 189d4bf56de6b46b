/** The entry point for every call on every binding. It runs gate 1, checks the limits, and then runs the operation. */

import type { Context } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import { unavailable, WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import { auditRecord } from "../gates/audit.js";
import type { Identity } from "../identity/identity.js";
import type { Session } from "../identity/session.js";
import { type OperationName, operations, type RequestOf, type ResponseOf } from "../protocol/operations.js";
import type { Memory, Reservation } from "../runtime/capacity/memory.js";
import type { Host } from "../runtime/host.js";
import { CallSpan, type Method } from "../telemetry/call-span.js";
import { GateSpan, traced } from "../telemetry/gate-span.js";
import { traceIds } from "../telemetry/log.js";
import type { Call, Incoming, Reserve, Sink } from "./call.js";
import { activateExtensions, protocolVersion, versionOf } from "./negotiation.js";
import { createHandlers, type Handlers, type Service } from "./operations.js";
import { RateLimit } from "./rate-limit.js";
import { RefusalTally } from "./refusal-tally.js";

type ServiceWithCards = Service & Required<Pick<Service, "cards">>;

export class Gateway {
  readonly #service: ServiceWithCards;
  readonly #host: Host;
  readonly #memory: Memory;
  readonly #identity: Identity;
  readonly #handlers: Handlers;
  readonly #rate: RateLimit;
  readonly #unauthenticated: RefusalTally;
  readonly #limited: RefusalTally;

  constructor(service: ServiceWithCards, identity: Identity) {
    this.#service = service;
    this.#host = service.runtime.host;
    this.#memory = service.runtime.capacity.memory;
    this.#identity = identity;
    this.#handlers = createHandlers(service);
    this.#rate = new RateLimit(this.#host.limits.callsPerSecond);
    this.#unauthenticated = new RefusalTally(this.#host.store, "identity");
    this.#limited = new RefusalTally(this.#host.store, "limit");
  }

  /**
   * Serves one call, and rejects only with a `WardenError`. `read` decodes the request, and `sink` receives the events
   * of a streaming operation. If the operation's name is in the request's body, `named` is a function that finds it.
   * Both functions run only after the caller is authenticated.
   */
  serve<Name extends OperationName>(
    named: Name | ((reserve: Reserve) => Promise<Name>),
    incoming: Incoming,
    read: (reserve: Reserve) => RequestOf<Name> | Promise<RequestOf<Name>>,
    sink?: Sink,
  ): Promise<ResponseOf<Name>> {
    return this.admit(incoming, typeof named === "string" ? operations[named] : undefined, async (call, reserve) => {
      const { span, caller, context } = call;
      const name = typeof named === "string" ? named : await named(reserve);
      if (name !== named) span.aboutMethod(operations[name]);
      const { isA2a } = operations[name];
      const version = isA2a ? versionOf(incoming) : protocolVersion;
      if (isA2a) span.aboutVersion(version);
      const extensions = isA2a ? activateExtensions(incoming, version, this.#service.cards.extensions) : [];
      const request = await read(reserve);
      if ("tenant" in request && request.tenant !== "" && request.tenant !== caller.tenant)
        await this.#refuseTenant(caller, context);
      return this.#handlers[name]({ ...call, version, extensions }, request, sink);
    });
  }

  /**
   * Runs gate 1 and the limits, and then `work`. It rejects only with a `WardenError`. A route that is no operation calls
   * this directly, and must refuse a banned caller itself.
   */
  async admit<Result>(
    incoming: Incoming,
    operation: Method | undefined,
    work: (call: Call, reserve: Reserve) => Promise<Result>,
  ): Promise<Result> {
    const span = new CallSpan(this.#host, incoming, operation);
    const { context } = span;
    let refusal: WardenError | undefined;
    let caller: Caller | undefined;
    let requestMemory: Reservation | undefined;
    try {
      if (this.#service.runtime.draining) throw unavailable("The server is shutting down; try again");
      const session = await this.#authenticate(incoming, context);
      caller = session.caller;
      this.#rate.take(session.owner);
      const holder = { tenant: caller.tenant, owner: session.owner };
      const memory = this.#memory.open(holder);
      incoming.onClose(() => memory.close());
      // The request has its own reservation, because it stays in memory until the operation ends, even if the caller
      // disconnects.
      const reserve: Reserve = (bytes) => {
        requestMemory ??= this.#memory.open(holder);
        requestMemory.take(bytes);
      };
      // `serve` replaces `version` and `extensions`. Both are set here, because a spread that adds a key is slow in V8.
      const call: Call = { incoming, session, caller, version: protocolVersion, extensions: [], span, context, memory };
      return await work(call, reserve);
    } catch (error) {
      refusal = this.#refusal(error, caller, context);
      throw refusal;
    } finally {
      requestMemory?.close();
      span.end(refusal, incoming.passedDeadline);
    }
  }

  /** Serves an upload or a download, whose `work` calls `uploadFile` or `downloadFile`. `method` names its span. */
  transfer(method: string, incoming: Incoming, work: (host: Host, call: Call) => Promise<void>): Promise<void> {
    return this.admit(incoming, { method, fullName: method, isA2a: false }, (call) => work(this.#host, call));
  }

  close(): void {
    this.#unauthenticated.close();
    this.#limited.close();
  }

  /** Gate 1. */
  async #authenticate(incoming: Incoming, context: Context): Promise<Session> {
    const gate = new GateSpan(this.#host, "identity", context);
    try {
      const session = await (incoming.binding === "CONSOLE"
        ? this.#identity.authenticatePerson(incoming.header("authorization"))
        : this.#identity.authenticate(incoming.peer, incoming.header("authorization"), incoming));
      gate.admit(session.caller);
      return session;
    } catch (error) {
      const reason = error instanceof WardenError ? error.message : undefined;
      const id = this.#unauthenticated.note(() => ({
        ...auditRecord("identity", "deny", undefined, context, { reason }),
        ...this.#identity.describe(incoming.peer, incoming),
      }));
      if (error instanceof WardenError && error.reason === "UNAUTHENTICATED")
        gate.close({ id, outcome: "deny", reason });
      else gate.fail();
      throw error;
    }
  }

  async #refuseTenant(caller: Caller, context: Context): Promise<never> {
    const record = auditRecord("identity", "deny", caller, context, { reason: "the request names another tenant" });
    await this.#host.store.commit({ audit: [traced(this.#host, "identity", context, record)] });
    throw new WardenError("PERMISSION_DENIED", `tenant: is not the caller's (decision ${record.id})`, {
      metadata: { decisionId: record.id },
    });
  }

  #refusal(error: unknown, caller: Caller | undefined, context: Context): WardenError {
    const refusal = error instanceof WardenError ? error : this.#maskInternalError(error, context);
    if (refusal.reason === "RESOURCE_EXHAUSTED") {
      this.#limited.note(() => auditRecord("limit", "deny", caller, context, { reason: refusal.message }));
    }
    return refusal;
  }

  #maskInternalError(error: unknown, context: Context): WardenError {
    const errorId = newId();
    this.#host.telemetry.log.error({ ...traceIds(context), errorId, err: error }, "A call failed unexpectedly");
    return new WardenError("INTERNAL", `Internal error (error id ${errorId})`, { metadata: { errorId } });
  }
}

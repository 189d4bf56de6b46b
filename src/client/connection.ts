/**
 * A connection to one agent, which any number of users can share: each call brings its own token.
 *
 *   const connection = new Connection({ url: "https://legal.acme.test", tls: { ca, cert, key } });
 *   const task = await connection.get({ id }, { token, signal, context });
 *
 * Each call is tried once, on gRPC if the card offers it and otherwise on the next binding that can be reached.
 * It throws a `WardenError`, which is `Undelivered` if nothing was sent; an aborted call throws its signal's reason.
 * To follow a task with retries, see `RemoteTask`; to retry a `get` or `cancel`, `retried`.
 */

import { type Context, propagation, context as traceContext } from "@opentelemetry/api";
import type { JSONWebKeySet } from "jose";
import type * as a2a from "../gen/lf/a2a/v1/a2a.js";
import type { Approval, DecideRequest, ListApprovalsResponse } from "../gen/warden/v1/approvals.js";
import { type Conventions, conventionsOf } from "../protocol/conventions.js";
import type { OperationName } from "../protocol/operations.js";
import { hasReason, invalidResponse, Undelivered, undelivered } from "./call-error.js";
import { CardSource, cardUrlOf } from "./card-source.js";
import type { Binding, Headers } from "./link.js";
import { Links } from "./links.js";
import { isLoopback, type Route, routesOf } from "./routes.js";
import { TimedOut, unlessAborted, unlessWithdrawn, withinTimeout } from "./timeouts.js";
import type { TlsSource } from "./tls-source.js";
import type { TokenSource } from "./tokens.js";

export interface ConnectionSettings {
  /** The agent's base URL, or its card's. */
  readonly url: string;
  readonly tls?: TlsSource;
  /** The name that the server's certificate must have, such as `spiffe://acme.test/legal`. */
  readonly workload?: string;
  /** Keys of which one must have signed the card. */
  readonly signer?: JSONWebKeySet;
  /** Hosts besides that of `url` which an unsigned card may point to. */
  readonly hosts?: readonly string[];
  /** The only binding to use. */
  readonly binding?: Binding;
  /** That the agent runs a `messageId` once, though its card does not say so. */
  readonly onceOnly?: boolean;
  /** Failures in a row after which the agent counts as not answering. */
  readonly tries?: number;
  /** How long the agent may take to answer. A blocking send has no limit. */
  readonly timeoutSeconds?: number;
  /** From then on every call is refused. */
  readonly retires?: Date;
  /** Allows plain http to a loopback `url`, for a registry's entry. No token is sent then. */
  readonly sidecar?: boolean;
}

export interface CallOptions {
  readonly token?: string | TokenSource;
  readonly signal?: AbortSignal;
  /** The trace to continue; the active one by default. */
  readonly context?: Context;
  readonly headers?: Headers;
}

export interface MessageOptions extends CallOptions {
  /** Holds back a message that has not left yet, as `Undelivered`. Unlike `signal`, it lets one that has left be answered. */
  readonly withdrawn?: AbortSignal;
}

export interface AgentDescription {
  readonly card: a2a.AgentCard;
  /** Whether a trusted key signed the card. */
  readonly verified: boolean;
  /** What the card promises, if it is from a server like this one. */
  readonly conventions: Conventions | undefined;
  /** Whether a message may be sent again. */
  readonly onceOnly: boolean;
  readonly streams: boolean;
}

type Request<T> = Omit<T, "tenant">;

/** About ten seconds in all, which sees a server through a restart. */
export const defaultTries = 6;
export const defaultTimeoutSeconds = 60;
/** How long a binding that could not be reached is tried last. */
const demotedMs = 60_000;
const onGrpcOnly: readonly OperationName[] = ["listApprovals", "approve", "reject"];

export class Connection {
  readonly tries: number;
  readonly #settings: ConnectionSettings;
  readonly #links: Links;
  readonly #cards: CardSource;
  readonly #demotedUntil = new Map<string, number>();
  #described: AgentDescription | undefined;
  #routes: readonly Route[] | undefined;

  constructor(settings: ConnectionSettings) {
    const { url: address, tls, workload, signer, sidecar, tries = defaultTries } = settings;
    const url = URL.canParse(address) ? cardUrlOf(address) : undefined;
    if (!url || !(url.protocol === "https:" || (sidecar && url.protocol === "http:" && isLoopback(url))))
      throw new TypeError(`An agent's address must be an https:// URL, not "${address}"`);
    this.tries = tries;
    this.#settings = settings;
    this.#links = new Links(tls, workload);
    this.#cards = new CardSource(url, signer, () => this.#links.tls());
  }

  async describe(signal?: AbortSignal): Promise<AgentDescription> {
    const { url, retires, signer, onceOnly = false } = this.#settings;
    if (retires && retires.getTime() <= Date.now())
      throw new Undelivered("PERMISSION_DENIED", `The agent at ${url} was retired on ${retires.toISOString()}`);
    const card = await unlessAborted(this.#cards.get(), signal);
    if (card === this.#described?.card) return this.#described;
    const conventions = conventionsOf(card);
    this.#routes = undefined;
    this.#described = {
      card,
      conventions,
      verified: signer !== undefined,
      onceOnly: onceOnly || conventions?.onceOnly === true,
      streams: card.capabilities?.streaming === true,
    };
    return this.#described;
  }

  /** The card's interfaces that may be called, the best first. Throws if there is none. */
  async routes(signal?: AbortSignal): Promise<readonly Route[]> {
    const { card, verified } = await this.describe(signal);
    this.#routes ??= routesOf(card, { ...this.#settings, cardUrl: this.#cards.url, verified });
    return this.#routes;
  }

  send(request: Request<a2a.SendMessageRequest>, options?: MessageOptions): Promise<a2a.SendMessageResponse> {
    return this.#one("sendMessage", request, options, request.configuration?.returnImmediately !== true);
  }

  /** Ends when the agent closes the stream, or has been silent for the time-out after its first event. */
  stream(request: Request<a2a.SendMessageRequest>, options?: MessageOptions): AsyncGenerator<a2a.StreamResponse> {
    return this.#call("sendStreamingMessage", request, options);
  }

  subscribe(request: { id: string }, options?: CallOptions): AsyncGenerator<a2a.StreamResponse> {
    return this.#call("subscribeToTask", request, options);
  }

  get(request: Request<a2a.GetTaskRequest>, options?: CallOptions): Promise<a2a.Task> {
    return this.#one("getTask", request, options);
  }

  list(filter: Partial<Request<a2a.ListTasksRequest>>, options?: CallOptions): Promise<a2a.ListTasksResponse> {
    const { contextId = "", status = "TASK_STATE_UNSPECIFIED", pageToken = "" } = filter;
    return this.#one("listTasks", { ...filter, contextId, status, pageToken }, options);
  }

  cancel(request: Request<a2a.CancelTaskRequest>, options?: CallOptions): Promise<a2a.Task> {
    return this.#one("cancelTask", request, options);
  }

  /** The card as this caller may see it. */
  extendedCard(options?: CallOptions): Promise<a2a.AgentCard> {
    return this.#one("getExtendedAgentCard", {}, options);
  }

  approvals(pageToken: string, options?: CallOptions): Promise<ListApprovalsResponse> {
    return this.#one("listApprovals", { pageToken }, options);
  }

  decide(verdict: "approve" | "reject", request: DecideRequest, options?: CallOptions): Promise<Approval> {
    return this.#one(verdict, request, options);
  }

  /** Calls under way run to their end. */
  close(): void {
    this.#links.close();
  }

  async #one<T>(operation: OperationName, request: object, options?: MessageOptions, blocks = false): Promise<T> {
    const responses: T[] = [];
    for await (const response of this.#call<T>(operation, request, options, blocks))
      if (responses.push(response) > 1) break;
    if (responses.length !== 1) throw invalidResponse("The agent did not give exactly one answer");
    return responses[0] as T;
  }

  async *#call<T>(
    operation: OperationName,
    request: object,
    options: MessageOptions = {},
    blocks = false,
  ): AsyncGenerator<T> {
    const { signal, token: source } = options;
    const routes = this.#inOrder(await this.routes(signal), operation);
    const token = await unlessWithdrawn(this.#token(options), options.withdrawn);
    const headers: Record<string, string> = { "a2a-version": "1.0" };
    for (const [name, value] of Object.entries(options.headers ?? {})) headers[name.toLowerCase()] = value;
    propagation.inject(options.context ?? traceContext.active(), headers);
    if (token !== undefined) headers.authorization = `Bearer ${token}`;
    const ms = blocks ? undefined : (this.#settings.timeoutSeconds ?? defaultTimeoutSeconds) * 1000;

    let failure: Undelivered | undefined;
    for (const route of routes) {
      signal?.throwIfAborted();
      const link = this.#links.to(route);
      try {
        const exchange = link.start(operation, { ...request, tenant: route.tenant }, headers);
        return yield* withinTimeout(exchange, ms, signal) as AsyncGenerator<T>;
      } catch (error) {
        if (token && typeof source === "object" && hasReason(error, "UNAUTHENTICATED")) source.forget?.(token);
        if (error instanceof TimedOut || error instanceof Undelivered) this.#links.drop(link);
        if (!(error instanceof Undelivered)) throw error;
        this.#demotedUntil.set(route.url.href, Date.now() + demotedMs);
        failure ??= error;
      }
    }
    this.#demotedUntil.clear();
    this.#cards.expire();
    throw failure ?? new Undelivered("UNSUPPORTED_OPERATION", "Approvals need gRPC, which the card does not offer");
  }

  #inOrder(routes: readonly Route[], operation: OperationName): readonly Route[] {
    if (onGrpcOnly.includes(operation)) return routes.filter(({ binding }) => binding === "GRPC");
    if (this.#demotedUntil.size === 0) return routes;
    const rank = ({ url }: Route): number => Number((this.#demotedUntil.get(url.href) ?? 0) > Date.now());
    return routes.toSorted((one, other) => rank(one) - rank(other));
  }

  async #token({ token: source, signal }: CallOptions): Promise<string | undefined> {
    if (source === undefined || this.#cards.url.protocol !== "https:") return undefined;
    const token =
      typeof source === "string"
        ? source
        : await unlessAborted(
            source.get().catch((error) => Promise.reject(undelivered(error))),
            signal,
          );
    // The libraries would quote it in their own complaint.
    if (!/^[\x21-\x7e]+$/.test(token))
      throw new Undelivered("UNAUTHENTICATED", "The token is empty, or holds a space or a character that no token has");
    return token;
  }
}

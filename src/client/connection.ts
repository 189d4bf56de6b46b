/**
 * A connection to one agent, which any number of users can share: each call brings its own token.
 *
 *   const connection = new Connection({ url: "https://legal.acme.test", tls: { ca, cert, key } });
 *   const task = await connection.get({ id }, { token, signal, context });
 *
 * Each call is tried once, on the first of the card's interfaces that can be reached.
 * It throws a `WardenError`, which is `Undelivered` if nothing was sent; an aborted call throws its signal's reason.
 * To follow a task with retries, see `RemoteTask`; to retry a `get` or `cancel`, `withRetries`.
 */

import { type Context, propagation, context as traceContext } from "@opentelemetry/api";
import type { JSONWebKeySet } from "jose";
import type * as a2a from "../gen/lf/a2a/v1/a2a.js";
import type { Approval, DecideRequest, ListApprovalsResponse } from "../gen/warden/v1/approvals.js";
import { isLoopback } from "../network/addresses.js";
import { type Conventions, conventionsOf } from "../protocol/conventions.js";
import { type OperationName, operations } from "../protocol/operations.js";
import { extensionsHeader } from "../protocol/versions.js";
import { hasReason, namingPeer, Undelivered, undelivered, unreadable } from "./call-error.js";
import { CardSource, cardUrlOf } from "./card/card-source.js";
import { FileService } from "./files/file-service.js";
import { filesOfferOf } from "./files/offer.js";
import type { Binding, Headers } from "./links/link.js";
import { Links } from "./links/links.js";
import { offersOnlyV03, type Route, routesOf } from "./links/routes.js";
import type { TlsSource } from "./links/tls-source.js";
import { TimedOut, unlessAborted, unlessWithdrawn, withinTimeout } from "./timeouts.js";
import type { TokenSource } from "./tokens/tokens.js";

export interface ConnectionSettings {
  /** The agent's base URL, or the URL of its card. */
  readonly url: string;
  readonly tls?: TlsSource;
  /** The URI that the server's certificate must have instead of its host name, such as `spiffe://acme.test/legal`. */
  readonly workload?: string;
  /** One of these keys must have signed the card. */
  readonly signer?: JSONWebKeySet;
  /** The hosts that an unsigned card may point to, in addition to the host of the agent's address. */
  readonly hosts?: readonly string[];
  /**
   * Restricts the client to one binding.
   * @defaultValue every binding, in the card's order
   */
  readonly binding?: Binding;
  /**
   * Declares that the agent runs each `messageId` only once, although its card does not say so. The client may then
   * resend a message that may already have arrived.
   * @defaultValue false
   */
  readonly onceOnly?: boolean;
  /**
   * The number of consecutive failures after which the client gives up.
   * @defaultValue 6, which takes about ten seconds
   */
  readonly tries?: number;
  /**
   * How long the agent may take to answer a request. It does not limit a task, or a blocking send.
   * @defaultValue 60
   */
  readonly timeoutSeconds?: number;
  /** The URIs of the extensions to ask for with every call. An agent refuses a call that lacks one that it requires. */
  readonly extensions?: readonly string[];
  /** The agent's retirement date. From that time on, every call is refused. */
  readonly retires?: Date;
  /** Allows plain http to a loopback `url`. It is for agents in a registry. No token is sent over plain http. */
  readonly sidecar?: boolean;
}

export interface CallOptions {
  readonly token?: string | TokenSource;
  /** Stops waiting for the call. It does not cancel the task. */
  readonly signal?: AbortSignal;
  /**
   * The OpenTelemetry context whose trace the call continues.
   * @defaultValue the active context
   */
  readonly context?: Context;
  readonly headers?: Headers;
}

export interface MessageOptions extends CallOptions {
  /**
   * Stops a message that has not been sent yet; the call then throws `Undelivered`. Unlike `signal`, it does not abort
   * a message that has been sent.
   */
  readonly withdrawn?: AbortSignal;
}

export interface AgentDescription {
  readonly card: a2a.AgentCard;
  /** Whether a trusted key signed the card. */
  readonly verified: boolean;
  /** The card's conventions extension, which a2a-warden servers declare. */
  readonly conventions: Conventions | undefined;
  /** Whether the agent runs each `messageId` only once, so that a message may be resent. */
  readonly onceOnly: boolean;
  readonly streams: boolean;
  /** Whether the card offers nothing newer than A2A 0.3. */
  readonly isV03?: boolean;
}

type Request<T> = Omit<T, "tenant">;

/** Six tries take about ten seconds, which is enough for a server to restart. */
export const defaultTries = 6;
export const defaultTimeoutSeconds = 60;
/** A route that could not be reached is tried last for this long. */
const demotedMs = 60_000;

export class Connection {
  readonly url: string;
  readonly tries: number;
  readonly files: FileService;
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
    this.url = address;
    this.tries = tries;
    this.#settings = settings;
    this.#links = new Links(tls, workload);
    this.#cards = new CardSource(url, signer, () => this.#links.tls());
    this.files = new FileService({
      tries,
      timeoutMs: (settings.timeoutSeconds ?? defaultTimeoutSeconds) * 1000,
      offer: async (signal) => filesOfferOf(await this.describe(signal), { ...settings, cardUrl: url }),
      tls: () => this.#links.tls(),
      headers: async (options) => {
        const token = await this.#token(options);
        const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
        propagation.inject(options.context ?? traceContext.active(), headers);
        return headers;
      },
    });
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
      isV03: offersOnlyV03(card),
    };
    return this.#described;
  }

  /** Returns the card's interfaces that may be called, in order of preference. Throws if there is none. */
  async routes(signal?: AbortSignal): Promise<readonly Route[]> {
    const { card, verified } = await this.describe(signal);
    this.#routes ??= routesOf(card, { ...this.#settings, cardUrl: this.#cards.url, verified });
    return this.#routes;
  }

  send(request: Request<a2a.SendMessageRequest>, options?: MessageOptions): Promise<a2a.SendMessageResponse> {
    return this.#unary("sendMessage", request, options, request.configuration?.returnImmediately !== true);
  }

  /** Ends when the agent closes the stream, or has been silent for the time-out after its first event. */
  stream(request: Request<a2a.SendMessageRequest>, options?: MessageOptions): AsyncGenerator<a2a.StreamResponse> {
    return this.#call("sendStreamingMessage", request, options);
  }

  subscribe(request: { id: string }, options?: CallOptions): AsyncGenerator<a2a.StreamResponse> {
    return this.#call("subscribeToTask", request, options);
  }

  get(request: Request<a2a.GetTaskRequest>, options?: CallOptions): Promise<a2a.Task> {
    return this.#unary("getTask", request, options);
  }

  list(filter: Partial<Request<a2a.ListTasksRequest>>, options?: CallOptions): Promise<a2a.ListTasksResponse> {
    const { contextId = "", status = "TASK_STATE_UNSPECIFIED", pageToken = "" } = filter;
    return this.#unary("listTasks", { ...filter, contextId, status, pageToken }, options);
  }

  cancel(request: Request<a2a.CancelTaskRequest>, options?: CallOptions): Promise<a2a.Task> {
    return this.#unary("cancelTask", request, options);
  }

  /** The card as this caller may see it. */
  extendedCard(options?: CallOptions): Promise<a2a.AgentCard> {
    return this.#unary("getExtendedAgentCard", {}, options);
  }

  approvals(pageToken: string, options?: CallOptions): Promise<ListApprovalsResponse> {
    return this.#unary("listApprovals", { pageToken }, options);
  }

  decide(verdict: "approve" | "reject", request: DecideRequest, options?: CallOptions): Promise<Approval> {
    return this.#unary(verdict, request, options);
  }

  /** Closes the links. Calls in progress are allowed to finish. */
  close(): void {
    this.#links.close();
  }

  async #unary<T>(operation: OperationName, request: object, options?: MessageOptions, blocks = false): Promise<T> {
    const responses: T[] = [];
    for await (const response of this.#call<T>(operation, request, options, blocks))
      if (responses.push(response) > 1) break;
    if (responses.length !== 1) throw namingPeer(this.url, unreadable("The agent did not give exactly one answer"));
    return responses[0] as T;
  }

  async *#call<T>(
    operation: OperationName,
    request: object,
    options: MessageOptions = {},
    blocks = false,
  ): AsyncGenerator<T> {
    const { signal, token: source } = options;
    const routes = this.#orderRoutes(await this.routes(signal), operation);
    const token = await unlessWithdrawn(this.#token(options), options.withdrawn);
    const headers: Record<string, string> = {};
    for (const [name, value] of Object.entries(options.headers ?? {})) headers[name.toLowerCase()] = value;
    propagation.inject(options.context ?? traceContext.active(), headers);
    if (token !== undefined) headers.authorization = `Bearer ${token}`;
    const ms = blocks ? undefined : (this.#settings.timeoutSeconds ?? defaultTimeoutSeconds) * 1000;

    let failure: Undelivered | undefined;
    for (const route of routes) {
      signal?.throwIfAborted();
      const link = this.#links.to(route);
      try {
        const exchange = link.start(
          operation,
          { ...request, tenant: route.tenant },
          { ...this.#headersFor(route), ...headers },
        );
        return yield* withinTimeout(exchange, ms, signal) as AsyncGenerator<T>;
      } catch (error) {
        if (token && typeof source === "object" && hasReason(error, "UNAUTHENTICATED")) source.forget?.(token);
        if (error instanceof TimedOut || error instanceof Undelivered) this.#links.drop(link);
        if (!(error instanceof Undelivered)) throw namingPeer(this.url, error);
        this.#demotedUntil.set(route.url.href, Date.now() + demotedMs);
        failure ??= error;
      }
    }
    this.#demotedUntil.clear();
    this.#cards.expire();
    throw (
      failure ?? new Undelivered("UNSUPPORTED_OPERATION", "Approvals need gRPC or REST, and only JSON-RPC is available")
    );
  }

  #headersFor({ version }: Route): Headers {
    const extensions = this.#settings.extensions?.join();
    return { "a2a-version": version, ...(extensions && { [extensionsHeader[version]]: extensions }) };
  }

  #orderRoutes(offered: readonly Route[], operation: OperationName): readonly Route[] {
    const routes = operations[operation].isA2a ? offered : offered.filter(({ binding }) => binding !== "JSONRPC");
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
    // The HTTP and gRPC libraries would quote an invalid token in their own error message.
    if (!/^[\x21-\x7e]+$/.test(token))
      throw new Undelivered("UNAUTHENTICATED", "The token is empty, or holds a space or a character that no token has");
    return token;
  }
}

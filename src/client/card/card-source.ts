/** Fetches and verifies an agent's card, and caches it for as long as its server allows. */
import type { JSONWebKeySet } from "jose";
import { messageOf } from "../../core/errors.js";
import type { AgentCard } from "../../gen/lf/a2a/v1/a2a.js";
import { readCard } from "../../protocol/card-reader.js";
import { cardPath, verifyCard } from "../../protocol/card-signature.js";
import { hasReason, invalidResponse, undelivered } from "../call-error.js";
import { bodyText, connectionError, type HttpResponse, httpDispatcher, parseJson } from "../links/http.js";
import { httpError } from "../links/http-errors.js";
import type { LinkTls } from "../links/link.js";

/** Where cards were before A2A 0.3. Many 0.3 agents still have theirs there alone. */
const earlierCardPath = "/.well-known/agent.json";
const maxCardBytes = 4 * 1024 * 1024;
const fetchTimeoutMs = 10_000;
const defaultCacheSeconds = 300;
const maxCacheSeconds = 3600;
/** When the server cannot be reached, the last good card is used for this long before the next attempt. */
const graceMs = 5000;

/** Returns the card's URL. `address` is the agent's base URL, or the URL of a card file. */
export function cardUrlOf(address: string): URL {
  const url = new URL(address);
  if (!url.pathname.endsWith(".json")) url.pathname = url.pathname.replace(/\/$/, "") + cardPath;
  return url;
}

function freshSeconds({ headers }: HttpResponse): number {
  const control = String(headers["cache-control"]);
  if (/no-cache|no-store/.test(control)) return 0;
  return Math.min(maxCacheSeconds, Number(/(?:^|[ ,])max-age=(\d+)/.exec(control)?.[1] ?? defaultCacheSeconds));
}

export class CardSource {
  readonly url: URL;
  readonly #signer: JSONWebKeySet | undefined;
  readonly #tls: () => LinkTls;
  #cached: { card: AgentCard; etag?: string } | undefined;
  #freshUntil = 0;
  #fetching: Promise<AgentCard> | undefined;

  constructor(url: URL, signer: JSONWebKeySet | undefined, tls: () => LinkTls) {
    this.url = url;
    this.#signer = signer;
    this.#tls = tls;
  }

  /** Returns the same object until the card is downloaded again, so callers can compare cards by identity. */
  get(): AgentCard | Promise<AgentCard> {
    if (this.#cached && Date.now() < this.#freshUntil) return this.#cached.card;
    this.#fetching ??= this.#refresh().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  /**
   * Makes the next `get` ask the server. Call it when none of the card's addresses answers, as the agent may have
   * moved.
   */
  expire(): void {
    this.#freshUntil = 0;
  }

  async #refresh(): Promise<AgentCard> {
    const dispatcher = httpDispatcher(this.#tls());
    const { origin, pathname, search } = this.url;
    const cached = this.#cached;
    try {
      const headers = { accept: "application/json", "a2a-version": "1.0", "if-none-match": cached?.etag };
      const signal = AbortSignal.timeout(fetchTimeoutMs);
      const get = (path: string): Promise<HttpResponse> =>
        dispatcher.request({ origin, path: path + search, method: "GET", headers, signal });
      let response = await get(pathname);
      if (response.statusCode === 404 && pathname.endsWith(cardPath)) {
        await response.body.dump();
        response = await get(pathname.replace(cardPath, earlierCardPath));
      }
      const card = cached && response.statusCode === 304 ? cached.card : await this.#read(response);
      this.#cached = { card, etag: response.headers.etag?.toString() };
      this.#freshUntil = Date.now() + freshSeconds(response) * 1000;
      return card;
    } catch (error) {
      const failure = connectionError(this.url, error);
      if (!cached || !hasReason(failure, "UNAVAILABLE")) throw undelivered(failure);
      this.#freshUntil = Date.now() + graceMs;
      return cached.card;
    } finally {
      void dispatcher.destroy();
    }
  }

  async #read(response: HttpResponse): Promise<AgentCard> {
    const text = await bodyText(response, maxCardBytes);
    const { statusCode } = response;
    if (statusCode !== 200)
      throw httpError({ message: `${this.url} answered HTTP ${statusCode}, not a card` }, response);
    try {
      const json = parseJson(text);
      return this.#signer ? await verifyCard(json, this.#signer) : readCard(json);
    } catch (error) {
      throw invalidResponse(`The card at ${this.url} is refused: ${messageOf(error)}`);
    }
  }
}

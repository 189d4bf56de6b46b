/** An agent's card: fetched, checked, and kept for as long as its server allows. */
import type { JSONWebKeySet } from "jose";
import { messageOf } from "../core/errors.js";
import type { AgentCard } from "../gen/lf/a2a/v1/a2a.js";
import { cardCodec, cardPath, verifyCard } from "../protocol/card-signature.js";
import { hasReason, invalidResponse, undelivered } from "./call-error.js";
import { bodyText, brokenOff, type HttpResponse, httpDispatcher, parseJson } from "./http.js";
import { httpError } from "./http-errors.js";
import type { LinkTls } from "./link.js";

const maxCardBytes = 4 * 1024 * 1024;
const fetchMs = 10_000;
const usualSeconds = 300;
const maxSeconds = 3600;
/** How long the last good card serves again when its server cannot be reached. */
const graceMs = 5000;

/** `address` is an agent's base URL, or that of a card file. */
export function cardUrlOf(address: string): URL {
  const url = new URL(address);
  if (!url.pathname.endsWith(".json")) url.pathname = url.pathname.replace(/\/$/, "") + cardPath;
  return url;
}

function freshSeconds({ headers }: HttpResponse): number {
  const control = String(headers["cache-control"]);
  if (/no-cache|no-store/.test(control)) return 0;
  return Math.min(maxSeconds, Number(/(?:^|[ ,])max-age=(\d+)/.exec(control)?.[1] ?? usualSeconds));
}

export class CardSource {
  readonly url: URL;
  readonly #signer: JSONWebKeySet | undefined;
  readonly #tls: () => LinkTls;
  #held: { card: AgentCard; etag?: string } | undefined;
  #freshUntil = 0;
  #fetching: Promise<AgentCard> | undefined;

  constructor(url: URL, signer: JSONWebKeySet | undefined, tls: () => LinkTls) {
    this.url = url;
    this.#signer = signer;
    this.#tls = tls;
  }

  /** The same object for as long as the card has not changed. */
  get(): AgentCard | Promise<AgentCard> {
    if (this.#held && Date.now() < this.#freshUntil) return this.#held.card;
    this.#fetching ??= this.#refresh().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  /** For when none of its addresses answers: the agent may have moved. */
  expire(): void {
    this.#freshUntil = 0;
  }

  async #refresh(): Promise<AgentCard> {
    const dispatcher = httpDispatcher(this.#tls());
    const { origin, pathname, search } = this.url;
    const held = this.#held;
    try {
      const headers = { accept: "application/json", "a2a-version": "1.0", "if-none-match": held?.etag };
      const signal = AbortSignal.timeout(fetchMs);
      const response = await dispatcher.request({ origin, path: pathname + search, method: "GET", headers, signal });
      const card = held && response.statusCode === 304 ? held.card : await this.#read(response);
      this.#held = { card, etag: response.headers.etag?.toString() };
      this.#freshUntil = Date.now() + freshSeconds(response) * 1000;
      return card;
    } catch (error) {
      const failure = brokenOff(this.url, error);
      if (!held || !hasReason(failure, "UNAVAILABLE")) throw undelivered(failure);
      this.#freshUntil = Date.now() + graceMs;
      return held.card;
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
      return this.#signer ? await verifyCard(json, this.#signer) : cardCodec.fromJson(json);
    } catch (error) {
      throw invalidResponse(`The card at ${this.url} is refused: ${messageOf(error)}`);
    }
  }
}

/** The pages that the HTTPS port serves without credentials: the card, its public keys, and the health probes. */
import { cardKeysPath, cardPath } from "../../protocol/card-signature.js";
import type { Cards, Published } from "../../service/card.js";
import { skillsPath } from "../../service/skill-address.js";
import type { HttpExchange } from "./exchange.js";

export type Page = (exchange: HttpExchange) => void | Promise<void>;

const maxAgeSeconds = 300;

/**
 * Whether the client's cached copy is current. Replicas have different `Last-Modified` times, so a date must match this
 * replica's exactly.
 */
function isUnchanged(exchange: HttpExchange, digest: string, modified: string): boolean {
  const tags = exchange.header("if-none-match");
  if (tags === undefined) return exchange.header("if-modified-since") === modified;
  return tags === "*" || tags.includes(`"${digest}"`);
}

export function sendPublished(exchange: HttpExchange, { body, digest, since }: Published): void {
  const modified = since.toUTCString();
  // The ETag is weak, because signing the same card twice gives different bytes.
  const headers = {
    etag: `W/"${digest}"`,
    "last-modified": modified,
    "cache-control": `public, max-age=${maxAgeSeconds}`,
  };
  if (isUnchanged(exchange, digest, modified)) {
    exchange.begin(304, headers);
    exchange.end();
  } else {
    exchange.send(200, { ...headers, "content-type": "application/json" }, body);
  }
}

function sendProbe(exchange: HttpExchange, isHealthy: boolean): void {
  const headers = { "content-type": "text/plain", "cache-control": "no-store" };
  exchange.send(isHealthy ? 200 : 503, headers, isHealthy ? "ok" : "not ready");
}

/** The JavaScript SDKs resolve the card's path against the address, which drops a last segment with no slash after it. */
function sendSlashHint(exchange: HttpExchange): void {
  const hint = `This client dropped the skill's id. End the address with a slash: ${skillsPath}/<id>/`;
  exchange.send(404, { "content-type": "text/plain" }, hint);
}

export function publicPages(cards: Cards, ready: () => boolean): ReadonlyMap<string, Page> {
  return new Map<string, Page>([
    [cardPath, async (exchange) => sendPublished(exchange, await cards.public())],
    [cardKeysPath, (exchange) => sendPublished(exchange, cards.publicKeys)],
    [skillsPath + cardPath, sendSlashHint],
    ["/healthz", (exchange) => sendProbe(exchange, true)],
    ["/readyz", (exchange) => sendProbe(exchange, ready())],
  ]);
}

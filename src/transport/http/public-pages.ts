/** All that the HTTPS port tells a caller with no credentials. */
import { cardKeysPath, cardPath } from "../../protocol/card-signature.js";
import type { Cards, Published } from "../../service/card.js";
import type { HttpExchange } from "./exchange.js";

export type Page = (exchange: HttpExchange) => void | Promise<void>;

const maxAgeSeconds = 300;

/** Replicas start at different times, so a date counts only if it is the very one that this replica gave. */
function isUnchanged(exchange: HttpExchange, digest: string, modified: string): boolean {
  const tags = exchange.header("if-none-match");
  if (tags === undefined) return exchange.header("if-modified-since") === modified;
  return tags === "*" || tags.includes(`"${digest}"`);
}

function sendPublished(exchange: HttpExchange, { body, digest, since }: Published): void {
  const modified = since.toUTCString();
  // Weak, because the same card signed twice has different bytes.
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

function sendProbe(exchange: HttpExchange, well: boolean): void {
  const headers = { "content-type": "text/plain", "cache-control": "no-store" };
  exchange.send(well ? 200 : 503, headers, well ? "ok" : "not ready");
}

export function publicPages(cards: Cards, ready: () => boolean): ReadonlyMap<string, Page> {
  return new Map<string, Page>([
    [cardPath, async (exchange) => sendPublished(exchange, await cards.public())],
    [cardKeysPath, (exchange) => sendPublished(exchange, cards.publicKeys)],
    ["/healthz", (exchange) => sendProbe(exchange, true)],
    ["/readyz", (exchange) => sendProbe(exchange, ready())],
  ]);
}

/** What the three programs share. Each runs as `node PROGRAM call URL TEXT…` or as `node PROGRAM serve`. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import express from "express";
import { Agent, fetch } from "undici";

const { WARDEN_CERT, WARDEN_KEY, WARDEN_TOKEN } = process.env;
const dispatcher =
  WARDEN_CERT && new Agent({ connect: { cert: readFileSync(WARDEN_CERT), key: readFileSync(WARDEN_KEY) } });

/** The only setting that a framework gets: a `fetch` with the client certificate and the token. */
export function secureFetch(url, init) {
  const headers = { ...Object.fromEntries(new Headers(init?.headers)), authorization: `Bearer ${WARDEN_TOKEN}` };
  return fetch(url, { ...init, headers, dispatcher });
}

export const clientFactory = new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl: secureFetch })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl: secureFetch }),
});

/** The tokens with which the scripted models answer. No real model is called. */
export function tokensFor(request) {
  if (request.includes("break")) throw new Error("The model is down");
  return ["You ", "said: ", request, "."];
}

/** `call` resolves with the answer to each text. `serve` adds the agent to the app, and resolves with its address. */
export async function main({ call, serve }) {
  const [mode, url, ...texts] = process.argv.slice(2);
  const report = (result) => console.log(`RESULT ${JSON.stringify(result)}`);
  if (mode === "call") {
    report(await call(url, texts));
    process.exit(0);
  }
  const app = express().use(express.json());
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  report(await serve(app, `http://127.0.0.1:${server.address().port}`));
  // The test holds standard input open, so the program cannot outlive it.
  process.stdin.on("end", () => process.exit(0)).resume();
}

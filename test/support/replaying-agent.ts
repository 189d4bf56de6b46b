/** A JSON-RPC agent on loopback that answers with exactly the JSON that a test gives it, in any dialect. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll } from "vitest";

export interface Replay {
  /** The events that answer a message. `"cut"` breaks the connection, and an event with `error` is sent as an error. */
  events(params: any): any[];
  /** What a read of the task gives. Without it, the agent keeps no tasks. */
  stored?: object;
}

export async function startReplayingAgent(cardAt: (url: string) => object, cardPath = "/.well-known/agent-card.json") {
  const agent = { url: "", replay: { events: () => [] } as Replay, calls: [] as any[] };
  const server = createServer(async (request, response) => {
    if (request.method === "GET")
      return void response.writeHead(request.url === cardPath ? 200 : 404).end(JSON.stringify(cardAt(agent.url)));
    const { id, method, params } = (await json(request)) as any;
    agent.calls.push({ method, params, headers: request.headers, path: request.url });
    const answer = (result) => JSON.stringify({ jsonrpc: "2.0", id, ...(result.error ? result : { result }) });
    if (!params.message) {
      // The Python 0.3 SDK refuses a subscription to a task that has ended as invalid params.
      const error = /subscribe/i.test(method) ? { code: -32602, message: "Ended" } : { code: -32001, message: "None" };
      return void response.end(answer((/get/i.test(method) && agent.replay.stored) || { error }));
    }
    const events = agent.replay.events(params);
    if (!/stream/i.test(method)) return void response.end(answer(events[0]));
    response.writeHead(200, { "content-type": "text/event-stream" });
    const text = events.map((event) => (event === "cut" ? "" : `data: ${answer(event)}\r\n\r\n`)).join("");
    if (events.includes("cut")) response.write(text, () => response.destroy());
    else response.end(text);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  agent.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return agent;
}

export const streamingCard = (url: string, capabilities = {}) => ({
  supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: true, ...capabilities },
});

const partsOf = (content) => (typeof content === "string" ? [{ text: content }] : content);
let count = 0;
export const says = (content, rest = {}) => ({
  messageId: `m${count++}`,
  role: "ROLE_AGENT",
  parts: partsOf(content),
  ...rest,
});
const statusOf = (state: string, content?) => ({ state: `TASK_STATE_${state}`, message: content && says(content) });
export const taskIn = (state: string, rest = {}, content?) => ({
  id: "t",
  contextId: "c",
  status: statusOf(state, content),
  ...rest,
});
export const moves = (state: string, content?) => ({
  statusUpdate: { taskId: "t", contextId: "c", status: statusOf(state, content) },
});
export const artifact = (artifactId: string, name: string, content, rest = {}) => ({
  artifactId,
  name,
  parts: partsOf(content),
  ...rest,
});
export const adds = (each: object, rest = {}) => ({
  artifactUpdate: { taskId: "t", contextId: "c", artifact: each, ...rest },
});

/** A plain A2A agent over JSON-RPC on loopback, whose every answer a test writes out as the specification's JSON. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll } from "vitest";

export const said = (text: string) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });
export const becomes = (state: string, text?: string) => ({
  statusUpdate: { status: { state: `TASK_STATE_${state}`, message: text && said(text) } },
});
export const writes = (name: string, parts: object[], { id = name, ...rest }: any = {}) => ({
  artifactUpdate: { artifact: { artifactId: id, name, parts }, ...rest },
});

/** `script` gives the events that follow a message. A function among them is awaited. `task` adds fields to each new task. */
export async function startScriptedAgent(
  script: (message: any) => any[],
  { capabilities = {}, task: more = () => ({}) } = {},
) {
  const messages: any[] = [];
  const tasks = new Map<string, any>();
  const server = createServer(async (request, response) => {
    if (request.method === "GET") return void response.end(JSON.stringify(card));
    const { id, method, params } = (await json(request)) as any;
    const answer = (result) => JSON.stringify({ jsonrpc: "2.0", id, result });
    if (!/Stream|Subscribe/.test(method))
      return void response.writeHead(200, { "content-type": "application/json" }).end(answer(tasks.get(params.id)));
    const { message } = params;
    const fresh = { id: randomUUID(), contextId: "c", status: { state: "TASK_STATE_WORKING" }, artifacts: [] };
    const task = tasks.get(message?.taskId ?? params.id) ?? { ...fresh, ...more() };
    tasks.set(task.id, task);
    const send = (result) => response.write(`data: ${answer(result)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (message) messages.push(message);
    send({ task });
    for (const event of message ? script(message) : []) {
      if (typeof event === "function") {
        await event();
        continue;
      }
      const [[kind, update]] = Object.entries<any>(event);
      const known = task.artifacts.find(({ artifactId }) => artifactId === update.artifact?.artifactId);
      if (update.status) task.status = update.status;
      else if (known) known.parts = [...(update.append ? known.parts : []), ...update.artifact.parts];
      else task.artifacts.push({ ...update.artifact });
      send({ [kind]: { ...update, taskId: task.id, contextId: task.contextId } });
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const card = {
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming: true, ...capabilities },
  };
  return { url, messages };
}

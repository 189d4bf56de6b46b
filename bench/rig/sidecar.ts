/** The least that an A2A agent can do on JSON-RPC: it echoes a message's `text` field. It runs beside the load. */
import { randomUUID } from "node:crypto";
import { json } from "node:stream/consumers";
import { State } from "../../src/protocol/states.js";
import { receive } from "./collector.js";
import type { Rig } from "./rig.js";

interface Sending {
  readonly id: unknown;
  readonly method: string;
  readonly params: { readonly message: { readonly parts: readonly [{ readonly data: { readonly text: string } }] } };
}

function cardAt(url: string, streaming: boolean): object {
  return {
    name: "Sidecar",
    description: "Echoes.",
    version: "1.0.0",
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming },
    defaultInputModes: ["application/json"],
    defaultOutputModes: ["text/plain"],
    skills: [{ id: "echo", name: "Echo", description: "Echoes.", tags: ["echo"] }],
  };
}

/** Returns its URL. If it streams, it sends the same three events as the peers. */
export async function startSidecar(rig: Rig, streaming: boolean): Promise<string> {
  const url = await receive(rig.defer, async (request, response) => {
    response.setHeader("content-type", "application/json");
    if (request.method === "GET") return void response.end(JSON.stringify(cardAt(url, streaming)));
    const { id, method, params } = (await json(request)) as Sending;
    const reply = (result: object): string => JSON.stringify({ jsonrpc: "2.0", id, result });
    const [taskId, contextId] = [randomUUID(), randomUUID()];
    const artifact = { artifactId: "result", name: "result", parts: [{ text: params.message.parts[0].data.text }] };
    const status = { state: State.completed };
    if (method === "SendMessage")
      return void response.end(reply({ task: { id: taskId, contextId, status, artifacts: [artifact] } }));
    const events = [
      { task: { id: taskId, contextId, status: { state: State.working } } },
      { artifactUpdate: { taskId, contextId, artifact, lastChunk: true } },
      { statusUpdate: { taskId, contextId, status } },
    ];
    response.setHeader("content-type", "text/event-stream");
    response.end(events.map((event) => `data: ${reply(event)}\n\n`).join(""));
  });
  return url;
}

/** JSON-RPC and REST over kept-alive HTTP/1.1, the one version that Express speaks. */
import { equal, ok } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Client } from "undici";
import type { AgentCard } from "../../src/gen/lf/a2a/v1/a2a.js";
import { State } from "../../src/protocol/states.js";
import type { Rig } from "../rig/rig.js";
import type { Server } from "../rig/server.js";
import { range } from "../rig/users.js";
import { inputOf } from "./calls.js";
import type { Operation } from "./drive.js";
import { connectionCount } from "./grpc.js";

export type HttpBinding = "JSONRPC" | "HTTP+JSON";

export function connectHttp(rig: Rig, { ports }: Server): Client {
  const client = new Client(`https://localhost:${ports.https}`, { connect: rig.clientTls, keepAliveTimeout: 60_000 });
  rig.defer(() => client.destroy());
  return client;
}

async function pathOf(client: Client, binding: HttpBinding): Promise<string> {
  const { body } = await client.request({ method: "GET", path: "/.well-known/agent-card.json" });
  const { supportedInterfaces } = (await body.json()) as AgentCard;
  const offered = supportedInterfaces.find(({ protocolBinding }) => protocolBinding === binding);
  ok(offered, `The card offers no ${binding}`);
  const { pathname } = new URL(offered.url);
  return binding === "JSONRPC" ? pathname : `${pathname.replace(/\/$/, "")}/message:send`;
}

/** The same call as `httpEchoCalls` makes on JSON-RPC, in A2A 0.3. */
export async function v03EchoCalls(rig: Rig, server: Server): Promise<Operation> {
  const clients = range(connectionCount).map(() => connectHttp(rig, server));
  const path = await pathOf(clients[0] as Client, "JSONRPC");
  return async (n, lane) => {
    const data = inputOf(n);
    const parts = [{ kind: "data", data }];
    const message = { kind: "message", messageId: randomUUID(), role: "user", parts, metadata: { skillId: "echo" } };
    const { body } = await (clients[lane] as Client).request({
      method: "POST",
      path,
      headers: { "content-type": "application/json", authorization: `Bearer ${rig.tokenOf(n)}` },
      body: JSON.stringify({ jsonrpc: "2.0", id: n, method: "message/send", params: { message } }),
    });
    const text = await body.text();
    const task = JSON.parse(text).result;
    equal(task?.status.state, "completed", text);
    equal(task.artifacts[0].parts[0].text, data.text);
  };
}

export async function httpEchoCalls(rig: Rig, server: Server, binding: HttpBinding): Promise<Operation> {
  const clients = range(connectionCount).map(() => connectHttp(rig, server));
  const path = await pathOf(clients[0] as Client, binding);
  const isRpc = binding === "JSONRPC";
  return async (n, lane) => {
    const data = inputOf(n);
    const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data }], metadata: { skillId: "echo" } };
    const { statusCode, body } = await (clients[lane] as Client).request({
      method: "POST",
      path,
      headers: { "content-type": "application/json", "a2a-version": "1.0", authorization: `Bearer ${rig.tokenOf(n)}` },
      body: JSON.stringify(isRpc ? { jsonrpc: "2.0", id: n, method: "SendMessage", params: { message } } : { message }),
    });
    const text = await body.text();
    equal(statusCode, 200, text);
    const reply = JSON.parse(text);
    const task = (isRpc ? reply.result : reply)?.task;
    equal(task?.status.state, State.completed, text);
    equal(task.artifacts[0].parts[0].text, data.text);
  };
}

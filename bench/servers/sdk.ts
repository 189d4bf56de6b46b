/** What both peers share: the agent on the official SDK, and its listeners behind mTLS. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { promisify } from "node:util";
import { AgentCard, type Artifact, type Message, TaskState, type TaskStatus } from "@a2a-js/sdk";
import { AgentEvent, type AgentExecutor } from "@a2a-js/sdk/server";
import { A2AService } from "@a2a-js/sdk/server/grpc";
import { Server, ServerCredentials, type UntypedServiceImplementation } from "@grpc/grpc-js";
import express, { type RequestHandler } from "express";
import { streamers } from "./work.js";

const paths = { GRPC: "", JSONRPC: "/rpc", "HTTP+JSON": "/rest" };

/** The harness takes only the paths from it. */
export const card: AgentCard = AgentCard.fromJSON({
  name: "Benchmark",
  description: "Does as little as it can.",
  version: "1.0.0",
  capabilities: { streaming: true },
  supportedInterfaces: Object.entries(paths).map(([protocolBinding, path]) => ({
    url: `https://localhost${path}`,
    protocolBinding,
    protocolVersion: "1.0",
  })),
});

export function inputOf(message: Message | undefined): { document: string; text: string; count: number } {
  const content = message?.parts[0]?.content;
  if (content?.$case !== "data") throw new Error("The message has no data part");
  return content.value;
}

const statusOf = (state: TaskState): TaskStatus => ({ state, message: undefined, timestamp: new Date().toISOString() });

function artifactOf(text: string): Artifact {
  const parts = [
    { content: { $case: "text" as const, value: text }, metadata: undefined, filename: "", mediaType: "" },
  ];
  return { artifactId: "result", name: "result", description: "", parts, metadata: undefined, extensions: [] };
}

/** The fewest events that record a task before its work starts: the task, its artifact, its end. */
export const executor: AgentExecutor = {
  async execute({ userMessage, taskId, contextId }, bus): Promise<void> {
    const { text, count } = inputOf(userMessage);
    const about = { taskId, contextId, metadata: undefined };
    const write = (piece: string, append: boolean, lastChunk: boolean): void =>
      bus.publish(AgentEvent.artifactUpdate({ ...about, artifact: artifactOf(piece), append, lastChunk }));
    const status = statusOf(TaskState.TASK_STATE_WORKING);
    bus.publish(
      AgentEvent.task({ id: taskId, contextId, status, artifacts: [], history: [userMessage], metadata: undefined }),
    );
    const chunks = streamers[userMessage.metadata?.skillId];
    if (chunks) {
      let written = 0;
      for await (const chunk of chunks(count)) write(chunk, written > 0, ++written === count);
    } else {
      write(text, false, true);
    }
    bus.publish(AgentEvent.statusUpdate({ ...about, status: statusOf(TaskState.TASK_STATE_COMPLETED) }));
    bus.finished();
  },
  cancelTask: () => Promise.reject(new Error("The benchmark cancels no task of a peer")),
};

/** Reads the certificates from the working folder, and says where it listens as `warden serve` does. */
export async function listen(
  service: UntypedServiceImplementation,
  handlers: { readonly JSONRPC: RequestHandler; readonly "HTTP+JSON": RequestHandler } | undefined,
): Promise<void> {
  const tls = { ca: readFileSync("ca.pem"), cert: readFileSync("server.pem"), key: readFileSync("server.key") };
  const grpc = new Server({ "grpc.enable_channelz": 0 });
  grpc.addService(A2AService, service);
  const credentials = ServerCredentials.createSsl(tls.ca, [{ cert_chain: tls.cert, private_key: tls.key }], true);
  const grpcPort = await promisify(grpc.bindAsync.bind(grpc))("127.0.0.1:0", credentials);

  // Express would otherwise hash every reply for an ETag.
  const app = express().disable("etag").disable("x-powered-by");
  if (handlers) app.use(paths.JSONRPC, handlers.JSONRPC).use(paths["HTTP+JSON"], handlers["HTTP+JSON"]);
  app.get("/.well-known/agent-card.json", (_, response) => response.json(AgentCard.toJSON(card)));
  const https = createServer({ ...tls, requestCert: true, keepAliveTimeout: 60_000 }, app);
  await once(https.listen(0, "127.0.0.1"), "listening");
  console.error(JSON.stringify({ ports: { grpc: grpcPort, https: (https.address() as AddressInfo).port } }));
}

/** The official A2A 0.3 SDK, as a client and as an agent. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "a2a-sdk-0.3/client";
import { DefaultRequestHandler, InMemoryTaskStore } from "a2a-sdk-0.3/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "a2a-sdk-0.3/server/express";
import express from "express";
import { Agent, fetch } from "undici";
import { afterAll, onTestFinished } from "vitest";

/** A string is a text part, a list is the parts themselves, and anything else is a data part. */
export function v03Message(content: unknown, fields = {}): any {
  const part = typeof content === "string" ? { kind: "text", text: content } : { kind: "data", data: content };
  const parts = Array.isArray(content) ? content : [part];
  return { kind: "message", messageId: randomUUID(), role: "user", parts, ...fields };
}

/** A client for one test, which is given only an address, a certificate and a token. */
export function v03Client(url: string, { tls: { ca, cert, key }, token }): Promise<any> {
  const dispatcher = new Agent({ connect: { ca, cert, key } });
  onTestFinished(() => dispatcher.destroy());
  const fetchImpl: any = (to, init) =>
    fetch(to, { ...init, dispatcher, headers: { ...init?.headers, authorization: `Bearer ${token}` } });
  return new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  }).createFromUrl(url);
}

/** `execute` gets the message, and functions that publish the task's events. A task is published for it first. */
export async function startV03Agent(execute: (message: any, publish: any) => unknown, cardFields = {}) {
  const app = express();
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  afterAll(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const card: any = {
    name: "Old Agent",
    description: "Speaks 0.3.",
    version: "2.0.0",
    protocolVersion: "0.3.0",
    url,
    capabilities: { streaming: true },
    defaultInputModes: ["text"],
    defaultOutputModes: ["text"],
    skills: [{ id: "work", name: "Work", description: "Works.", tags: ["work"] }],
    ...cardFields,
  };
  const publisher = (bus, taskId, contextId) => ({
    status(state: string, content?: unknown) {
      const message = content && v03Message(content, { role: "agent" });
      bus.publish({ kind: "status-update", taskId, contextId, status: { state, message }, final: state !== "working" });
    },
    artifact(name: string, content: unknown, rest = {}) {
      const artifact = { artifactId: name, name, parts: v03Message(content).parts };
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact, ...rest });
    },
  });
  const contexts = new Map<string, string>();
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), {
    async execute({ userMessage, task, taskId, contextId }, bus) {
      contexts.set(taskId, contextId);
      const status = { state: "working" as const };
      if (!task) bus.publish({ kind: "task", id: taskId, contextId, status, history: [userMessage] });
      await execute(userMessage, publisher(bus, taskId, contextId));
    },
    cancelTask: async (taskId, bus) => publisher(bus, taskId, contexts.get(taskId)).status("canceled"),
  });
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
  app.use("/", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return { url };
}

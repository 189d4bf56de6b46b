/** Replaces other agents with plain functions. The calling side of `task.call` still runs the real code. */

import { type AgentDescription, Connection } from "../client/connection.js";
import { messageOf, WardenError } from "../core/errors.js";
import { AgentCard, type Message, type SendMessageResponse, type Task } from "../gen/lf/a2a/v1/a2a.js";
import { contentOf, isFile, notice } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { type RegisteredAgent, RegisteredAgents } from "../runtime/delegation/registered-agents.js";
import { StandInFiles } from "./stand-in-files.js";
import type { StandIn } from "./types.js";

const url = "https://stand-in.invalid";

/** A connection that answers without the network. Like an a2a-warden server, it runs each `messageId` only once. */
class StandInConnection extends Connection {
  override readonly files = new StandInFiles();
  readonly #skills: StandIn["skills"];
  readonly #tasks = new Map<string, Promise<Task>>();

  constructor({ skills }: StandIn) {
    super({ url, tries: 1 });
    this.#skills = skills;
  }

  override async describe(): Promise<AgentDescription> {
    return { card: AgentCard.create(), verified: false, conventions: undefined, onceOnly: true, streams: false };
  }

  override async send({ message }: { message?: Message }): Promise<SendMessageResponse> {
    const { messageId } = message as Message;
    const task = this.#tasks.get(messageId) ?? this.#run(message as Message);
    this.#tasks.set(messageId, task);
    return { payload: { $case: "task", value: await task } };
  }

  override async get({ id }: { id: string }): Promise<Task> {
    return this.#tasks.get(id) as Promise<Task>;
  }

  override cancel(request: { id: string }): Promise<Task> {
    return this.get(request);
  }

  async #run({ messageId: id, contextId, metadata, parts }: Message): Promise<Task> {
    const skill = Object.hasOwn(this.#skills, metadata?.skillId) ? this.#skills[metadata?.skillId] : undefined;
    if (!skill) throw new WardenError("INVALID_ARGUMENT", `The stand-in has no skill "${metadata?.skillId}"`);
    const task: Task = { id, contextId, status: { state: State.completed }, artifacts: [], history: [] };
    try {
      const files = parts.filter(isFile).map((part) => this.files.attachmentOf(part));
      const given = await skill(contentOf(parts.filter((part) => !isFile(part))) as never, { files });
      for (const [name, content] of Object.entries(given)) {
        task.artifacts.push({
          artifactId: name,
          name,
          description: "",
          parts: [await this.files.partOf(content)],
          extensions: [],
        });
      }
      return task;
    } catch (error) {
      return { ...task, status: { state: State.failed, message: notice(messageOf(error)) } };
    }
  }
}

export class StandIns extends RegisteredAgents {
  readonly #agents = new Map<string, RegisteredAgent>();

  constructor(agents: Readonly<Record<string, StandIn>>) {
    super(new Map(), () => ({}), { tokensFor: () => undefined, close: async () => {} });
    for (const [name, standIn] of Object.entries(agents)) {
      const where = { line: 0, url, hosts: [], scopes: [], baseScopes: [], team: "tests", contact: "tests" };
      const serviceLevel = { tries: 1, timeoutSeconds: 60 };
      const { classification, returns } = standIn;
      const entry = { name, ...where, serviceLevel, classification, returns, onceOnly: true };
      this.#agents.set(name, { entry, connection: new StandInConnection(standIn) });
    }
  }

  override find(name: string): RegisteredAgent | undefined {
    return this.#agents.get(name);
  }
}

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { invalidFields, WardenError } from "../core/errors.js";
import type { ArtifactSchemas } from "../core/schemas.js";
import { violationsOf } from "../core/violations.js";
import type { AgentCard, Message, Part, Task } from "../gen/lf/a2a/v1/a2a.js";
import { contentOf } from "../protocol/parts.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions, Connection } from "./connection.js";
import { Conversation, type ConversationOptions, type Credentials, steppedUp } from "./conversation.js";
import { artifactValues, type Envelope, filePart, type InputFile, inputPart, userMessage } from "./messages.js";
import { listTasks, type TaskFilter } from "./pages.js";
import { RemoteTask } from "./remote-task.js";
import { retried } from "./tries.js";
import { withheldNeeds } from "./waits.js";

/** What the caller expects of a skill. Both sides of it are checked. */
export interface Contract<Input = unknown, Artifacts extends ArtifactSchemas = ArtifactSchemas> {
  /** May be left out for an agent that picks the skill itself. */
  readonly id?: string;
  readonly input?: StandardSchemaV1<Input, unknown>;
  readonly artifacts?: Artifacts;
}

export interface SkillOptions extends ConversationOptions, Omit<Envelope, "skill"> {
  readonly files?: readonly InputFile[];
}

export interface Result<Artifacts extends ArtifactSchemas = Record<never, StandardSchemaV1>> {
  readonly artifacts: { [Name in keyof Artifacts]: StandardSchemaV1.InferOutput<Artifacts[Name]> } & Record<
    string,
    unknown
  >;
  /** The content of the agent's answer, where it gave a message in place of artifacts. */
  readonly reply: unknown;
  readonly contextId: string;
  /** Absent where the agent made no task. */
  readonly task: Task | undefined;
}

type NoArtifacts = Record<never, StandardSchemaV1>;
type PlainOptions = Omit<CallOptions, "token">;

const contractOf = <C extends Contract>(skill: string | C): Contract =>
  typeof skill === "string" ? { id: skill } : skill;

function withheldError(task: Task): WardenError {
  const needs = withheldNeeds(task).proofs.join(" ");
  const message = `The task is complete, but its content is withheld from this caller${needs && `; it needs ${needs}`}`;
  return new WardenError("PERMISSION_DENIED", message, needs ? { metadata: { needs } } : {});
}

/** One agent, as one caller. Any number of calls may run at once. */
export class AgentClient {
  readonly #connection: Connection;
  readonly #credentials: Credentials;
  readonly #release: () => Promise<void>;

  constructor(connection: Connection, credentials: Credentials, release: () => Promise<void>) {
    this.#connection = connection;
    this.#credentials = credentials;
    this.#release = release;
  }

  async card(): Promise<AgentCard> {
    return (await this.#connection.describe()).card;
  }

  /** Runs a skill to its end. Throws `TaskError` if its task does not complete, and `WardenError` for a refusal. */
  async call<Input = unknown, Artifacts extends ArtifactSchemas = NoArtifacts>(
    skill: string | Contract<Input, Artifacts>,
    input: NoInfer<Input>,
    options: SkillOptions = {},
  ): Promise<Result<Artifacts>> {
    const contract = contractOf(skill);
    // The input goes as it was given, since the agent applies defaults and transforms itself.
    const issues = (await contract.input?.["~standard"].validate(input))?.issues;
    if (issues) throw invalidFields(violationsOf(issues, "input"));
    const files = (options.files ?? []).map(filePart);
    const parts: Part[] = input === undefined && files.length > 0 ? files : [inputPart(input), ...files];
    const message = userMessage(parts, { ...options, skill: contract.id });
    return this.#finish(new RemoteTask(this.#connection), contract, options, message);
  }

  /** Like `call`, for a task that has begun. */
  resume<Artifacts extends ArtifactSchemas = NoArtifacts>(
    taskId: string,
    options: ConversationOptions & { readonly artifacts?: Artifacts } = {},
  ): Promise<Result<Artifacts>> {
    return this.#finish(new RemoteTask(this.#connection, taskId), options, options);
  }

  /** If the task's content is withheld for want of a scope in `stepUp`, it is read again with that scope. */
  async get(id: string, options?: PlainOptions): Promise<Task> {
    return this.#opened(await this.#retried(options, (each) => this.#connection.get({ id }, each)), options);
  }

  cancel(id: string, options?: PlainOptions): Promise<Task> {
    return this.#retried(options, (each) => this.#connection.cancel({ id }, each));
  }

  /** The caller's tasks, the latest first, fetched a page at a time. */
  async *tasks(filter: TaskFilter = {}, options?: PlainOptions): AsyncGenerator<Task> {
    for await (const listed of listTasks(this.#connection, filter, this.#withToken(options))) {
      const task = await this.#opened(listed, options, filter.historyLength);
      yield task === listed || filter.includeArtifacts ? task : { ...task, artifacts: [] };
    }
  }

  close(): Promise<void> {
    return this.#release();
  }

  #withToken(options: PlainOptions | undefined, scopes = this.#credentials.scopes): CallOptions {
    return { ...options, token: this.#credentials.token(scopes) };
  }

  /** Reads a withheld task again, if this client may ask for the scopes that it needs. */
  async #opened(task: Task, options: PlainOptions | undefined, historyLength?: number): Promise<Task> {
    const scopes = steppedUp(this.#credentials, this.#credentials.scopes, withheldNeeds(task));
    if (!scopes) return task;
    return this.#retried(options, (each) => this.#connection.get({ id: task.id, historyLength }, each), scopes).catch(
      (error) => {
        // The issuer would not give the scope, so the task stays withheld.
        if (error instanceof Undelivered && hasReason(error, "PERMISSION_DENIED")) return task;
        throw error;
      },
    );
  }

  #retried<T>(
    options: PlainOptions | undefined,
    call: (options: CallOptions) => Promise<T>,
    scopes?: readonly string[],
  ): Promise<T> {
    const each = this.#withToken(options, scopes);
    return retried(this.#connection.tries, each, () => call(each));
  }

  async #finish<Artifacts extends ArtifactSchemas>(
    remote: RemoteTask,
    contract: Pick<Contract, "artifacts">,
    options: ConversationOptions,
    message?: Message,
  ): Promise<Result<Artifacts>> {
    try {
      await new Conversation(remote, this.#credentials, options).finish(message);
      const { task, reply } = remote;
      if (task?.metadata?.withheld === true) throw withheldError(task);
      const artifacts = await artifactValues(task?.artifacts ?? [], contract.artifacts);
      return {
        artifacts: artifacts as Result<Artifacts>["artifacts"],
        // A reply that had to wait for a proof became a task, with the answer as an artifact of that name.
        reply: reply ? contentOf(reply.parts) : artifacts.reply,
        contextId: (task ?? reply)?.contextId ?? "",
        task,
      };
    } catch (error) {
      if (!(error instanceof WardenError) || error instanceof Undelivered || remote.id === undefined) throw error;
      // The task may well go on, and this is what `resume` takes.
      const metadata = { ...error.details.metadata, taskId: remote.id };
      throw new WardenError(error.reason, error.message, { ...error.details, metadata });
    }
  }
}

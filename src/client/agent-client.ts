import type { StandardSchemaV1 } from "@standard-schema/spec";
import { invalidFields, WardenError } from "../core/errors.js";
import type { ArtifactSchemas } from "../core/schemas.js";
import { violationsOf } from "../core/violations.js";
import type { AgentCard, Message, Task } from "../gen/lf/a2a/v1/a2a.js";
import type { Approval } from "../gen/warden/v1/approvals.js";
import { withAttachments } from "../protocol/attachment.js";
import type { StoredFile } from "../protocol/files.js";
import { answerInWords, type Words } from "./answer-text.js";
import { Approvals, type DecideOptions } from "./approvals.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions, Connection } from "./connection.js";
import { Conversation, type ConversationOptions, type Credentials, steppedUp } from "./conversation.js";
import { type InputFile, outgoing, withFiles } from "./files/attach.js";
import type { TransferOptions } from "./files/file-service.js";
import { type ReceivedFile, receivedFiles } from "./files/received.js";
import { artifactValues, type Envelope, inputPart, replyValue, userMessage } from "./messages.js";
import { listTasks, type TaskFilter } from "./pages.js";
import { RemoteTask } from "./remote-task.js";
import { withRetries } from "./tries.js";
import { proofsIn, withheldNeeds } from "./waits.js";

/**
 * The schemas that the caller expects of a skill. The input is checked before sending, and the artifacts on arrival.
 */
export interface Contract<Input = unknown, Artifacts extends ArtifactSchemas = ArtifactSchemas> {
  /** The skill's id. It may be left out if the agent picks the skill itself. */
  readonly id?: string;
  readonly input?: StandardSchemaV1<Input, unknown>;
  readonly artifacts?: Artifacts;
}

/** The options of {@link AgentClient.call}. */
export interface SkillOptions
  extends ConversationOptions,
    Omit<Envelope, "skill">,
    Pick<TransferOptions, "onProgress"> {
  /** Files to attach to the message. Those that do not fit in it are uploaded first. */
  readonly files?: readonly InputFile[];
}

/** The result of a completed call. */
export interface Result<Artifacts extends ArtifactSchemas = Record<never, StandardSchemaV1>> extends Words {
  /** The artifacts by name. A streamed artifact is joined into one value, and a second `chart` is `chart (2)`. */
  readonly artifacts: { [Name in keyof Artifacts]: StandardSchemaV1.InferOutput<Artifacts[Name]> } & Record<
    string,
    unknown
  >;
  /** The content of the agent's reply, if it answered with a message or closed its task with one. */
  readonly reply: unknown;
  /** The files that the agent wrote with `task.file`. Each is also the value of its artifact. */
  readonly files: readonly ReceivedFile[];
  /** Pass this to a later call to continue the same conversation. */
  readonly contextId: string;
  /** Undefined if the agent created no task. */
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

/**
 * A client for one agent, with one caller's credentials. Create it with `connect` and share it: any number of calls may
 * run at once.
 */
export class AgentClient {
  readonly #connection: Connection;
  readonly #credentials: Credentials;
  readonly #approvals: Approvals;
  readonly #release: () => Promise<void>;

  constructor(connection: Connection, credentials: Credentials, release: () => Promise<void>) {
    this.#connection = connection;
    this.#credentials = credentials;
    this.#approvals = new Approvals(connection, credentials);
    this.#release = release;
  }

  /**
   * Returns the agent's public card. The card is cached for as long as its server allows, up to an hour.
   *
   * @example
   * ```ts
   * const skillIds = (await legal.card()).skills.map(({ id }) => id);
   * ```
   */
  async card(): Promise<AgentCard> {
    return (await this.#connection.describe()).card;
  }

  /**
   * Runs a skill and waits until its task completes. Meanwhile it answers questions with `options.answer`, gets the
   * `stepUp` scopes that the task needs, and waits for approvals.
   *
   * @param skill - The skill's id, or an object with the id and with schemas for the input and the artifacts.
   * @param input - A string is sent as text, and anything else as data.
   * @throws `TaskError` if the task fails, is rejected or canceled, or waits for something that this client
   * cannot give.
   * @throws `WardenError` if the call is refused or breaks, or if the input or an artifact does not match its
   * schema. If a task had started, `details.metadata.taskId` is its id.
   * @example
   * ```ts
   * const { artifacts } = await legal.call(
   *   {
   *     id: "review-contract",
   *     input: z.object({ contractId: z.string() }),
   *     artifacts: { findings: z.array(z.string()) },
   *   },
   *   { contractId: "nda-northwind" },
   * );
   * console.log(artifacts.findings.length);
   * ```
   */
  async call<Input = unknown, Artifacts extends ArtifactSchemas = NoArtifacts>(
    skill: string | Contract<Input, Artifacts>,
    input: NoInfer<Input>,
    options: SkillOptions = {},
  ): Promise<Result<Artifacts>> {
    const contract = contractOf(skill);
    // The input is sent unchanged, because the agent applies the schema's defaults and transforms itself.
    const issues = (await contract.input?.["~standard"].validate(input))?.issues;
    if (issues) throw invalidFields(violationsOf(issues, "input"));
    const files = (options.files ?? []).map(outgoing);
    const parts = input === undefined && files.length > 0 ? [] : [inputPart(input)];
    const bare = userMessage(parts, { ...options, skill: contract.id });
    const message = await withFiles(this.#connection.files, bare, files, this.#withToken(options));
    return this.#finish(new RemoteTask(this.#connection), contract, options, message);
  }

  /**
   * Continues a task that has already started, and waits until it completes.
   *
   * @throws The same errors as {@link AgentClient.call}.
   * @example
   * ```ts
   * const { artifacts } = await legal.resume(taskId, { answer: () => "England" });
   * ```
   */
  resume<Artifacts extends ArtifactSchemas = NoArtifacts>(
    taskId: string,
    options: ConversationOptions & { readonly artifacts?: Artifacts } = {},
  ): Promise<Result<Artifacts>> {
    return this.#finish(new RemoteTask(this.#connection, taskId), options, options);
  }

  /**
   * Reads a task in its current state. If its content is withheld because a scope in `stepUp` is missing, the task is
   * read again with that scope.
   *
   * @throws `WardenError` with the reason `TASK_NOT_FOUND` if the task does not exist or this caller may not see it.
   * @example
   * ```ts
   * const { status } = await legal.get(taskId);
   * ```
   */
  async get(id: string, options?: PlainOptions): Promise<Task> {
    return this.#rereadIfWithheld(
      await this.#withRetries(options, (each) => this.#connection.get({ id }, each)),
      options,
    );
  }

  /**
   * Cancels a task and returns it. Aborting a call's `signal` only stops the waiting, and does not cancel the task.
   *
   * @throws `WardenError` with a reason such as `TASK_NOT_FOUND` or `TASK_NOT_CANCELABLE`.
   * @example
   * ```ts
   * await legal.cancel(taskId);
   * ```
   */
  cancel(id: string, options?: PlainOptions): Promise<Task> {
    return this.#withRetries(options, (each) => this.#connection.cancel({ id }, each));
  }

  /**
   * Lists the caller's tasks, the latest first. Pages are fetched as the loop needs them.
   *
   * @example
   * ```ts
   * for await (const task of legal.tasks({ status: "TASK_STATE_INPUT_REQUIRED" })) console.log(task.id);
   * ```
   */
  async *tasks(filter: TaskFilter = {}, options?: PlainOptions): AsyncGenerator<Task> {
    for await (const listed of listTasks(this.#connection, filter, this.#withToken(options))) {
      const task = await this.#rereadIfWithheld(listed, options, filter.historyLength);
      yield task === listed || filter.includeArtifacts ? task : { ...task, artifacts: [] };
    }
  }

  /**
   * Lists the approval requests that wait for this caller, oldest first. A request with `needs` shows nothing else
   * until the token has those proofs. The client gets the ones that are in `stepUp`.
   *
   * @example
   * ```ts
   * for await (const { id, requester, input } of legal.approvals()) console.log(id, requester?.user, input);
   * ```
   */
  approvals(options: PlainOptions = {}): AsyncGenerator<Approval> {
    return this.#approvals.list(options);
  }

  /**
   * Approves a request, and returns what was approved. The task goes on by itself once it has all that it needs.
   *
   * @throws `WardenError` with the reason `NOT_FOUND` if the request is closed or this caller may not decide it, and
   * `PERMISSION_DENIED` if their token lacks a proof. After `UNAVAILABLE`, list the requests to see if it is still open.
   * @example
   * ```ts
   * await legal.approve(requestId, { reason: "Spoke to Sam" });
   * ```
   */
  approve(id: string, options: DecideOptions = {}): Promise<Approval> {
    return this.#approvals.decide("approve", id, options);
  }

  /**
   * Rejects a request, which ends its task, and returns what was rejected.
   *
   * @throws The same errors as {@link AgentClient.approve}.
   * @example
   * ```ts
   * await legal.reject(requestId, { reason: "Not before Friday" });
   * ```
   */
  reject(id: string, options: DecideOptions = {}): Promise<Approval> {
    return this.#approvals.decide("reject", id, options);
  }

  /**
   * Returns the files that a task wrote with `task.file`, for a task from `get` or `tasks`.
   *
   * @example
   * ```ts
   * const [report] = await legal.files(await legal.get(taskId));
   * await report?.save("report.txt");
   * ```
   */
  async files(
    { artifacts }: Pick<Task, "artifacts">,
    options?: Omit<TransferOptions, "token">,
  ): Promise<ReceivedFile[]> {
    const parts = artifacts.flatMap((artifact) => artifact.parts);
    return receivedFiles(this.#connection.files, parts, this.#withToken(options), (file, filename) =>
      this.#download(file, filename, options),
    );
  }

  /** Closes the connections and stops watching the certificate files. It cancels no task. */
  close(): Promise<void> {
    return this.#release();
  }

  #withToken(options: PlainOptions | undefined, scopes = this.#credentials.scopes): CallOptions {
    return { ...options, token: this.#credentials.token(scopes) };
  }

  /** A file takes the scopes that its task took. The agent names them before it sends the first byte. */
  async *#download(file: StoredFile, filename: string, options?: PlainOptions): AsyncGenerator<Uint8Array> {
    const { files } = this.#connection;
    let hasBegun = false;
    try {
      for await (const piece of files.download(file, filename, this.#withToken(options))) {
        hasBegun = true;
        yield piece;
      }
    } catch (error) {
      const needs = hasReason(error, "PERMISSION_DENIED") ? error.details.metadata?.needs : undefined;
      const scopes = steppedUp(this.#credentials, this.#credentials.scopes, proofsIn(needs?.split(" ")));
      if (hasBegun || !scopes) throw error;
      yield* files.download(file, filename, this.#withToken(options, scopes));
    }
  }

  /** Reads a withheld task again, if this client may ask for the missing scopes. */
  async #rereadIfWithheld(task: Task, options: PlainOptions | undefined, historyLength?: number): Promise<Task> {
    const scopes = steppedUp(this.#credentials, this.#credentials.scopes, withheldNeeds(task));
    if (!scopes) return task;
    return this.#withRetries(
      options,
      (each) => this.#connection.get({ id: task.id, historyLength }, each),
      scopes,
    ).catch((error) => {
      // The issuer refused the scope, so the task stays withheld.
      if (error instanceof Undelivered && hasReason(error, "PERMISSION_DENIED")) return task;
      throw error;
    });
  }

  #withRetries<T>(
    options: PlainOptions | undefined,
    call: (options: CallOptions) => Promise<T>,
    scopes?: readonly string[],
  ): Promise<T> {
    const each = this.#withToken(options, scopes);
    return withRetries(this.#connection.tries, each, () => call(each));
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
      // The call's signal is left out, because a file is read after the call has ended.
      const files = await this.files(task ?? { artifacts: [] }, { ...options, signal: undefined });
      const values = await artifactValues(task?.artifacts ?? [], contract.artifacts);
      const artifacts = withAttachments(values, files, contract.artifacts);
      const closing = reply ?? task?.status.message;
      return {
        ...answerInWords(task?.artifacts ?? [], closing),
        artifacts: artifacts as Result<Artifacts>["artifacts"],
        // If a reply had to wait for a proof, the server made a task and put the answer in the artifact `reply`.
        reply: reply ? replyValue(reply) : (artifacts.reply ?? (closing && replyValue(closing))),
        files,
        contextId: (task ?? reply)?.contextId ?? "",
        task,
      };
    } catch (error) {
      if (!(error instanceof WardenError) || error instanceof Undelivered || remote.id === undefined) throw error;
      // The task may still be running, so the error gets its id, which the caller can pass to `resume`.
      const metadata = { ...error.details.metadata, taskId: remote.id };
      throw new WardenError(error.reason, error.message, { ...error.details, metadata });
    }
  }
}

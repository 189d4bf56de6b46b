/** The types of the `task` object that a skill's `run` receives, and of the context that `reply` receives. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { JsonObject } from "../core/json.js";
import type { ArtifactSchemas, Schema } from "../core/schemas.js";
import type { Task as A2aTask, Message } from "../gen/lf/a2a/v1/a2a.js";
import type { Attachment } from "../protocol/attachment.js";

export type { Attachment };

/** A file to attach to a message: an `Attachment`, or a name and a media type with either `bytes` or a `url`. */
export type FileToSend = Pick<Attachment, "filename" | "mediaType" | "bytes" | "url">;

/** What `task.file` takes: a Node or web stream, any other async iterable, or the whole content. Text is stored as UTF-8. */
export type FileContent = AsyncIterable<Uint8Array | string> | Uint8Array | string;

/** The content of an artifact or a reply: text, bytes, the URL of a file, or JSON data. */
export type Content = string | Uint8Array | URL | number | boolean | null | object;

export interface ArtifactOptions {
  readonly mediaType?: string;
  readonly filename?: string;
  readonly description?: string;
}

type NotJson =
  ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | ArrayBufferView | ArrayBuffer | RegExp | bigint | symbol;

/** The members of `T` that JSON cannot hold, down to six levels. */
type NotJsonIn<T, Depth extends unknown[] = []> = unknown extends T
  ? never
  : T extends NotJson
    ? T
    : T extends { toJSON(): unknown } | Method
      ? never
      : Depth["length"] extends 6
        ? never
        : T extends readonly (infer Item)[]
          ? NotJsonIn<Item, [...Depth, 0]>
          : T extends object
            ? NotJsonIn<T[keyof T], [...Depth, 0]>
            : never;

/** Makes the compiler refuse data that contains a Map, a Set, a bigint or bytes. Bytes alone are allowed, as a file. */
export type Sendable<T> = [NotJsonIn<Exclude<T extends AsyncIterable<infer Piece> ? Piece : T, Uint8Array>>] extends [
  never,
]
  ? unknown
  : "JSON cannot hold a Map, a Set, a bigint or bytes";

/** The streamed form of a declared artifact: a string is streamed in pieces, and an array item by item. */
type Streamed<Whole> = AsyncIterable<Whole extends readonly (infer Item)[] ? Item : Whole>;

type ArtifactContent<Artifacts extends ArtifactSchemas, Name, Given> = Name extends keyof Artifacts
  ? StandardSchemaV1.InferInput<Artifacts[Name]> | Streamed<StandardSchemaV1.InferInput<Artifacts[Name]>>
  : Given & Content & Sendable<NoInfer<Given>>;

export interface StepContext {
  readonly signal: AbortSignal;
  /** Stays the same each time this step of this task runs. Pass it to the system that the step changes. */
  readonly idempotencyKey: string;
}

export interface StepOptions {
  /**
   * Whether the step may run again after a crash interrupted it. If it may not, such a crash fails the task.
   * @defaultValue false
   */
  readonly repeatable?: boolean;
}

export interface CallRequest<Artifacts extends ArtifactSchemas> {
  /** The name of the agent in the registry. */
  readonly agent: string;
  readonly skill: string;
  /** Text, or JSON data. */
  readonly input: unknown;
  /** Files that do not fit in the message are uploaded to the agent first. */
  readonly files?: readonly FileToSend[];
  /** More of the message's metadata, for an agent that reads it. An approver of the call is shown it. */
  readonly metadata?: JsonObject;
  /**
   * The media types to ask the called agent for.
   * @defaultValue with `relay`, those that this task's caller accepts; otherwise all
   */
  readonly acceptedOutputModes?: readonly string[];
  /** The schema of each artifact that the called agent must return, by name. */
  readonly artifacts?: Artifacts;
  /**
   * Shows the called agent's progress and artifacts as this task's own, as they arrive.
   * @defaultValue false
   */
  readonly relay?: boolean;
}

export interface CallResult<Artifacts extends ArtifactSchemas> {
  /** The id of the called agent's task. Undefined if that agent replied with a message. */
  readonly taskId: string | undefined;
  readonly artifacts: { readonly [Name in keyof Artifacts]: StandardSchemaV1.InferOutput<Artifacts[Name]> } & Record<
    string,
    unknown
  >;
  /** This task's copies of the files that the called agent wrote with `task.file`. Each is also its artifact's value. */
  readonly files: readonly Attachment[];
  /** The content of the called agent's reply, or of its last status message. */
  readonly reply: unknown;
  /** The called agent's answer in words, wherever it put them. It is empty if the agent gave only data or files. */
  readonly text: string;
  /** What the called agent marked as its model's reasoning, if anything. It is left out of `text`, `reply` and `artifacts`. */
  readonly thoughts?: string;
}

export interface Authorization {
  /** The users who approved the access, such as `user:corp/cleo`. Empty if the policy required no approval. */
  readonly approvers: readonly string[];
}

export interface UsageReport {
  /** Up to 100 letters, digits and `_.:/@+-`. Any other name is counted as `_OTHER`. */
  readonly model: string;
  readonly inputTokens?: number;
  readonly outputTokens?: number;
}

type Method = (...args: never[]) => unknown;

/**
 * TypeScript resolves an array type lazily but a mapped tuple eagerly, so only the array form can describe recursive
 * data.
 */
type RecordedList<T extends readonly unknown[]> = number extends T["length"]
  ? Recorded<T[number]>[]
  : { [Index in keyof T]: Recorded<T[Index]> };

/**
 * The type of a step's result after it has been stored. A value with `toJSON`, such as a Date, becomes its JSON form.
 */
export type Recorded<T> = unknown extends T
  ? T
  : T extends string | number | boolean | bigint | ArrayBufferView | ArrayBuffer | RegExp
    ? T
    : T extends { toJSON(): infer Json }
      ? Json
      : T extends ReadonlyMap<infer Key, infer Item>
        ? Map<Recorded<Key>, Recorded<Item>>
        : T extends ReadonlySet<infer Item>
          ? Set<Recorded<Item>>
          : T extends readonly unknown[]
            ? RecordedList<T>
            : T extends Method
              ? never
              : T extends object
                ? { [Key in keyof T as T[Key] extends Method ? never : Key]: Recorded<T[Key]> }
                : T;

/** The second argument of a skill's `reply`. It has the members of {@link Task} that have no side effects. */
export interface ReplyContext {
  /** The id of the conversation that the message belongs to. */
  readonly contextId: string;
  /** The verified identity of the caller. */
  readonly caller: Caller;
  /** The targets that the skill's `targets` function returned. The policy has allowed all of them. */
  readonly targets: readonly Target[];
  /** The first message of the task. Read its parts with `textOf` and `dataOf`. */
  readonly message: Message;
  /** The files attached to the first message. */
  readonly files: readonly Attachment[];
  /** The URIs of the agent's extensions that the caller asked for. */
  readonly extensions: readonly string[];
  /**
   * Aborts when this run stops: the task has parked, been denied or canceled, passed its deadline, or moved to another
   * replica. Pass it to long-running work.
   */
  readonly signal: AbortSignal;
  /**
   * Whether the caller accepts output of this media type.
   *
   * @example
   * ```ts
   * const report = task.accepts("text/html") ? "<p>No risks.</p>" : "No risks.";
   * ```
   */
  accepts(mediaType: string): boolean;
  /**
   * Asks the data gate (gate 3) for a target that the skill finds while it runs. Resolves if the policy allows the
   * access. Parks the task if a proof such as an approval is missing, and rejects the task if the policy denies it.
   *
   * @param options - `details` is JSON data that an approver is shown with the request.
   * @throws An interruption when the task parks or is rejected, so that `finally` blocks run. Catching it undoes
   * neither.
   * @example
   * ```ts
   * const { approvers } = await task.authorize(
   *   { resource: "payments/42", action: "send", classification: "confidential" },
   *   { details: { amount: 1200 } },
   * );
   * ```
   */
  authorize(target: Target, options?: { readonly details?: unknown }): Promise<Authorization>;
  /**
   * Returns the targets that the policy allows now, for example to filter search results. It never parks or rejects the
   * task.
   *
   * @example
   * ```ts
   * const readable = await task.permitted(
   *   ["nda", "merger"].map((id) => ({ id, resource: `contracts/${id}`, action: "read", classification: "internal" })),
   * );
   * ```
   */
  permitted<T extends Target>(targets: readonly T[]): Promise<T[]>;
  /**
   * Reports the tokens that one request to a model used. A report that is replayed is not counted again.
   *
   * @example
   * ```ts
   * task.usage({ model: "small-model", inputTokens: 1200, outputTokens: 80 });
   * ```
   */
  usage(report: UsageReport): void;
  /**
   * Returns the tasks that the message refers to, except those that the caller may not read. If they exceed
   * `limits.recordBytes` together, only the latest are returned.
   *
   * @example
   * ```ts
   * const artifacts = (await task.references()).flatMap((referenced) => referenced.artifacts);
   * ```
   */
  references(): Promise<A2aTask[]>;
  /**
   * Returns the owner's earlier tasks in this context, oldest first, except those that the caller may no longer read.
   * It returns at most the latest 100, and no more than fit in `limits.recordBytes`.
   *
   * @example
   * ```ts
   * const previous = (await task.context()).at(-1);
   * ```
   */
  context(): Promise<A2aTask[]>;
}

/**
 * The second argument of a skill's `run`.
 *
 * A task that waits for input or permission is parked: it is stored, and none of its code is running. When it resumes,
 * or is recovered after a crash, `run` starts again from the top. Finished steps, answers, artifacts and progress
 * reports are then replayed from the record. Each step, question and call therefore needs a name that is unique in the
 * task and the same on every run.
 *
 * @example
 * ```ts
 * async function summarize(text: string, task: Task): Promise<void> {
 *   await task.status("Summarizing");
 *   await task.artifact("summary", text.slice(0, 100));
 * }
 * ```
 */
// biome-ignore lint/suspicious/noExplicitAny: a function that takes a plain `Task` has to accept any skill's
export interface Task<Artifacts extends ArtifactSchemas = any> extends ReplyContext {
  readonly id: string;
  /**
   * Reports progress to the caller.
   *
   * @example
   * ```ts
   * await task.status("Reading the contract");
   * ```
   */
  status(text: string): Promise<void>;
  /**
   * Declines the work and ends the task as rejected. The caller sees `reason`.
   *
   * @throws Always, to stop the run.
   * @example
   * ```ts
   * if (task.files.length === 0) task.reject("Attach the contract.");
   * ```
   */
  reject(reason: string): never;
  /**
   * Writes an artifact, and replaces any earlier artifact of that name. The content is text, bytes, a `URL` or JSON
   * data. An async iterable is streamed to the caller chunk by chunk. Content that JSON cannot hold fails the task.
   *
   * @example
   * ```ts
   * await task.artifact("findings", [{ clause: 7, reason: "Unlimited liability" }]);
   * await task.artifact("report", pdfBytes, { mediaType: "application/pdf", filename: "report.pdf" });
   * ```
   */
  artifact<Name extends (keyof Artifacts & string) | (string & {}), Given = Content>(
    name: Name,
    content: ArtifactContent<Artifacts, Name, Given>,
    options?: ArtifactOptions,
  ): Promise<void>;
  /**
   * Writes an artifact that is a file of any size up to `limits.fileBytes`. The content is streamed to storage, and the
   * artifact's part is a URL from which the task's readers download it. A replay does not write a finished file again.
   *
   * @param options - Without `mediaType`, the extension of `filename` decides it.
   * @throws The error of the stream, if it fails. No artifact is written then.
   * @example
   * ```ts
   * for (const scan of task.files) {
   *   await task.file("copy", scan.stream(), { mediaType: scan.mediaType, filename: scan.filename });
   * }
   * ```
   */
  file(name: string, content: FileContent, options?: ArtifactOptions): Promise<void>;
  /**
   * Asks the caller a question, and parks the task in `INPUT_REQUIRED` until the answer arrives. Returns the answer as
   * text, or as the output of `schema` if there is one. It must not be called inside a step.
   *
   * @param name - Identifies the question on replay. It must be unique in the task and the same on every run.
   * @throws An interruption when the task parks, so that `finally` blocks run. Catching it does not keep the task
   * running.
   * @example
   * ```ts
   * const law = await task.ask("law", { prompt: "Which law governs?" });
   * const { days } = await task.ask("notice", { prompt: "How much notice?", schema: z.object({ days: z.number() }) });
   * ```
   */
  ask<Answer = string>(
    name: string,
    question: { readonly prompt: string; readonly schema?: Schema<unknown, Answer> },
  ): Promise<Answer>;
  /**
   * Calls a skill of another agent on behalf of the same user. The call is a step, so its result is replayed. While the
   * called agent waits for input or permission, this task waits too.
   *
   * The task is rejected, and nothing is sent, unless the agent is in the registry, the policy allows `call` on
   * `agents/<agent>/<skill>`, and the task holds no data above the classification that the registry gives the agent.
   *
   * @param name - Identifies the call on replay. It must be unique in the task and the same on every run.
   * @throws An error named `CallError` if the called agent refuses the call, or its task fails, is rejected or is
   * canceled. Its `code` is the reason or the state. The call also throws if an artifact is missing or invalid.
   * @example
   * ```ts
   * const { artifacts } = await task.call("review", {
   *   agent: "legal",
   *   skill: "review-draft",
   *   input: { text: "Liability is unlimited." },
   *   artifacts: { findings: z.array(z.string()) },
   * });
   * ```
   */
  call<Expected extends ArtifactSchemas = Record<never, Schema>>(
    name: string,
    request: CallRequest<Expected>,
  ): Promise<CallResult<Expected>>;
  /**
   * Gives the owner's account at a service that `connections` in `warden.yaml` names. If the owner has not connected it,
   * the task waits in `AUTH_REQUIRED` until they consent at the console. Call it before the steps that need the account.
   *
   * The task is rejected unless the policy allows `use` on `connections/<name>`, or if the owner declines.
   *
   * @example
   * ```ts
   * const drive = await task.connection("drive");
   * const listing = await task.step("list", async () => {
   *   const headers = { authorization: `Bearer ${await drive.token()}` };
   *   return (await fetch("https://api.drive.test/files", { headers })).text();
   * });
   * ```
   */
  connection(name: string): Promise<Connection>;
  /**
   * Runs `work` once and records its result or error. Later runs of the task replay the record. Use a step for every
   * side effect, and for any value that could differ on the next run, such as the time or a model's answer.
   *
   * The result is read back from the record on the first run too, so a `Date` always comes back as a string.
   *
   * @param name - Identifies the step on replay. It must be unique in the task and the same on every run.
   * @throws The error that `work` threw, with its `name`, `message` and `code`.
   * @example
   * ```ts
   * const orderId = await task.step("order", ({ idempotencyKey }) => placeOrder("paper", idempotencyKey), {
   *   repeatable: true,
   * });
   * ```
   */
  step<Result>(
    name: string,
    work: (step: StepContext) => Result | Promise<Result>,
    options?: StepOptions,
  ): Promise<Recorded<Result>>;
}

/** A user's own account at another service. `task.connection` gives it. */
export interface Connection {
  /**
   * Returns a current access token. Ask for it inside the step that uses it, and do not return it from there. Each call
   * is a decision in the audit log.
   *
   * @param options - `rejected` is a token that the service has just refused. The server then gets a new one, or asks
   * the user to consent again if the grant was revoked. The task can wait for that only in a `repeatable` step.
   * @example
   * ```ts
   * const drive = await task.connection("drive");
   * await task.step("ping", async () => {
   *   const ping = (token: string) => fetch("https://api.drive.test", { headers: { authorization: `Bearer ${token}` } });
   *   const token = await drive.token();
   *   if ((await ping(token)).status === 401) await ping(await drive.token({ rejected: token }));
   * }, { repeatable: true });
   * ```
   */
  token(options?: { readonly rejected?: string }): Promise<string>;
}

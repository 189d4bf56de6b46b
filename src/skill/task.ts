/** What a running skill is handed. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { ArtifactSchemas, Schema } from "../core/schemas.js";
import type { Task as A2aTask, Message } from "../gen/lf/a2a/v1/a2a.js";

/** A file that came with the message: its bytes or its address. The server never fetches an address. */
export interface Attachment {
  readonly filename: string;
  readonly mediaType: string;
  readonly bytes?: Uint8Array;
  readonly url?: string;
}

/** Text, bytes, the address of a file, or anything that JSON can hold. */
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

/** Makes the compiler refuse data that has a Map, a Set, a bigint or bytes in it. Bytes by themselves are a file. */
export type Sendable<T> = [NotJsonIn<Exclude<T extends AsyncIterable<infer Piece> ? Piece : T, Uint8Array>>] extends [
  never,
]
  ? unknown
  : "JSON cannot hold a Map, a Set, a bigint or bytes";

/** A promised text streams as pieces of text, and a promised list as its items. */
type Streamed<Whole> = AsyncIterable<Whole extends readonly (infer Item)[] ? Item : Whole>;

type ArtifactContent<Artifacts extends ArtifactSchemas, Name, Given> = Name extends keyof Artifacts
  ? StandardSchemaV1.InferInput<Artifacts[Name]> | Streamed<StandardSchemaV1.InferInput<Artifacts[Name]>>
  : Given & Content & Sendable<NoInfer<Given>>;

export interface StepContext {
  readonly signal: AbortSignal;
  /** The same each time this step of this task runs. Hand it to the system that the step changes. */
  readonly idempotencyKey: string;
}

export interface StepOptions {
  /** Whether it is safe to run again after a crash cut it off. */
  readonly repeatable?: boolean;
}

export interface CallRequest<Artifacts extends ArtifactSchemas> {
  /** Its name in the registry. */
  readonly agent: string;
  readonly skill: string;
  /** Text, or JSON data. */
  readonly input: unknown;
  readonly files?: readonly Attachment[];
  /** What must come back, by name. */
  readonly artifacts?: Artifacts;
  /** Shows the callee's progress and artifacts as this task's own, as they come. */
  readonly relay?: boolean;
}

export interface CallResult<Artifacts extends ArtifactSchemas> {
  /** The callee's task, unless it replied with a message. */
  readonly taskId: string | undefined;
  readonly artifacts: { readonly [Name in keyof Artifacts]: StandardSchemaV1.InferOutput<Artifacts[Name]> } & Record<
    string,
    unknown
  >;
  /** The content of its reply, or of its last status message. */
  readonly reply: unknown;
}

export interface Authorization {
  /** The users whose approvals allowed it, as `user:corp/cleo`. Empty where the policy asked for none. */
  readonly approvers: readonly string[];
}

export interface UsageReport {
  /** Up to 100 letters, digits and `_.:/@+-`. Any other name is counted as `_OTHER`. */
  readonly model: string;
  readonly inputTokens?: number;
  readonly outputTokens?: number;
}

type Method = (...args: never[]) => unknown;

/** An array type is resolved lazily and a mapped tuple is not, so only the first form can describe recursive data. */
type RecordedList<T extends readonly unknown[]> = number extends T["length"]
  ? Recorded<T[number]>[]
  : { [Index in keyof T]: Recorded<T[Index]> };

/** What a step's result is once it has been recorded. A value with `toJSON`, such as a Date, becomes that form. */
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

/** What `reply` is handed, and the part of a task that has no side effects. */
export interface ReplyContext {
  readonly contextId: string;
  readonly caller: Caller;
  /** What `targets` returned; all of it was allowed. */
  readonly targets: readonly Target[];
  /** The first message. */
  readonly message: Message;
  readonly files: readonly Attachment[];
  /** The URIs of the agent's extensions that the caller asked for. */
  readonly extensions: readonly string[];
  /** Aborts when this run is over: the task has parked, been denied or canceled, or passed its deadline. */
  readonly signal: AbortSignal;
  /** Whether the caller takes output of this media type. */
  accepts(mediaType: string): boolean;
  /** The data gate for a target found on the way: returns, parks the task, or rejects it. */
  authorize(target: Target, options?: { readonly details?: unknown }): Promise<Authorization>;
  /** The allowed ones among many. Never parks or rejects. */
  permitted<T extends Target>(targets: readonly T[]): Promise<T[]>;
  /** Reports what one request to a model used. A replay of the same report is not counted again. */
  usage(report: UsageReport): void;
  /** The tasks that the message refers to, as far as the caller may read them. */
  references(): Promise<A2aTask[]>;
  /** The owner's earlier tasks in this context, oldest first, as far as they may still be read. */
  context(): Promise<A2aTask[]>;
}

// biome-ignore lint/suspicious/noExplicitAny: a function that takes a plain `Task` has to accept any skill's
export interface Task<Artifacts extends ArtifactSchemas = any> extends ReplyContext {
  readonly id: string;
  /** Reports progress. */
  status(text: string): Promise<void>;
  /** Declines the work. The caller sees `reason`. */
  reject(reason: string): never;
  /** Writes an artifact, in place of any of that name. An async iterable is streamed. */
  artifact<Name extends (keyof Artifacts & string) | (string & {}), Given = Content>(
    name: Name,
    content: ArtifactContent<Artifacts, Name, Given>,
    options?: ArtifactOptions,
  ): Promise<void>;
  /** Parks the task until the caller answers. Without a schema the answer is text. */
  ask<Answer = string>(
    name: string,
    question: { readonly prompt: string; readonly schema?: Schema<unknown, Answer> },
  ): Promise<Answer>;
  /** A step that has another agent do the work, as the same user. While the callee waits, so does this task. */
  call<Expected extends ArtifactSchemas = Record<never, Schema>>(
    name: string,
    request: CallRequest<Expected>,
  ): Promise<CallResult<Expected>>;
  /** Runs `work` once, and replays its result or error from then on. */
  step<Result>(
    name: string,
    work: (step: StepContext) => Result | Promise<Result>,
    options?: StepOptions,
  ): Promise<Recorded<Result>>;
}

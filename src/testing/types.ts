import type { AuditRecord } from "../core/audit-record.js";
import type { Limits } from "../core/limits.js";
import type { Approval } from "../gen/warden/v1/approvals.js";
import type { Attachment } from "../skill/task.js";

export interface TestOptions {
  /** The policy's folder; by default `policies`, in the working directory. */
  readonly policies?: string;
  readonly limits?: Partial<Limits>;
  /** The agents that skills may call, in place of a registry. */
  readonly agents?: Readonly<Record<string, StandIn>>;
}

export interface StandIn {
  /** The highest that it may be sent, as in the registry. */
  readonly classification: string;
  /** The classification of what it returns, as in the registry. By default `classification`. */
  readonly returns?: string;
  /** By id: from the input to the artifacts, by name. One that throws fails the callee's task. */
  readonly skills: Readonly<Record<string, (input: never) => object | Promise<object>>>;
}

/** What gate 1 would have learned. Names carry their kind, as they do in policy files. */
export interface Claims {
  readonly tenant: string;
  /** As `workload:spiffe://acme.test/sales`. */
  readonly workload?: string;
  /** As `user:corp/sam`. */
  readonly user?: string;
  /** As `group:corp/sales`. */
  readonly groups?: readonly string[];
  /** What the token proves: `scope:<name>` and `acr:<value>`. */
  readonly proofs?: readonly string[];
  /** Two users with one email address are one person, who cannot approve their own request. */
  readonly email?: string;
  /** The agents that got this token by exchange, as `user:corp/sales-agent`. */
  readonly actors?: readonly string[];
}

export interface SendOptions {
  /** To send one message twice. */
  readonly messageId?: string;
  readonly contextId?: string;
  /** What `task.references()` reads. */
  readonly references?: readonly TaskId[];
  readonly files?: readonly Attachment[];
  /** The media types that the caller takes; all by default. */
  readonly accepts?: readonly string[];
  /** The URIs of the extensions that the caller asks for. */
  readonly extensions?: readonly string[];
  /** `false` returns while the task is still working. */
  readonly wait?: boolean;
}

export type TaskId = Pick<TestTask, "id">;

/** A task as one caller sees it at one moment. */
export interface TestTask {
  /** Empty where `reply` answered without a task. */
  readonly id: string;
  readonly contextId: string;
  readonly state: "working" | "input-required" | "auth-required" | "completed" | "failed" | "rejected" | "canceled";
  /** The words of its status: a question, or why it failed. */
  readonly message?: string;
  /** By name, each as one value however it was streamed. */
  readonly artifacts: Readonly<Record<string, unknown>>;
  /** What a skill's `reply` returned. */
  readonly reply?: unknown;
  /** The fields that it asks for. */
  readonly fields: readonly string[];
  /** The proofs that it waits for, or that its withheld content takes. */
  readonly needs: readonly string[];
  /** What the skill threw. A real caller never gets this. */
  readonly error?: unknown;
  /** Whether the data gate keeps its content from this caller. */
  readonly withheld: boolean;
}

/** Each call returns once the task has ended or parked. A refusal throws an error that has a `reason`. */
export interface TestCaller {
  /** Text goes as text, and anything else as data. Without a skill, the agent's `route` picks one. */
  send(skill: string | undefined, input?: unknown, options?: SendOptions): Promise<TestTask>;
  /** Answers a question, or gives input that was missing. */
  answer(task: TaskId, answer: unknown): Promise<TestTask>;
  /** Comes back to a task with a token that also has these proofs. */
  stepUp(task: TaskId, ...proofs: string[]): Promise<TestTask>;
  /** The requests that this caller may decide. */
  approvals(): Promise<Approval[]>;
  /** Approves the task's requests that this caller may decide. Returns the task as its owner sees it. */
  approve(task: TaskId, reason?: string): Promise<TestTask>;
  /** Rejects the task's request. Returns the task as its owner sees it. */
  reject(task: TaskId, reason?: string): Promise<TestTask>;
  cancel(task: TaskId): Promise<TestTask>;
  get(task: TaskId): Promise<TestTask>;
}

export interface TestAgent {
  as(claims: Claims): TestCaller;
  /**
   * Runs `action`, and cuts the run off at its worst moment: when this step has done its work, but
   * its result is not yet stored. The task is then recovered. Throws if no such step ran.
   */
  crashAt<Result>(step: string, action: () => Promise<Result>): Promise<Result>;
  /** The audit records, oldest first: all, or those of one task. */
  audit(task?: TaskId): Promise<AuditRecord[]>;
  /** Stops the skills that are still running, and frees the store. */
  close(): Promise<void>;
}

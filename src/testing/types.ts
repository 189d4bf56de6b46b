import type { AuditRecord } from "../core/audit-record.js";
import type { JsonObject } from "../core/json.js";
import type { Limits } from "../core/limits.js";
import type { Approval } from "../gen/warden/v1/approvals.js";
import type { Attachment, FileToSend } from "../skill/task.js";

export interface TestOptions {
  /**
   * The folder of the policy files.
   * @defaultValue `"policies"`, in the working directory
   */
  readonly policies?: string;
  /** Overrides for the server's default limits, as under `limits` in `warden.yaml`. */
  readonly limits?: Partial<Limits>;
  /** Stand-ins for the agents that skills may call, by name. They replace the registry. */
  readonly agents?: Readonly<Record<string, StandIn>>;
  /**
   * Stand-in providers for `task.connection`, by name. `token` makes the access token of a user, such as
   * `user:corp/sam`. Without it, the tokens are made up.
   */
  readonly connections?: Readonly<Record<string, { readonly token?: (user: string) => string }>>;
}

/**
 * A fake agent for `task.call`. It cannot ask a question or wait for a proof.
 *
 * @example
 * ```ts
 * const sales = await testAgent("agent.ts", {
 *   agents: { legal: { classification: "confidential", skills: { "review-draft": () => ({ findings: [] }) } } },
 * });
 * ```
 */
export interface StandIn {
  /** The highest classification that may be sent to this agent, as in the registry. */
  readonly classification: string;
  /**
   * The classification of this agent's answers, as in the registry.
   * @defaultValue the value of `classification`
   */
  readonly returns?: string;
  /**
   * A function for each skill id. It takes the input and the attached files, and returns the artifacts by name. A `File`
   * stands for what `task.file` writes. If the function throws, its task fails.
   */
  readonly skills: Readonly<
    Record<string, (input: never, message: { readonly files: readonly Attachment[] }) => object | Promise<object>>
  >;
}

/**
 * A caller's identity, as a certificate and a token would prove it. Names start with their kind, as in policy files.
 */
export interface Claims {
  readonly tenant: string;
  /** For example `workload:spiffe://acme.test/sales`. */
  readonly workload?: string;
  /** For example `user:corp/sam`. */
  readonly user?: string;
  /** For example `group:corp/sales`. */
  readonly groups?: readonly string[];
  /** What the token proves: `scope:<name>` and `acr:<value>`. */
  readonly proofs?: readonly string[];
  /** Two users with the same email address count as one person, who cannot approve their own request. */
  readonly email?: string;
  /** The agents that obtained this token by token exchange, for example `user:corp/sales-agent`. */
  readonly actors?: readonly string[];
  /** Other claims of the token, for conditions such as `department = claim:department`. */
  readonly claims?: JsonObject;
}

export interface SendOptions {
  /**
   * Set this to send the same message twice.
   * @defaultValue a new id
   */
  readonly messageId?: string;
  readonly contextId?: string;
  /** The tasks that the skill gets from `task.references()`. */
  readonly references?: readonly TaskId[];
  /** A file that would not fit in a message is uploaded first, as the client does. */
  readonly files?: readonly FileToSend[];
  /**
   * The media types that the caller accepts.
   * @defaultValue all media types
   */
  readonly accepts?: readonly string[];
  /** The URIs of the extensions that the caller asks for. */
  readonly extensions?: readonly string[];
  /**
   * If false, `send` returns while the task is still working.
   * @defaultValue true
   */
  readonly wait?: boolean;
}

export type TaskId = Pick<TestTask, "id">;

/** A task as one caller sees it at one moment. */
export interface TestTask {
  /** Empty if the skill's `reply` answered without creating a task. */
  readonly id: string;
  readonly contextId: string;
  readonly state: "working" | "input-required" | "auth-required" | "completed" | "failed" | "rejected" | "canceled";
  /** The text of the status message, such as a question or the reason for a failure. */
  readonly message?: string;
  /** The artifacts by name. A streamed artifact is joined into one value, and one from `task.file` is an `Attachment`. */
  readonly artifacts: Readonly<Record<string, unknown>>;
  /** The files that the task wrote with `task.file`. Reading one passes the gates as the caller who got this task. */
  readonly files: readonly Attachment[];
  /** What a skill's `reply` returned. */
  readonly reply?: unknown;
  /** The input fields that the task asks for. */
  readonly fields: readonly string[];
  /** The proofs that the task waits for, or that the caller needs to read its withheld content. */
  readonly needs: readonly string[];
  /** The error that the skill threw. A real caller never receives it. */
  readonly error?: unknown;
  /** Whether the data gate hides the task's content from this caller. */
  readonly withheld: boolean;
}

/**
 * One caller of a test agent. A method that returns a task resolves when the task has ended or parked.
 *
 * A refused call throws an error with the `reason` that a client would get, such as `PERMISSION_DENIED`. For a refused
 * message, its `cause` is the error that `targets` or `route` threw, or else an explanation of the denial.
 */
export interface TestCaller {
  /**
   * Sends a message to a skill. A string is sent as text, and anything else as data. If `skill` is undefined, the
   * agent's `route` picks the skill.
   *
   * @throws An error with a `reason` if the call is refused.
   * @example
   * ```ts
   * const task = await sam.send("summarize", { note: "lunch" });
   * await assert.rejects(sam.send("delete-note", { note: "lunch" }), { reason: "PERMISSION_DENIED" });
   * ```
   */
  send(skill: string | undefined, input?: unknown, options?: SendOptions): Promise<TestTask>;
  /**
   * Downloads one of a task's files, or an attachment of an approval request, as this caller.
   *
   * @throws An error with the `reason` `NOT_FOUND` or `PERMISSION_DENIED` if this caller may not read the file.
   * @example
   * ```ts
   * const { files } = await sam.send("summarize", { note: "lunch" });
   * for (const file of files) assert.ok((await sam.download(file)).length > 0);
   * ```
   */
  download(file: { readonly url?: string; readonly downloadPath?: string }): Promise<Buffer>;
  /**
   * Answers the task's question, or supplies input that was missing.
   *
   * @example
   * ```ts
   * const task = await sam.answer(waiting, "England");
   * ```
   */
  answer(task: TaskId, answer: unknown): Promise<TestTask>;
  /**
   * Resumes a task with a token that has these proofs in addition to the caller's own.
   *
   * @example
   * ```ts
   * const task = await sam.stepUp(waiting, "scope:contracts.confidential");
   * ```
   */
  stepUp(task: TaskId, ...proofs: string[]): Promise<TestTask>;
  /**
   * Lists the approval requests that this caller may decide.
   *
   * @example
   * ```ts
   * assert.equal((await mia.approvals()).length, 1);
   * ```
   */
  approvals(): Promise<Approval[]>;
  /**
   * Approves those of the task's requests that this caller may decide. Returns the task as its owner sees it.
   *
   * @throws An error with the reason `NOT_FOUND` if the task has no request that this caller may decide.
   * @example
   * ```ts
   * const task = await mia.approve(waiting, "Checked with finance");
   * ```
   */
  approve(task: TaskId, reason?: string): Promise<TestTask>;
  /**
   * Rejects the task's approval request. Returns the task as its owner sees it.
   *
   * @throws An error with the reason `NOT_FOUND` if the task has no request that this caller may decide.
   * @example
   * ```ts
   * const task = await mia.reject(waiting, "Too expensive");
   * ```
   */
  reject(task: TaskId, reason?: string): Promise<TestTask>;
  /**
   * Connects the accounts that this caller's task waits for, and returns the task.
   *
   * @throws An error with the reason `NOT_FOUND` if the task is someone else's, or waits for no connection.
   * @example
   * ```ts
   * const task = await sam.connect(waiting);
   * ```
   */
  connect(task: TaskId): Promise<TestTask>;
  /**
   * Declines the consent that this caller's task waits for, which rejects the task.
   *
   * @example
   * ```ts
   * assert.equal((await sam.decline(waiting)).state, "rejected");
   * ```
   */
  decline(task: TaskId): Promise<TestTask>;
  /**
   * This caller's account at a stand-in provider. `connect` and `disconnect` act as at the console, and `revoke`
   * withdraws the grant at the provider.
   *
   * @example
   * ```ts
   * await sam.account("drive").connect();
   * ```
   */
  account(name: string): { connect(): Promise<void>; disconnect(): Promise<void>; revoke(): void };
  /**
   * Cancels the task, if this caller may.
   *
   * @example
   * ```ts
   * assert.equal((await sam.cancel(waiting)).state, "canceled");
   * ```
   */
  cancel(task: TaskId): Promise<TestTask>;
  /**
   * Reads the task, if this caller may. If the task is working, it first waits until the task ends or parks.
   *
   * @example
   * ```ts
   * const started = await sam.send("summarize", { note: "lunch" }, { wait: false });
   * const finished = await sam.get(started);
   * ```
   */
  get(task: TaskId): Promise<TestTask>;
}

/** An agent that runs in the test's process. Create one with `testAgent`. */
export interface TestAgent {
  /**
   * Returns a caller with this identity.
   *
   * @throws TypeError if a name is malformed, or if there is neither a `workload` nor a `user`.
   * @example
   * ```ts
   * const mia = agent.as({ tenant: "acme", user: "user:corp/mia", groups: ["group:corp/managers"] });
   * ```
   */
  as(claims: Claims): TestCaller;
  /**
   * Runs `action`, and simulates a crash at the worst moment: after `step` has done its work, but before its result is
   * stored. The task is then recovered. A `repeatable` step runs again, and any other step fails the task.
   *
   * @throws If no step of that name ran during `action`.
   * @example
   * ```ts
   * const task = await agent.crashAt("read", () => sam.send("summarize", { note: "lunch" }));
   * ```
   */
  crashAt<Result>(step: string, action: () => Promise<Result>): Promise<Result>;
  /**
   * Returns the audit records of one task, or of all calls, oldest first.
   *
   * @example
   * ```ts
   * const denials = (await agent.audit()).filter(({ outcome }) => outcome === "deny");
   * ```
   */
  audit(task?: TaskId): Promise<AuditRecord[]>;
  /** Stops the skills that are still running, and frees the store. */
  close(): Promise<void>;
}

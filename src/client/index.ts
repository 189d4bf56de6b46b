/** `a2a-warden/client` calls A2A agents; see docs/calling-agents.md. Importing it loads none of the server's code. */
export { WardenError } from "../core/errors.js";
export type { AgentCard, Task } from "../gen/lf/a2a/v1/a2a.js";
export type { Approval } from "../gen/warden/v1/approvals.js";
export type { AgentClient, Result, SkillOptions } from "./agent-client.js";
export type { DecideOptions } from "./approvals.js";
export { Undelivered } from "./call-error.js";
export { type ConnectOptions, connect } from "./connect.js";
export type { InputFile } from "./files/attach.js";
export type { FileProgress } from "./files/file-service.js";
export type { ReceivedFile } from "./files/received.js";
export { TaskError } from "./task-error.js";
export type { TaskEvent } from "./task-fold.js";
export type { Question } from "./waits.js";

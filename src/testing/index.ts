/** `a2a-warden/testing` runs an agent in the test's process, with the real skill gate, data gate, runtime and store. */
export type { AuditRecord } from "../core/audit-record.js";
export { type ScriptedModel, type ScriptedTurn, scriptedModel } from "./scripted-model.js";
export { testAgent } from "./test-agent.js";
export type { TestAgent, TestCaller, TestTask } from "./types.js";

export type { Caller } from "./core/caller.js";
export type { Target } from "./core/decision.js";
export type { Message, Part } from "./gen/lf/a2a/v1/a2a.js";
export { dataOf, textOf } from "./protocol/parts.js";
export type { RunningServer } from "./server/server.js";
export { startServer } from "./server/start.js";
export { type Agent, defineAgent } from "./skill/agent.js";
export { defineSkill, type Skill } from "./skill/skill.js";
export type { Attachment, ReplyContext, Task } from "./skill/task.js";

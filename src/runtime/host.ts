import type { Accounts } from "../connections/accounts.js";
import type { Limits } from "../core/limits.js";
import type { LivePolicy } from "../policy/live-policy.js";
import type { Agent } from "../skill/agent.js";
import type { Skill } from "../skill/skill.js";
import type { Store } from "../store/store.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { RegisteredAgents } from "./delegation/registered-agents.js";

/** What tasks run on. */
export interface Host {
  readonly agent: Agent;
  readonly policies: LivePolicy;
  readonly store: Store;
  readonly limits: Limits;
  readonly telemetry: Telemetry;
  readonly metrics: Metrics;
  /** The address of the console. Absent without one. */
  readonly consoleUrl?: string;
  /** Absent without `connections`. */
  readonly accounts?: Accounts;
  /** Absent without a registry. */
  readonly callees?: RegisteredAgents;
}

export function findSkill({ agent }: Pick<Host, "agent">, id: string | undefined): Skill | undefined {
  return agent.skills.find((skill) => skill.id === id);
}

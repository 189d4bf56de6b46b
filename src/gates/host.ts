import type { Limits } from "../core/limits.js";
import type { LivePolicy } from "../policy/live-policy.js";
import type { Agent } from "../skill/agent.js";
import type { Telemetry } from "../telemetry/telemetry.js";

/** What the gates need of the server. */
export interface GateHost {
  readonly agent: Agent;
  readonly policies: LivePolicy;
  readonly limits: Limits;
  readonly telemetry: Telemetry;
}

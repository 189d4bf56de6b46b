import type { Output } from "../run/output.js";
import type { RunParts } from "../run/parts.js";
import type { Permissions } from "../run/permissions.js";
import type { Steps } from "../run/steps.js";
import type { UsageReports } from "../run/usage.js";
import type { Delegations } from "./delegations.js";

/** What a call to another agent needs of the run that makes it. */
export interface CallParts {
  readonly run: Pick<
    RunParts,
    | "accounts"
    | "admission"
    | "callees"
    | "context"
    | "control"
    | "journal"
    | "limits"
    | "log"
    | "policies"
    | "record"
    | "session"
    | "skill"
    | "store"
    | "telemetry"
  >;
  readonly steps: Steps;
  readonly output: Output;
  readonly permissions: Permissions;
  readonly delegations: Delegations;
  readonly usage: UsageReports;
}

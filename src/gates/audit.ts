/** Records a decision as one span for each gate and one audit record. */

import { type Context, isValidTraceId, trace } from "@opentelemetry/api";
import type { AuditKind, AuditRecord } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import type { Check, Outcome } from "../core/decision.js";
import { newId } from "../core/id.js";
import { clock } from "../core/time/clock.js";
import type { Policy } from "../policy/policy.js";
import type { TaskRecord } from "../task/record.js";
import { GateSpan } from "../telemetry/gate-span.js";
import type { Reporter } from "../telemetry/reporter.js";

export type AuditFacts = Partial<Omit<AuditRecord, keyof Caller | "time" | "kind" | "outcome" | "traceId">>;

export function auditRecord(
  kind: AuditKind,
  outcome: Outcome,
  caller: Caller | undefined,
  context: Context,
  facts: AuditFacts,
): AuditRecord {
  const traceId = trace.getSpanContext(context)?.traceId;
  return {
    id: facts.id ?? newId(),
    time: new Date(clock.now()).toISOString(),
    kind,
    outcome,
    ...caller,
    ...facts,
    traceId: traceId && isValidTraceId(traceId) ? traceId : undefined,
  };
}

export function aboutTask({ id, contextId, skill }: Pick<TaskRecord, "id" | "contextId" | "skill">): AuditFacts {
  return { taskId: id, contextId, skill };
}

/** Collects the checks of one decision while the gates run. */
export class DecisionRecorder {
  readonly decisionId = newId();
  readonly #reporter: Reporter;
  readonly #context: Context;
  #policy: Policy | undefined;
  #checks: Check[] = [];
  /** The span of the gate that is being checked now. */
  #gate: GateSpan | undefined;

  constructor(reporter: Reporter, context: Context) {
    this.#reporter = reporter;
    this.#context = context;
  }

  /** Sets the policy for this decision, and discards any checks made under a previous policy. */
  start(policy: Policy): Policy {
    this.#policy = policy;
    this.#checks = [];
    return policy;
  }

  /** Begins a gate's span. Returns the context for the author's code that the gate consults. */
  open(gate: Check["gate"]): Context {
    this.#gate?.supersede();
    this.#gate = new GateSpan(this.#reporter, gate, this.#context);
    return this.#gate.context;
  }

  close<Result extends Outcome>(verdicts: readonly { checks: readonly Check[] }[], outcome: Result): Result {
    const checks = verdicts.flatMap((verdict) => verdict.checks);
    this.#checks = this.#checks.concat(checks);
    this.#gate?.close({ id: this.decisionId, outcome, checks, policyHash: this.#policy?.hash });
    this.#gate = undefined;
    return outcome;
  }

  /** Marks the open gate's span as failed, because an error prevented a decision. */
  fail(): void {
    this.#gate?.fail();
  }

  record(kind: AuditKind, outcome: Outcome, caller: Caller, facts: AuditFacts): AuditRecord {
    return auditRecord(kind, outcome, caller, this.#context, {
      id: this.decisionId,
      ...facts,
      checks: this.#checks,
      policyHash: this.#policy?.hash,
    });
  }
}

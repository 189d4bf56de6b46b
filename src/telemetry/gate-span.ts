import { type Context, type Span, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import type { Decision, Outcome } from "../core/decision.js";
import type { GateLabel } from "./metrics.js";
import { attribute } from "./names.js";
import type { Reporter } from "./reporter.js";

/**
 * A gate's decision. An audit record fits this type. Targets go only to the audit log, because they come from the
 * input.
 */
export interface Ruling {
  readonly outcome: Outcome;
  readonly id?: string;
  readonly checks?: readonly Decision[];
  readonly policyHash?: string;
  /** The reason for the decision, as written by the server. */
  readonly reason?: string;
}

const names = { identity: "gate identity", skill: "gate skill", data: "gate data" } as const;
const maxListed = 32;

function distinct(checks: readonly Decision[], list: "rules" | "needs"): string[] {
  const all = new Set<string>();
  for (const check of checks) for (const each of check[list]) if (all.size < maxListed) all.add(each);
  return [...all];
}

/** The span and the metric of one decision by a gate. */
export class GateSpan {
  readonly #reporter: Reporter;
  readonly #gate: GateLabel;
  readonly #parent: Context;
  readonly #span: Span;

  constructor(reporter: Reporter, gate: GateLabel, parent: Context) {
    this.#reporter = reporter;
    this.#gate = gate;
    this.#parent = parent;
    this.#span = reporter.telemetry.tracer.startSpan(names[gate], undefined, parent);
  }

  /** The context in which to run agent code that the gate calls, such as `targets`. */
  get context(): Context {
    return trace.setSpan(this.#parent, this.#span);
  }

  /** Ends the identity gate's span with the authenticated caller. */
  admit({ tenant, workload, user }: Caller): void {
    this.#span.setAttribute(attribute.tenant, tenant);
    if (workload) this.#span.setAttribute(attribute.workload, workload);
    if (user) this.#span.setAttribute(attribute.userId, user);
    this.#end("allow");
  }

  close({ id, outcome, checks = [], policyHash, reason }: Ruling): void {
    const span = this.#span;
    if (span.isRecording()) {
      const deciding = checks.filter((check) => check.outcome === outcome);
      const rules = distinct(deciding, "rules");
      if (id) span.setAttribute(attribute.decisionId, id);
      if (policyHash) span.setAttribute(attribute.policyHash, policyHash);
      if (rules.length > 0) span.setAttribute(attribute.rules, rules);
      if (outcome === "needs") span.setAttribute(attribute.needs, distinct(deciding, "needs"));
      const cause = outcome === "allow" ? undefined : (reason ?? deciding.find((check) => check.cause)?.cause);
      if (cause || (outcome === "deny" && rules.length === 0))
        span.setAttribute(attribute.cause, cause ?? "no rule allows it");
      // The parent span gets the id too. Some refusals leave the id out of their error, because the caller must not
      // learn that there was anything to decide.
      if (id && outcome === "deny") trace.getSpan(this.#parent)?.setAttribute(attribute.decisionId, id);
    }
    this.#end(outcome);
  }

  /** Ends the span when an error kept the gate from deciding. */
  fail(): void {
    this.#span.setStatus({ code: SpanStatusCode.ERROR });
    this.#end("error");
  }

  /** Ends the span when the policy changed before the gate decided. The gate is then asked again. */
  supersede(): void {
    this.#span.setAttribute(attribute.interrupted, true).end();
  }

  #end(outcome: Outcome | "error"): void {
    this.#span.setAttribute(attribute.decisionOutcome, outcome).end();
    this.#reporter.metrics.decided(this.#gate, outcome);
  }
}

/** Adds the error id to the span in which agent code failed. The log has the error's message under that id. */
export function markFailed(context: Context, errorId: string): void {
  trace.getSpan(context)?.setAttribute(attribute.errorId, errorId);
}

/** Records a span for a decision that was made almost instantly, and returns the decision. */
export function traced<Result extends Ruling>(
  reporter: Reporter,
  gate: GateLabel,
  parent: Context,
  ruling: Result,
): Result {
  new GateSpan(reporter, gate, parent).close(ruling);
  return ruling;
}

import { type Context, type Span, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import type { Decision, Outcome } from "../core/decision.js";
import type { GateLabel } from "./metrics.js";
import { attribute } from "./names.js";
import type { Reporter } from "./reporter.js";

/** What a gate said. An audit record is one. Targets are left to the audit log, since they come from the input. */
export interface Ruling {
  readonly outcome: Outcome;
  readonly id?: string;
  readonly checks?: readonly Decision[];
  readonly policyHash?: string;
  /** In the server's own words. */
  readonly reason?: string;
}

const names = { identity: "gate identity", skill: "gate skill", data: "gate data" } as const;
const maxListed = 32;

function distinct(checks: readonly Decision[], list: "rules" | "needs"): string[] {
  const all = new Set<string>();
  for (const check of checks) for (const each of check[list]) if (all.size < maxListed) all.add(each);
  return [...all];
}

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

  /** For the author's code that the gate consults. */
  get context(): Context {
    return trace.setSpan(this.#parent, this.#span);
  }

  /** Gate 1 knows who is calling. */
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
      // Some refusals hide their decision id from the caller, who must not learn that there was anything to decide.
      if (id && outcome === "deny") trace.getSpan(this.#parent)?.setAttribute(attribute.decisionId, id);
    }
    this.#end(outcome);
  }

  /** The gate could not answer. */
  fail(): void {
    this.#span.setStatus({ code: SpanStatusCode.ERROR });
    this.#end("error");
  }

  /** The policy changed before the gate answered, and it is asked again. */
  supersede(): void {
    this.#span.setAttribute(attribute.interrupted, true).end();
  }

  #end(outcome: Outcome | "error"): void {
    this.#span.setAttribute(attribute.decisionOutcome, outcome).end();
    this.#reporter.metrics.decided(this.#gate, outcome);
  }
}

/** Marks the span that an author's code failed in, with the id under which the log has its words. */
export function markFailed(context: Context, errorId: string): void {
  trace.getSpan(context)?.setAttribute(attribute.errorId, errorId);
}

/** Gives a decision that took no time to speak of its span, and returns it. */
export function traced<Made extends Ruling>(reporter: Reporter, gate: GateLabel, parent: Context, ruling: Made): Made {
  new GateSpan(reporter, gate, parent).close(ruling);
  return ruling;
}

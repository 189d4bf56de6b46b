/** Predicts what the gates would say about a stored task, without running the skill's code or changing the task. */
import { approvalOf, isApproval, missingProofs, type Outcome, outcomeOf } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import { fingerprint } from "../task/fingerprint.js";
import type { TaskRecord } from "../task/record.js";
import { bindTo, checkRequest, type GateRequest } from "./authorization.js";

export interface Outlook {
  readonly outcome: Outcome;
  readonly needs: readonly string[];
  /** A key for each approval request that the task would wait for. */
  readonly requests: readonly string[];
  readonly lacksClaims: boolean;
}

/** Judges a parked task as its next resume would, on the targets that it declared or asked for last. */
export function outlookOf(policy: Policy, record: TaskRecord): Outlook {
  const pending = record.wait?.pending ?? [];
  const unasked = (gate: GateRequest["gate"], targets: GateRequest["targets"]): GateRequest => {
    // An approval that was already given for the same targets still counts.
    const given = record.approvals.findLast(
      (each) => each.action === "start" && fingerprint(each.targets) === fingerprint(targets),
    );
    const bound = bindTo(record, gate, targets, { answered: [] });
    return {
      gate,
      targets,
      held: "when granted",
      bind: () => ({ ...bound, binding: given?.request.binding ?? bound.binding }),
    };
  };
  const requests = [
    ...(pending.some(({ gate, byRun }) => gate === "skill" && !byRun) ? [] : [unasked("skill", [])]),
    ...(pending.some(({ gate, byRun }) => gate === "data" && !byRun) ? [] : [unasked("data", [...record.grants])]),
    ...pending.map(
      (asked): GateRequest => ({ ...asked, held: asked.byRun ? undefined : "when granted", bind: () => asked }),
    ),
  ];
  const verdicts = requests.map((request) => checkRequest(policy, record, request));
  const outcome = outcomeOf(verdicts);
  const waits = outcome === "needs" ? verdicts.flatMap((verdict) => verdict.pending ?? []) : [];
  return {
    outcome,
    needs: missingProofs(waits),
    requests: waits.flatMap(({ binding, needs }) =>
      needs.filter(isApproval).map((proof) => `${binding} ${approvalOf(proof).role}`),
    ),
    lacksClaims: verdicts.some(({ checks }) => checks.some(({ lacksClaims }) => lacksClaims)),
  };
}

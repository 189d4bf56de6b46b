/** Checks one request at gate 2 or gate 3, using the approvals that were given for exactly that request. */

import {
  approvalOf,
  approvalProof,
  type Check,
  type Decision,
  deniedBecause,
  isApproval,
  isReserved,
  missingProofs,
  type Outcome,
  outcomeOf,
  suffices,
  type Target,
} from "../core/decision.js";
import { messageOf } from "../core/errors.js";
import { groupBy } from "../core/get-or-add.js";
import { clock } from "../core/time/clock.js";
import type { Policy } from "../policy/policy.js";
import type { Skill } from "../skill/skill.js";
import { type ApprovalContent, type Grant, inputQuestion, type Pending } from "../task/entries.js";
import { codeFingerprint, fingerprint } from "../task/fingerprint.js";
import { grantOf, plainTarget } from "../task/grants.js";
import { keepValue } from "../task/kept-values.js";
import type { TaskLog } from "../task/log.js";
import type { GivenApproval, TaskRecord } from "../task/record.js";
import { measureShown } from "./approval-view.js";
import { validApprovals } from "./approvers.js";
import { type HeldForCheck, heldForAudit, heldWhenAsked, heldWhenGranted } from "./held.js";
import type { GateHost } from "./host.js";

const maxValueChanges = 3;

export interface GateRequest {
  readonly gate: Pending["gate"];
  /** A `Grant` in this list is checked with the proofs that it was granted with. */
  readonly targets: readonly (Target | Grant)[];
  /**
   * What `holds` conditions see: the task's first so many holdings, or what it held when each target was granted. By
   * default they see all that it holds now.
   */
  readonly held?: number | "when granted";
  /** Computes the request's binding. It is called only when proofs are missing, so most calls skip the hashing. */
  bind(): Pick<Pending, "shown" | "binding" | "action" | "tool" | "byRun" | "freshToken">;
}

export interface Verdict {
  readonly outcome: Outcome;
  readonly checks: readonly Check[];
  /** Empty unless the outcome is `allow`. */
  readonly grants: readonly Grant[];
  /** The users whose approvals were used. */
  readonly approvers: readonly string[];
  /** Set when the outcome is `needs`. */
  readonly pending?: Pending;
}

/**
 * Computes the digest that ties an approval to one request. `call` distinguishes requests that look the same to an
 * approver.
 */
export function bindTo(
  { valueChanges }: TaskRecord,
  call: unknown,
  targets: readonly Target[],
  shown: ApprovalContent,
): Pick<Pending, "shown" | "binding"> {
  // The messages never change, but a schema may produce a new value from them. Including `valueChanges` then gives the
  // request a new binding, so earlier approvals no longer match it.
  return { shown, binding: fingerprint([call, targets, shown, ...(valueChanges > 0 ? [valueChanges] : [])]) };
}

/**
 * Records the input that approvers are about to see. Returns an error message if the request cannot be shown to them.
 */
export function prepareForApprovers(
  { agent, limits: { taskBytes: maxBytes } }: Pick<GateHost, "agent" | "limits">,
  log: TaskLog,
  skill: Skill,
  input: unknown,
  pending: readonly Pending[],
): string | undefined {
  const forApprovers = pending.filter(({ needs }) => needs.some(isApproval));
  if (forApprovers.length === 0) return undefined;
  if (log.record.valueChanges > maxValueChanges)
    return "The skill's schema gives another value each time it runs, so no approval can cover it";
  try {
    if (!log.record.values.has(inputQuestion)) keepValue(log, inputQuestion, input, codeFingerprint(agent, skill));
    if (forApprovers.every(({ shown }) => measureShown(log.record, shown) <= maxBytes)) return undefined;
    return `The request is too large to show to an approver (limits.taskBytes is ${maxBytes})`;
  } catch (error) {
    return `The request cannot be shown to an approver: ${messageOf(error)}`;
  }
}

export function refuseReserved(targets: readonly Target[]): Check[] {
  return targets
    .filter(isReserved)
    .map((target) => ({ gate: "data", target, ...deniedBecause("the resource is the server's own") }));
}

function runChecks(
  policy: Policy,
  record: TaskRecord,
  { gate, targets, held: upTo }: GateRequest,
  approvals: readonly string[],
): Check[] {
  if (gate === "skill")
    return [checkOf(gate, undefined, policy.skill(record.owner, record.skill, approvals), approvals)];
  const whenAsked = heldWhenAsked(record, targets, upTo === "when granted" ? undefined : upTo);
  const heldFor = (target: Target): HeldForCheck =>
    upTo === "when granted" && record.grants.find(target) ? heldWhenGranted(record, target) : whenAsked(target);
  return targets.map((each) => {
    const proofs = "proofs" in each ? [...each.proofs, ...approvals] : approvals;
    const target = "proofs" in each ? plainTarget(each) : each;
    const held = heldFor(target);
    const check = checkOf(gate, target, policy.data(record.owner, target, proofs, held), proofs);
    return Object.assign(check, heldForAudit(policy, held, targets.length));
  });
}

function checkOf(
  gate: Check["gate"],
  target: Target | undefined,
  { outcome, needs, rules, cause, lacksClaims }: Decision,
  held: readonly string[],
): Check {
  return { gate, target, outcome, needs, rules, cause, lacksClaims, approvals: held.length > 0 ? held : undefined };
}

export function checkRequest(policy: Policy, record: TaskRecord, request: GateRequest): Verdict {
  let checks = runChecks(policy, record, request, []);
  if (outcomeOf(checks) === "allow") return allowed(record, checks, []);
  if (checks.some(({ lacksClaims }) => lacksClaims)) {
    const { gate, targets } = request;
    const pending: Pending = { ...request.bind(), gate, targets, needs: [], freshToken: true };
    return { outcome: "needs", checks, grants: [], approvers: [], pending };
  }
  const bound = outcomeOf(checks) === "needs" ? request.bind() : undefined;
  const wanted = missingProofs(checks)
    .filter(isApproval)
    .map((proof) => approvalOf(proof).role);
  const given = (bound ? validApprovals(policy, record, bound.binding) : []).filter(({ request }) =>
    wanted.includes(request.role),
  );
  if (given.length > 0) checks = runChecks(policy, record, request, proofsFrom(given));
  const approvers = [...new Set(given.flatMap(({ by }) => by.user ?? []))];
  const outcome = outcomeOf(checks);
  if (outcome === "needs" && bound) {
    const needs = missingProofs(checks);
    return {
      outcome,
      checks,
      grants: [],
      approvers,
      pending: { ...bound, gate: request.gate, targets: request.targets, needs },
    };
  }
  return outcome === "allow" ? allowed(record, checks, approvers) : { outcome, checks, grants: [], approvers };
}

function allowed({ owner }: TaskRecord, checks: readonly Check[], approvers: readonly string[]): Verdict {
  const grants: Grant[] = [];
  for (const { target, approvals = [] } of checks)
    if (target) grants.push(grantOf(target, owner.proofs.concat(approvals)));
  return { outcome: "allow", checks, grants, approvers };
}

/** Returns the proofs that these approvals add up to. Two people's approvals for finance make `approval:finance*2`. */
function proofsFrom(approvals: readonly GivenApproval[]): string[] {
  return Array.from(
    groupBy(approvals, ({ request }) => request.role),
    ([role, { length }]) => approvalProof(role, length),
  );
}

/** Returns the requests that the task waits for, without the needs that unexpired approvals have met. */
export function stillPending({ wait, approvals }: TaskRecord): Pending[] {
  return (wait?.pending ?? []).map((pending) => {
    const given = proofsFrom(
      approvals.filter(({ request, until }) => request.binding === pending.binding && clock.now() < until),
    );
    return { ...pending, needs: pending.needs.filter((proof) => !given.some((held) => suffices(held, proof))) };
  });
}

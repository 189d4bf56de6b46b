/** Who may decide an approval request, and whether an approval that was given still counts. */

import type { Caller } from "../core/caller.js";
import { clock } from "../core/clock.js";
import { type Check, missingProofs, type Outcome, outcomeOf, type Target } from "../core/decision.js";
import { everyApproval, type Policy } from "../policy/policy.js";
import type { ApprovalRequest } from "../task/entries.js";
import { targetKey } from "../task/grants.js";
import type { GivenApproval, RequestedAction, TaskRecord } from "../task/record.js";
import { checkBan, checkInherited, targetOf } from "./access.js";

export interface ApproverVerdict {
  /** `needs` means that the caller may decide once their token has the proofs in `needs`. */
  readonly outcome: Outcome;
  readonly needs: readonly string[];
  /** Why the caller may not decide, for the audit log. */
  readonly reason?: string;
  /** The checks that did not allow. */
  readonly checks: readonly Check[];
}

const refused = (reason: string, checks: readonly Check[] = []): ApproverVerdict => ({
  outcome: "deny",
  needs: [],
  reason,
  checks,
});

/** The workload plays no part: the same person through another service is still that person. */
function isSamePerson(one: Caller, other: Caller): boolean {
  return one.user === other.user || (one.emailDigest !== undefined && one.emailDigest === other.emailDigest);
}

function isRequester(caller: Caller, { owner, ownerEmails }: TaskRecord): boolean {
  const names = [owner.user, ...owner.actors];
  return names.includes(caller.user) || (caller.emailDigest !== undefined && ownerEmails.includes(caller.emailDigest));
}

/** An action that needs several roles takes a different person for each. */
function approvedInAnotherRole(
  caller: Caller,
  { request, action }: RequestedAction,
  given: readonly GivenApproval[],
): boolean {
  return given.some(
    (other) =>
      other.action === action &&
      other.request.role !== request.role &&
      clock.now() < other.until &&
      isSamePerson(other.by, caller),
  );
}

/** Returns the failed checks for these targets. An approver needs no allow rule, so only deny rules are checked. */
function checkDenies(policy: Policy, caller: Caller, targets: readonly Target[], action: string): Check[] {
  const distinct = new Map(
    targets
      .map(({ resource, classification }) => ({ resource, action, classification }))
      .map((target) => [targetKey(target), target]),
  );
  return Array.from(
    distinct.values(),
    (target): Check => ({
      gate: "data",
      target,
      ...policy.dataDenies(caller, target, everyApproval),
      deniesOnly: true,
    }),
  ).filter(({ outcome }) => outcome !== "allow");
}

/** Runs every check on an approver except the checks on the data that the task holds. */
function judgePerson(
  policy: Policy,
  caller: Caller,
  record: TaskRecord,
  asked: RequestedAction,
  given: readonly GivenApproval[],
): ApproverVerdict {
  const { request, targets } = asked;
  if (caller.tenant !== record.owner.tenant) return refused("the request is another tenant's");
  if (caller.user === undefined || isRequester(caller, record)) return refused("the requester cannot decide");
  const ban = checkBan(policy, caller);
  if (ban) return refused("the caller is banned", [ban]);
  if (!policy.holds(caller, request.role)) return refused("the caller does not hold the role");
  if (approvedInAnotherRole(caller, asked, given))
    return refused("the caller has given another approval of this action");
  const isTrustedAgent = (): boolean =>
    targets.length > 0 && targets.every((target) => policy.allowsByName(caller, { ...target, action: "approve" }));
  if (caller.actors.length > 0 && !isTrustedAgent()) return refused("the token is one that an agent got by exchange");
  // An approver need not have the proofs for reading a target, but must be someone who could get them.
  const unreadable = checkDenies(policy, caller, targets, "read").filter(({ outcome }) => outcome === "deny");
  return verdictOf([...checkDenies(policy, caller, targets, "approve"), ...unreadable]);
}

function verdictOf(checks: readonly Check[]): ApproverVerdict {
  const outcome = outcomeOf(checks);
  if (outcome === "deny") return refused("a deny stops the caller", checks);
  return {
    outcome,
    needs: missingProofs(checks),
    checks,
    reason: outcome === "needs" ? "the caller's token lacks a proof" : undefined,
  };
}

/** Whether `caller` may see and decide an open request. */
export function judgeApprover(
  policy: Policy,
  caller: Caller,
  record: TaskRecord,
  request: ApprovalRequest,
): ApproverVerdict {
  const person = judgePerson(policy, caller, record, record.askedBy(request), record.approvals);
  if (person.outcome === "deny") return person;
  if (request.until <= clock.now()) return refused("the request has expired");
  // What the approver is shown may have been made from any data that the task holds.
  const held = record.holdings.filter(({ how }) => how !== "asked").map((holding) => targetOf(policy, holding));
  const hasDetails = record.pendingOf(request)?.shown.details !== undefined;
  return verdictOf([
    ...person.checks,
    ...checkDenies(policy, caller, held, "read"),
    ...(hasDetails ? checkQuoted(policy, caller, record) : []),
  ]);
}

/**
 * A request's details may quote other tasks' content, so the approver needs the proofs inherited with that content. The
 * proofs for using this skill are left out, because only the requester needs them.
 */
function checkQuoted(policy: Policy, caller: Caller, record: TaskRecord): Check[] {
  const forSkill = policy.tokenDenies(record.owner, record.skill).map(({ unless }) => unless);
  return checkInherited(
    caller,
    record.inheritedProofs.filter((proof) => !forSkill.includes(proof)),
  );
}

/**
 * An approval is valid until it expires or the policy denies its approver. `index` is its position in
 * `record.approvals`.
 */
function isStillValid(policy: Policy, record: TaskRecord, approval: GivenApproval, index: number): boolean {
  return (
    clock.now() < approval.until &&
    judgePerson(policy, approval.by, record, approval, record.approvals.slice(0, index)).outcome !== "deny"
  );
}

/** Returns the approvals of one request that are still valid. */
export function validApprovals(policy: Policy, record: TaskRecord, binding: string): GivenApproval[] {
  return record.approvals.filter(
    (approval, index) => approval.request.binding === binding && isStillValid(policy, record, approval, index),
  );
}

/** Whether a change of policy has made one of the task's approvals void. */
export function voidsApproval(before: Policy, after: Policy, record: TaskRecord): boolean {
  return record.approvals.some(
    (approval, index) => isStillValid(before, record, approval, index) && !isStillValid(after, record, approval, index),
  );
}

/** Who may decide an approval request, and whether an approval that was given still counts. */

import type { Caller } from "../core/caller.js";
import { consoleWorkload } from "../core/console-workload.js";
import { type Check, confirmation, missingProofs, type Outcome, outcomeOf, type Target } from "../core/decision.js";
import { clock } from "../core/time/clock.js";
import { everyApproval, type Policy } from "../policy/policy.js";
import type { ApprovalRequest } from "../task/entries.js";
import { plainTarget, targetKey } from "../task/grants.js";
import type { GivenApproval, RequestedAction, TaskRecord } from "../task/record.js";
import { checkBan, checkInherited, oversightTarget, targetOf } from "./access.js";
import { heldForAudit, heldWhenAsked } from "./held.js";

export interface ApproverVerdict {
  /** `needs` means that the caller may decide once their token has the proofs in `needs`. */
  readonly outcome: Outcome;
  readonly needs: readonly string[];
  /** Why the caller may not decide, for the audit log. */
  readonly reason?: string;
  /** The checks that did not allow. */
  readonly checks: readonly Check[];
}

/** What the checks on a person need to know of a request. */
type Asked = Omit<RequestedAction, "request"> & { readonly request: Pick<ApprovalRequest, "role"> };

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
function approvedInAnotherRole(caller: Caller, { request, action }: Asked, given: readonly GivenApproval[]): boolean {
  return given.some(
    (other) =>
      other.action === action &&
      other.request.role !== request.role &&
      clock.now() < other.until &&
      isSamePerson(other.by, caller),
  );
}

/** One person's access to the targets of one request, with another action in place of the targets' own. */
class TargetAccess {
  readonly #policy: Policy;
  readonly #caller: Caller;
  readonly #held: ReturnType<typeof heldWhenAsked>;

  constructor(policy: Policy, caller: Caller, record: TaskRecord, { targets, held }: Asked) {
    this.#policy = policy;
    this.#caller = caller;
    this.#held = heldWhenAsked(record, targets, held);
  }

  /** Returns the failed checks. An approver needs no allow rule, so only deny rules are checked. */
  denies(targets: readonly Target[], action: string): Check[] {
    const distinct = new Map(targets.map((target) => [targetKey({ ...target, action }), target]));
    return [...distinct.values()].flatMap((asked): Check[] => {
      const [target, held] = [plainTarget({ ...asked, action }), this.#held(asked)];
      const decision = this.#policy.dataDenies(this.#caller, target, everyApproval, held);
      if (decision.outcome === "allow") return [];
      return [
        { gate: "data", target, ...decision, deniesOnly: true, ...heldForAudit(this.#policy, held, distinct.size) },
      ];
    });
  }

  /** Whether allows name both the caller's workload and this action, for every one of the targets. */
  isNamedFor(targets: readonly Target[], action: string): boolean {
    const isNamed = (target: Target): boolean =>
      this.#policy.allowsByName(this.#caller, { ...target, action }, this.#held(target));
    return targets.length > 0 && targets.every(isNamed);
  }
}

/**
 * Only the requesting user confirms, and only through a workload that is trusted to have asked them. Otherwise a misled
 * agent, which holds that user's token, could confirm its own request.
 */
function judgeConfirmer(policy: Policy, caller: Caller, record: TaskRecord, asked: Asked): ApproverVerdict {
  if (caller.user === undefined || caller.user !== record.owner.user) return refused("only the requester can confirm");
  const ban = checkBan(policy, caller);
  if (ban) return refused("the caller is banned", [ban]);
  // A request of gate 2 has no targets, so the rules name it as `tasks/<skill>`.
  const targets = asked.targets.length > 0 ? asked.targets : [oversightTarget(policy, record.skill, "confirm")];
  const access = new TargetAccess(policy, caller, record, asked);
  const isAtConsole = caller.workload === consoleWorkload && caller.actors.length === 0;
  if (!isAtConsole && !access.isNamedFor(targets, "confirm"))
    return refused("no allow names this workload for confirm");
  return verdictOf(access.denies(targets, "confirm"));
}

/** Runs every check on an approver except the checks on the data that the task holds. */
function judgePerson(
  policy: Policy,
  caller: Caller,
  record: TaskRecord,
  asked: Asked,
  given: readonly GivenApproval[],
): ApproverVerdict {
  const { request, targets } = asked;
  if (caller.tenant !== record.owner.tenant) return refused("the request is another tenant's");
  if (request.role === confirmation) return judgeConfirmer(policy, caller, record, asked);
  if (caller.user === undefined || isRequester(caller, record)) return refused("the requester cannot decide");
  const ban = checkBan(policy, caller);
  if (ban) return refused("the caller is banned", [ban]);
  if (!policy.holds(caller, request.role)) return refused("the caller does not hold the role");
  if (approvedInAnotherRole(caller, asked, given))
    return refused("the caller has given another approval of this action");
  const access = new TargetAccess(policy, caller, record, asked);
  if (caller.actors.length > 0 && !access.isNamedFor(targets, "approve"))
    return refused("the token is one that an agent got by exchange");
  // An approver need not have the proofs for reading a target, but must be someone who could get them.
  const unreadable = access.denies(targets, "read").filter(({ outcome }) => outcome === "deny");
  return verdictOf([...access.denies(targets, "approve"), ...unreadable]);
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
  const asked = record.askedBy(request);
  const person = judgePerson(policy, caller, record, asked, record.approvals);
  if (person.outcome === "deny") return person;
  if (request.until <= clock.now()) return refused("the request has expired");
  if (approvalsOf(policy, record, request).some(({ by }) => isSamePerson(by, caller)))
    return refused("the caller has already approved this request");
  const hasDetails = record.pendingOf(request)?.shown.details !== undefined;
  return verdictOf([
    ...person.checks,
    ...checkHeld(policy, caller, record, asked),
    ...(hasDetails ? checkQuoted(policy, caller, record) : []),
  ]);
}

/** What an approver is shown may have been made from any data that the task holds. */
function checkHeld(policy: Policy, caller: Caller, record: TaskRecord, asked: Asked): Check[] {
  const held = record.holdings.filter(({ how }) => how !== "asked").map((holding) => targetOf(policy, holding));
  return new TargetAccess(policy, caller, record, asked).denies(held, "read");
}

/** Whether `caller` could have decided a request that is now closed. Only such a person may learn that it existed. */
export function couldHaveDecided(
  policy: Policy,
  caller: Caller,
  record: TaskRecord,
  { id, role, targets }: { readonly id: string; readonly role: string; readonly targets: readonly Target[] },
): boolean {
  const approved = record.approvals.find(({ request }) => request.id === id);
  const asked = approved ?? { request: { role }, targets, action: id, held: record.holdings.length };
  const { outcome } = judgePerson(policy, caller, record, asked, []);
  return outcome !== "deny" && outcomeOf(checkHeld(policy, caller, record, asked)) !== "deny";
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

/** Returns the valid approvals for one binding. Each person counts once for a role. */
export function validApprovals(policy: Policy, record: TaskRecord, binding: string): GivenApproval[] {
  const valid = record.approvals.filter(
    (approval, index) => approval.request.binding === binding && isStillValid(policy, record, approval, index),
  );
  return valid.filter(
    ({ request, by }, index) =>
      !valid.slice(0, index).some((other) => other.request.role === request.role && isSamePerson(other.by, by)),
  );
}

function approvalsOf(policy: Policy, record: TaskRecord, { binding, role }: ApprovalRequest): GivenApproval[] {
  return validApprovals(policy, record, binding).filter(({ request }) => request.role === role);
}

/** Returns what the audit record of a verdict says about the data that the task held. */
export function heldAtVerdict(
  policy: Policy,
  record: TaskRecord,
  request: ApprovalRequest,
): Pick<Check, "holds" | "holdsMore"> {
  const [target] = record.askedBy(request).targets;
  return target ? heldForAudit(policy, heldWhenAsked(record, [])(target), 1) : {};
}

/** Returns the users whose approvals of an open request count towards its quorum, earliest first. */
export function approversSoFar(policy: Policy, record: TaskRecord, request: ApprovalRequest): string[] {
  return approvalsOf(policy, record, request).flatMap(({ by }) => by.user ?? []);
}

/** Whether a change of policy has made one of the task's approvals void. */
export function voidsApproval(before: Policy, after: Policy, record: TaskRecord): boolean {
  return record.approvals.some(
    (approval, index) => isStillValid(before, record, approval, index) && !isStillValid(after, record, approval, index),
  );
}

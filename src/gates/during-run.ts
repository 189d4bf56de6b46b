/** The decisions that are made while a skill runs, other than `task.authorize` itself, which `authorization.ts` judges. */

import { type Check, type Decision, deniedBecause, isApproval, type Target } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import type { Grant } from "../task/entries.js";
import { grantOf, plainTarget, targetKey } from "../task/grants.js";
import type { TaskLog } from "../task/log.js";
import type { GivenApproval, TaskRecord } from "../task/record.js";
import { type Access, accessTo, isCall, oversightTarget, proofsBeyondGrants, targetOf } from "./access.js";
import type { Admission } from "./admission.js";
import { voidsApproval } from "./approvers.js";
import { checkRequest, type GateRequest, refuseReserved } from "./authorization.js";
import { heldForAudit, heldWhenAsked, heldWhenGranted } from "./held.js";

/**
 * If the policy has changed during the run, returns the failed checks of the first gate that would now stop the run.
 */
export function recheckAfterPolicyChange(policy: Policy, record: TaskRecord, admission: Admission): Check[] {
  if (policy === admission.policy) return [];
  if (voidsApproval(admission.policy, policy, record))
    return [{ gate: "data", ...deniedBecause("an approval that the task was given is void") }];
  const { approvals } = admission;
  const use = policy.skill(record.owner, record.skill, approvals);
  if (use.outcome !== "allow") return [{ gate: "skill", ...use, approvals }];
  return [...record.grants].flatMap((grant): Check[] => {
    const [target, held] = [plainTarget(grant), heldWhenGranted(record, grant)];
    const decision = policy.data(record.owner, target, grant.proofs, held);
    if (decision.outcome === "allow") return [];
    return [
      {
        gate: "data",
        target,
        ...decision,
        approvals: grant.proofs,
        ...heldForAudit(policy, held, record.holdings.length),
      },
    ];
  });
}

/**
 * `task.permitted`: one check for each target, on the owner's own proofs, and a grant for each that is allowed. `upTo` is
 * the number of the task's holdings that count.
 */
export function checkEach(
  policy: Policy,
  record: TaskRecord,
  given: readonly Target[],
  upTo?: number,
): { checks: Check[]; grants: Grant[] } {
  const { owner } = record;
  const targets = given.map(plainTarget);
  const checkAmong = (together: readonly Target[]): ((target: Target) => Check) => {
    const heldFor = heldWhenAsked(record, together, upTo);
    return (target) => {
      const held = heldFor(target);
      const audited = heldForAudit(policy, held, targets.length);
      return (
        refuseReserved([target])[0] ?? { gate: "data", target, ...policy.data(owner, target, [], held), ...audited }
      );
    };
  };
  let checks = targets.map(checkAmong(targets));
  // A target that is refused must not satisfy the `holds` of an allow, so the rest are checked again without it.
  for (let count = targets.length; policy.heldTests.length > 0; ) {
    const allowed = targets.filter((_, at) => checks[at]?.outcome === "allow");
    if (allowed.length === count) break;
    count = allowed.length;
    const check = checkAmong(allowed);
    checks = checks.map((earlier, at) => (earlier.outcome === "allow" ? check(targets[at] as Target) : earlier));
  }
  const grants = checks.flatMap(({ target, outcome }) =>
    target && outcome === "allow" ? [grantOf(target, owner.proofs)] : [],
  );
  return { checks, grants };
}

/** Checks targets as gate 3 would now, but with no approval, and without granting them. */
export function previewChecks(
  policy: Policy,
  record: TaskRecord,
  targets: readonly Target[],
  held?: number,
): readonly Check[] {
  const bind = (): ReturnType<GateRequest["bind"]> => ({ shown: { answered: [] }, binding: "" });
  return checkRequest(policy, record, { gate: "data", targets, held, bind }).checks;
}

/** Whether gate 3 would now deny one of the targets, whatever proofs the task might get. */
export function isDenied(policy: Policy, record: TaskRecord, targets: readonly Target[]): boolean {
  return previewChecks(policy, record, targets).some(({ outcome }) => outcome === "deny");
}

/** Begins the `action` of a request to pass an answer to a callee. */
export const answerPrefix = "answer ";

/** Returns the targets that were approved in this task, except for tool calls that have finished. No answer can change those. */
function approvedAndUnfinished({ approvals, steps }: TaskRecord): Target[] {
  const isFinished = ({ tool }: GivenApproval): boolean => tool !== undefined && steps.get(tool)?.result !== undefined;
  const finished = new Set(approvals.filter(isFinished).flatMap(({ targets }) => targets.map(targetKey)));
  return approvals.flatMap((approval) => {
    if (isFinished(approval)) return [];
    // The approval of an earlier answer repeats the targets of calls that may have finished since.
    const isForAnswer = approval.action.startsWith(answerPrefix);
    return approval.targets.filter((target) => !(isForAnswer && finished.has(targetKey(target))));
  });
}

/**
 * Returns what must be approved again before an answer is passed to a callee, because the answer can change what the
 * callee does. That is the skill if it needs approval, and each target of unfinished work that needs approval.
 */
export function toApproveAgain(
  policy: Policy,
  record: TaskRecord,
  declared: readonly Target[],
): { skill: boolean; targets: Target[] } {
  // A retry has none of the failed task's approvals, but its grants still say what was approved.
  const inherited = record.opened.retry ? [...record.grants].filter(({ proofs }) => proofs.some(isApproval)) : [];
  const all = [...declared, ...inherited, ...approvedAndUnfinished(record)].map(plainTarget);
  const distinct = new Map(all.map((target) => [targetKey(target), target]));
  const heldFor = heldWhenAsked(record, all);
  const needsApproval = ({ needs }: Decision): boolean => needs.some(isApproval);
  return {
    skill: needsApproval(policy.skill(record.owner, record.skill)),
    targets: [...distinct.values()].filter((target) =>
      needsApproval(policy.data(record.owner, target, [], heldFor(target))),
    ),
  };
}

const copyOf = (target: Target, proofs: readonly string[]): Grant => ({ ...grantOf(target, proofs), copied: true });

/**
 * Decides whether a task may read the content of the task `other`. If it may, the restrictions on that content are
 * added to `log`, so that the copy is protected like the original. Grants are returned instead, to be stored with the
 * decision.
 */
export function importTaskContent(
  policy: Policy,
  log: TaskLog,
  other: TaskRecord,
): { access: Access; grants: Grant[] } {
  const { owner, skill } = log.record;
  const access = accessTo(policy, owner, other);
  if (access.sees !== "all") return { access, grants: [] };
  log.inherit(proofsBeyondGrants(policy, owner, other));
  if (other.skill !== skill) log.quote([oversightTarget(policy, other.skill, "read")]);

  if (access.owns) {
    log.receive(other.targetsHeld("received"));
    log.quote(other.targetsHeld("asked"));
    return {
      access,
      grants: Array.from(other.grants, (grant) => copyOf(grant, [...new Set([...owner.proofs, ...grant.proofs])])),
    };
  }
  // The owner could read someone else's task only by being allowed all that it holds, so they must stay allowed.
  const targets = other.holdings.map((holding) => targetOf(policy, holding));
  log.quote(targets.filter(isCall));
  return { access, grants: targets.filter((target) => !isCall(target)).map((target) => copyOf(target, owner.proofs)) };
}

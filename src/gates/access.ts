/** Decides who may see a task, and how much of it. Every route to an existing task uses this file. */

import type { Caller } from "../core/caller.js";
import { type Check, isApproval, isTokenProof, missingProofs, type Target } from "../core/decision.js";
import { ownsTasksOf } from "../core/owner.js";
import type { TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import type { Policy } from "../policy/policy.js";
import { any, placeOf } from "../policy/rule.js";
import { targetKey } from "../task/grants.js";
import type { Holding, TaskSummary } from "../task/summary.js";
import type { Guarding, Visibility } from "../task/view.js";
import { heldForAudit, heldWhenGranted } from "./held.js";

export interface Access extends Visibility {
  readonly banned?: true;
  /** The checks behind the decision. Checks of the owner's grants are listed only if they failed. */
  readonly checks: readonly Check[];
}

export type TaskAction = "read" | "cancel";

/** Returns the failed check that blocks a banned caller on every route, or undefined if the caller is not banned. */
export function checkBan(policy: Policy, caller: Caller): Check | undefined {
  const ban = policy.ban(caller);
  return ban && { gate: "skill", skill: any, ...ban, deniesOnly: true };
}

export function oversightTarget(policy: Policy, skill: string, action: TaskAction | "confirm"): Target {
  return { resource: `tasks/${skill}`, action, classification: policy.classifications[0] ?? "" };
}

export function isCall({ resource, action }: Target): boolean {
  return action === "call" && resource.startsWith("agents/");
}

/** Checks whether the policy lets `caller` perform `action` on other people's tasks of this skill. */
export function checkOversight(policy: Policy, caller: Caller, skill: string, action: TaskAction): Check {
  const target = oversightTarget(policy, skill, action);
  return { gate: "data", target, ...policy.data(caller, target) };
}

/**
 * Returns the target that a reader must be allowed for a holding. If a callee returned data with a classification that
 * the policy does not know, the data counts as the highest classification.
 */
export function targetOf(policy: Policy, { how, target }: Holding): Target {
  return how === "received" ? { ...target, classification: policy.highest([target.classification]) } : target;
}

/**
 * Returns the token proofs that the task needed but that no grant records: the proofs for gate 2, and the proofs
 * inherited with content from other tasks.
 */
export function proofsBeyondGrants(policy: Policy, caller: Caller, task: TaskSummary): string[] {
  const forSkill = task.targets ? policy.tokenDenies(caller, task.skill) : [];
  return [...forSkill.map(({ unless }) => unless), ...task.inheritedProofs];
}

/**
 * A reader needs the same proofs that were needed to produce the result. Returns a failed check where the caller lacks
 * one of the proofs in `proofsBeyondGrants`.
 */
function checkProofs(policy: Policy, caller: Caller, task: TaskSummary): Check[] {
  const lacks = (proof: string): boolean => !caller.proofs.includes(proof);
  const checks: Check[] = [];
  const denies = task.targets ? policy.tokenDenies(caller, task.skill).filter(({ unless }) => lacks(unless)) : [];
  if (denies.length > 0) {
    const needs = [...new Set(denies.map(({ unless }) => unless))].sort();
    checks.push({
      gate: "skill",
      skill: task.skill,
      outcome: "needs",
      needs,
      rules: denies.map(placeOf),
      deniesOnly: true,
    });
  }
  return checks.concat(checkInherited(caller, task.inheritedProofs));
}

/** A failed check if the caller lacks any of the proofs that came with other tasks' content. */
export function checkInherited(caller: Caller, proofs: readonly string[]): Check[] {
  const needs = proofs.filter((proof) => !caller.proofs.includes(proof));
  const cause = "content from another task took these proofs";
  return needs.length > 0 ? [{ gate: "data", outcome: "needs", needs, rules: [], cause }] : [];
}

/**
 * Returns the owner's failed checks. The owner is checked only against the targets that the task was granted, and the
 * approvals behind those grants still count.
 */
function checkOwner(policy: Policy, caller: Caller, task: TaskSummary, holdings: readonly Holding[]): Check[] {
  return holdings.flatMap(({ how, target }): Check[] => {
    if (how !== "granted") return [];
    const approvals = task.grants.find(target)?.proofs.filter(isApproval);
    const held = heldWhenGranted(task, target);
    const decision = policy.data(caller, target, approvals, held);
    if (decision.outcome === "allow") return [];
    return [{ gate: "data", target, ...decision, approvals, ...heldForAudit(policy, held, holdings.length) }];
  });
}

/** A reader other than the owner must be allowed all data that may be in the content, using their own proofs. */
function checkOverseer(policy: Policy, caller: Caller, task: TaskSummary, holdings: readonly Holding[]): Check[] {
  const targets = holdings.map((holding) => targetOf(policy, holding));
  const distinct = new Map(targets.map((target) => [targetKey(target), target]));
  // What a call returned is a holding of its own, so a reader need not be allowed to make the call.
  return Array.from(distinct.values(), (target) => {
    const held = heldWhenGranted(task, target);
    const about = { gate: "data", target, ...heldForAudit(policy, held, distinct.size) } as const;
    return isCall(target)
      ? { ...about, ...policy.dataDenies(caller, target, [], held), deniesOnly: true }
      : { ...about, ...policy.data(caller, target, [], held) };
  });
}

function guardingOf(
  policy: Policy,
  caller: Caller,
  task: TaskSummary,
  holdings: readonly Holding[],
  before?: Guarding,
): Guarding {
  const held = holdings.filter(({ how }) => how !== "asked");
  const granted = caller.proofs.length > 0 ? held.filter(({ how }) => how === "granted") : [];
  const forData = granted.flatMap(({ target }) =>
    policy.tokenDenies(caller, target, heldWhenGranted(task, target)).map(({ unless }) => unless),
  );
  const levels = held.map(({ target }) => target.classification);
  return {
    classification: policy.highest(before ? [before.classification, ...levels] : levels),
    proofs: [...new Set([...(before?.proofs ?? []), ...forData, ...proofsBeyondGrants(policy, caller, task)])],
  };
}

/**
 * An earlier decision that showed the whole task, under the same policy and to the same caller. The task had `holdings`
 * holdings then, so only later holdings need a check.
 */
interface EarlierAccess {
  readonly holdings: number;
  readonly access: Access;
}

export function accessTo(
  policy: Policy,
  caller: Caller,
  task: TaskSummary,
  action: TaskAction = "read",
  earlier?: EarlierAccess,
): Access {
  const owns = ownsTasksOf(caller, task.owner);
  const ban = checkBan(policy, caller);
  if (ban) return { sees: "none", owns, banned: true, checks: [ban] };
  const oversight: Check[] = [];
  if (!owns) {
    if (caller.tenant !== task.owner.tenant) return { sees: "none", owns, checks: [] };
    oversight.push(checkOversight(policy, caller, task.skill, action));
    if (oversight[0]?.outcome !== "allow") return { sees: "none", owns, checks: oversight };
    if (action !== "read") oversight.push(checkOversight(policy, caller, task.skill, "read"));
  }
  const holdings = earlier ? task.holdings.slice(earlier.holdings) : task.holdings;
  const checks = oversight.concat(
    checkProofs(policy, caller, task),
    owns ? checkOwner(policy, caller, task, holdings) : checkOverseer(policy, caller, task, holdings),
  );
  if (checks.every(({ outcome }) => outcome === "allow")) {
    const reportsGuarding = owns && task.opened.delegated;
    return {
      sees: "all",
      owns,
      checks,
      guarding: reportsGuarding ? guardingOf(policy, caller, task, holdings, earlier?.access.guarding) : undefined,
    };
  }
  const betterTokenSuffices =
    owns && checks.every(({ outcome, needs }) => outcome === "needs" && needs.every(isTokenProof));
  return { sees: "state", owns, checks, needs: betterTokenSuffices ? missingProofs(checks) : undefined };
}

/**
 * Tracks the access of a stream or a webhook while its task changes. It checks only what has changed since the last
 * call.
 */
export class OngoingAccess {
  readonly #task: TaskSummary;
  #last:
    | (EarlierAccess & {
        readonly policy: WeakRef<Policy>;
        readonly caller: Caller;
        readonly version: number;
        readonly status: TaskStatus;
      })
    | undefined;

  constructor(task: TaskSummary) {
    this.#task = task;
  }

  now(policy: Policy, caller: Caller): Access {
    const task = this.#task;
    const last = this.#last?.policy.deref() === policy && this.#last.caller === caller ? this.#last : undefined;
    if (last?.version === task.accessVersion) return last.access;
    // If content is already withheld, more holdings cannot reveal it. The list of proofs that the owner lacks is sent
    // only with a status, so the list need not be updated until the status changes.
    const holdsMore = last !== undefined && last.holdings < task.holdings.length && last.status === task.status;
    if (holdsMore && last.access.sees === "state") return last.access;
    const access = accessTo(policy, caller, task, "read", last?.access.sees === "all" ? last : undefined);
    this.#last = {
      policy: new WeakRef(policy),
      caller,
      version: task.accessVersion,
      status: task.status,
      holdings: task.holdings.length,
      access,
    };
    return access;
  }
}

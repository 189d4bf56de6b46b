/** `warden policy diff`: compares access, approvers and token requirements. The algorithm is in access/compare.ts. */
import type { Decision } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import { gateNames } from "../policy/rule.js";
import { type AnalysisOptions, StepBudget, Undecided } from "./access/budget.js";
import { type AccessChange, byKind, widens } from "./access/change.js";
import type { PolicyPair, Side } from "./access/clauses.js";
import { compareAccess } from "./access/compare.js";
import { resourcesIn, withDeniesForAllSpellings } from "./access/deny-spellings.js";
import { type ApproverChange, approverChanges } from "./approvers.js";
import { decideRequest, type ReviewRequest } from "./request.js";

export interface WitnessedChange extends AccessChange {
  /** An example request, with the decision that the server would make for it under each policy. */
  readonly witness: ReviewRequest & { readonly before: Decision; readonly after: Decision };
}

/** A token with no groups claim meets every deny on its issuer's groups. `required` is whether there is such a deny. */
export interface GroupsClaimChange {
  readonly issuer: string;
  readonly required: boolean;
}

export interface PolicyDiff {
  readonly verdict: "unchanged" | "narrowed" | "widened" | "undecided";
  /** Set if the verdict is `undecided`. The lists below are then incomplete. */
  readonly reason?: string;
  readonly hashes: { readonly before: string; readonly after: string };
  readonly changes: readonly WitnessedChange[];
  readonly approvers: readonly ApproverChange[];
  readonly groupsClaims: readonly GroupsClaimChange[];
}

export function diffPolicies(before: Policy, after: Policy, options: AnalysisOptions = {}): PolicyDiff {
  const budget = new StepBudget(options);
  let changes: WitnessedChange[] = [];
  let reason: string | undefined;
  const spellings = [before, after].flatMap(({ source }) => resourcesIn(source));
  const forComparison = ({ roles, source }: Policy): PolicyPair[Side] => ({
    roles,
    source: withDeniesForAllSpellings(source, spellings),
  });
  const pair: PolicyPair = [forComparison(before), forComparison(after)];
  try {
    for (const gate of gateNames) {
      const found = compareAccess(pair, gate, budget).map(({ witness, ...change }) => ({
        ...change,
        witness: { ...witness, before: decideRequest(before, witness), after: decideRequest(after, witness) },
      }));
      changes = changes.concat(found);
    }
  } catch (error) {
    if (!(error instanceof Undecided)) throw error;
    reason = error.message;
  }
  changes.sort((one, other) => byKind(one, other) || one.alsoIn.length - other.alsoIn.length);

  // An approval that only one policy names matters only if some request needs it.
  const needed = new Set(changes.flatMap((change) => [...change.before.needs, ...change.after.needs]));
  const approvers = approverChanges([before, after]).filter(
    ({ askedByBoth, proof }) => askedByBoth || needed.has(proof),
  );
  const groupsClaims = [...new Set([...before.groupsUnderDeny.keys(), ...after.groupsUnderDeny.keys()])]
    .filter((issuer) => before.deniesByGroupOf(issuer) !== after.deniesByGroupOf(issuer))
    .map((issuer) => ({ issuer, required: after.deniesByGroupOf(issuer) }));

  const lists = { changes, approvers, groupsClaims };
  const hashes = { before: before.hash, after: after.hash };
  return { verdict: reason ? "undecided" : verdictOf(lists), reason, hashes, ...lists };
}

function verdictOf({
  changes,
  approvers,
  groupsClaims,
}: Omit<PolicyDiff, "verdict" | "hashes">): PolicyDiff["verdict"] {
  const widened =
    changes.some(({ kind }) => widens(kind)) ||
    approvers.some(({ kind, askedByBoth }) => kind === "gained" && askedByBoth) ||
    groupsClaims.some(({ required }) => !required);
  if (widened) return "widened";
  return changes.length + approvers.length + groupsClaims.length > 0 ? "narrowed" : "unchanged";
}

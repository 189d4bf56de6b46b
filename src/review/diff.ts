/** `warden policy diff`: compares access, approvers and token requirements. The algorithm is in access/compare.ts. */

import type { Decision } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import { gateNames } from "../policy/rule.js";
import { type AnalysisOptions, StepBudget, Undecided } from "./access/budget.js";
import { type AccessChange, byKind, widens } from "./access/change.js";
import { compareAccess } from "./access/compare.js";
import { forComparison } from "./access/deny-spellings.js";
import { type ApprovingChange, approvingChanges, newlyShown } from "./approver-access.js";
import { type ApproverChange, approverChanges, withoutQuorum } from "./approvers.js";
import { confirmingChanges } from "./confirmers.js";
import type { LiveWork } from "./live-work.js";
import { decideRequest, type ReviewRequest } from "./request.js";
import { type TrustChange, type TrustSettings, trustChanges } from "./trust.js";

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
  /** How the denies that limit approvers change what they may decide. */
  readonly approving: readonly ApprovingChange[];
  /** How it changes where a requester may confirm, and where an agent may pass on an approval. */
  readonly confirming: readonly ApprovingChange[];
  /** The data that approvers could not read before, and would now see in requests. */
  readonly shown: readonly ApprovingChange[];
  readonly groupsClaims: readonly GroupsClaimChange[];
  /** The changes to the configuration and the registry. It is absent if they were not compared. */
  readonly settings?: readonly TrustChange[];
  readonly liveWork?: LiveWork;
}

export interface DiffOptions extends AnalysisOptions {
  /** The settings that go with the old and the new policy. */
  readonly settings?: readonly [TrustSettings, TrustSettings];
}

export function diffPolicies(before: Policy, after: Policy, options: DiffOptions = {}): PolicyDiff {
  const budget = new StepBudget(options);
  let changes: WitnessedChange[] = [];
  let reason: string | undefined;
  let approving: ApprovingChange[] = [];
  let confirming: ApprovingChange[] = [];
  let shown: ApprovingChange[] = [];
  const pair = forComparison([before, after]);
  try {
    for (const gate of gateNames) {
      const found = compareAccess(pair, gate, budget).map(({ witness, ...change }) => ({
        ...change,
        witness: { ...witness, before: decideRequest(before, witness), after: decideRequest(after, witness) },
      }));
      changes = changes.concat(found);
    }
    approving = approvingChanges(before, after, budget).sort(inReadingOrder);
    confirming = confirmingChanges(before, after, budget).sort(inReadingOrder);
    shown = newlyShown(before, after, changes, budget).sort(inReadingOrder);
  } catch (error) {
    if (!(error instanceof Undecided)) throw error;
    reason = error.message;
  }
  changes.sort(inReadingOrder);

  // An approval that only one policy names matters only if some request needs it.
  const needed = new Set(
    changes.flatMap((change) => [...change.before.needs, ...change.after.needs]).map(withoutQuorum),
  );
  const approvers = approverChanges([before, after]).filter(
    ({ askedByBoth, proof }) => askedByBoth || needed.has(proof),
  );
  const groupsClaims = [...new Set([...before.groupsUnderDeny.keys(), ...after.groupsUnderDeny.keys()])]
    .filter((issuer) => before.deniesByGroupOf(issuer) !== after.deniesByGroupOf(issuer))
    .map((issuer) => ({ issuer, required: after.deniesByGroupOf(issuer) }));

  const settings = options.settings && trustChanges(...options.settings, after.classifications);
  const lists = { changes, approvers, approving, confirming, shown, groupsClaims, settings };
  const hashes = { before: before.hash, after: after.hash };
  return { verdict: reason ? "undecided" : verdictOf(lists), reason, hashes, ...lists };
}

const collator = new Intl.Collator("en", { numeric: true });

/** Sorts by kind and then by name, so that the order of the rows in the files does not show in the result. */
function inReadingOrder(one: ApprovingChange, other: ApprovingChange): number {
  const by = (part: (change: ApprovingChange) => unknown): number =>
    collator.compare(String(part(one)), String(part(other)));
  return (
    byKind(one, other) ||
    one.alsoIn.length - other.alsoIn.length ||
    gateNames.indexOf(one.gate) - gateNames.indexOf(other.gate) ||
    by(({ users }) => users.names) ||
    by(({ tenants }) => tenants.names) ||
    by(({ objects }) => objects.names) ||
    by(({ workloads, actions, when }) => [workloads.names, actions?.names, when])
  );
}

function verdictOf({
  changes,
  approvers,
  approving,
  confirming,
  shown,
  groupsClaims,
  settings = [],
}: Omit<PolicyDiff, "verdict" | "hashes">): PolicyDiff["verdict"] {
  const widened =
    [...changes, ...approving, ...confirming, ...shown].some(({ kind }) => widens(kind)) ||
    settings.some((change) => change.widens) ||
    approvers.some(({ kind, askedByBoth }) => kind === "gained" && askedByBoth) ||
    groupsClaims.some(({ required }) => !required);
  if (widened) return "widened";
  return [changes, approvers, approving, confirming, groupsClaims, settings].some(({ length }) => length > 0)
    ? "narrowed"
    : "unchanged";
}

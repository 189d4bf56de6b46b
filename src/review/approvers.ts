/** Finds who can give each approval that a policy requires, and how that differs between two policies. */
import { approvalOf, approvalPrefix, approvalProof } from "../core/decision.js";
import { groupBy } from "../core/get-or-add.js";
import { allRules, rolePrefix } from "../policy/rule.js";
import type { ChangeScope } from "./access/change.js";
import type { PolicyPair, Side } from "./access/clauses.js";
import { isWorkload } from "./access/membership.js";
import { matchingItems, mergePartitions, partitionByPattern } from "./access/partitions.js";

type Rules = PolicyPair[Side];

export interface Approvers {
  /** For example `approval:counsel`. */
  readonly proof: string;
  readonly tenants: ChangeScope;
  /** Users and groups. */
  readonly names: readonly string[];
}

export interface ApproverChange extends Approvers {
  readonly kind: "gained" | "lost";
  /** False if only one of the two policies requires this approval. */
  readonly askedByBoth: boolean;
}

export function roleOfApproval(proof: string): string {
  return rolePrefix + approvalOf(proof).role;
}

/** Whether the holders of a role give this proof. The requester's own confirmation is not such a proof. */
export function isRoleApproval(proof: string): boolean {
  return proof.startsWith(approvalPrefix);
}

/** Returns a proof without its quorum. */
export function withoutQuorum(proof: string): string {
  return isRoleApproval(proof) ? approvalProof(approvalOf(proof).role) : proof;
}

/** Returns who can give each of these approvals, in the tenants where a deny requires it. */
export function approversOf(policy: Rules, proofs: ReadonlySet<string>): Approvers[] {
  const found = acrossTenants([policy], (proof, [names]) => (names && proofs.has(proof) ? [{ names }] : []));
  return found.map(({ proof, tenants, names }) => ({ proof, tenants, names }));
}

export function approverChanges(pair: PolicyPair): ApproverChange[] {
  return acrossTenants(pair, (_, [before, after]) => {
    const askedByBoth = before !== undefined && after !== undefined;
    const without = (names: string[] = [], others = new Set<string>()): string[] =>
      names.filter((name) => !others.has(name));
    const changes = [
      { kind: "gained", askedByBoth, names: without(after, new Set(before)) },
      { kind: "lost", askedByBoth, names: without(before, new Set(after)) },
    ] as const;
    return changes.filter(({ names }) => names.length > 0);
  });
}

/**
 * Calls `resultsOf` for each approval and each tenant partition, and merges the tenants that have equal results.
 * `resultsOf` receives one list of approvers for each policy, or undefined if that policy does not require the
 * approval.
 */
function acrossTenants<T extends object>(
  policies: readonly Rules[],
  resultsOf: (proof: string, approvers: (string[] | undefined)[]) => readonly T[],
): (T & Pick<Approvers, "proof" | "tenants">)[] {
  const denies = policies.flatMap(({ source }, side) =>
    allRules(source).flatMap(({ tenant, unless }) =>
      isRoleApproval(unless) ? [{ side, tenant, proof: withoutQuorum(unless) }] : [],
    ),
  );
  return [...groupBy(denies, ({ proof }) => proof)].flatMap(([proof, proofDenies]) => {
    const role = roleOfApproval(proof);
    const starts = proofDenies.map(({ tenant }) => ({ name: role, tenant }));
    const linked = policies.flatMap(({ roles }) => [...roles.linksInto(starts)].map(({ tenant }) => tenant));
    const merged = mergePartitions(
      partitionByPattern(proofDenies, ({ tenant }) => tenant, linked),
      (partition) => {
        const tenant = partition.sample();
        const approvers = policies.map(({ roles }, at) =>
          matchingItems(partition).some(({ side }) => side === at)
            ? roles
                .members(tenant, role)
                .filter((name) => !isWorkload(name))
                .sort()
            : undefined,
        );
        return resultsOf(proof, approvers).map((value) => ({ key: JSON.stringify(value), value }));
      },
    );
    return merged.flatMap(({ scope, facts }) => facts.map(({ value }) => ({ proof, tenants: scope, ...value })));
  });
}

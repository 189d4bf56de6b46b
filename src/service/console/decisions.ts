import { isTokenProof } from "../../core/decision.js";
import { permissionDenied } from "../../core/errors.js";
import { auditRecord } from "../../gates/audit.js";
import { checkAuditReader } from "../../gates/audit-readers.js";
import type { AuditPage, AuditQuery } from "../../store/audit/search.js";
import { traced } from "../../telemetry/gate-span.js";
import type { Call } from "../call.js";
import type { AccessHost } from "../task-access.js";

/**
 * Searches the audit records of the caller's tenant. The search is itself a decision in the log. If a better token would
 * be allowed, it returns the proofs that the token needs.
 */
export async function searchDecisions(
  host: AccessHost,
  { caller, context }: Call,
  query: Omit<AuditQuery, "tenant">,
  size: number,
): Promise<AuditPage | { readonly needs: readonly string[] }> {
  const policy = host.policies.current;
  const check = checkAuditReader(policy, caller);
  const record = auditRecord("read", check.outcome, caller, context, { checks: [check], policyHash: policy.hash });
  const found =
    check.outcome === "allow" && (await host.store.auditSearch.page({ ...query, tenant: caller.tenant }, size));
  await host.store.commit({ audit: [traced(host, "data", context, record)] });
  if (found) return found;
  if (check.outcome === "needs" && check.needs.every(isTokenProof)) return { needs: check.needs };
  throw permissionDenied(record.id);
}

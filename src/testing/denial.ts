import type { AuditRecord } from "../core/audit-record.js";
import type { Policy } from "../policy/policy.js";
import { explain } from "../review/explain.js";
import { requestsOfRecord } from "../review/recorded.js";
import { gateAsText, recordAsText } from "../review/words/decision-words.js";

/** Explains a denial as `warden policy explain` would. A real caller gets only the decision id. */
export function whyDenied(policy: Policy, record: AuditRecord): Error {
  const denied = requestsOfRecord(record).filter(({ recorded }) => recorded.outcome === "deny");
  const gates = denied.map(({ request }) => gateAsText(explain(policy, request)));
  return new Error([recordAsText(record, policy.hash), ...gates].join("\n"));
}

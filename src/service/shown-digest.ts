import canonicalize from "canonicalize";
import type { Approval } from "../gen/warden/v1/approvals.js";
import { jsonCodec } from "../protocol/proto-json.js";
import { sha256 } from "../task/fingerprint.js";

const approvalCodec = jsonCodec<Approval>("warden.v1.Approval");

/** Returns the SHA-256 of what an approver is shown, in its RFC 8785 form. */
export function shownDigestOf(approval: Approval): string {
  return sha256(Buffer.from(canonicalize(approvalCodec.toJson(approval)) ?? ""));
}

/** Whether `digest` is of this request. Other people may have approved it since it was shown. */
export function wasShownAs(approval: Approval, digest: string): boolean {
  const { approvedBy } = approval;
  for (let count = approvedBy.length; count >= 0; count--)
    if (shownDigestOf({ ...approval, approvedBy: approvedBy.slice(0, count) }) === digest) return true;
  return false;
}

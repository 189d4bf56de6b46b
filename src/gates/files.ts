/** Decides who may upload a file, and who may download one of a task's. */
import type { Caller } from "../core/caller.js";
import type { Check } from "../core/decision.js";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import type { Policy } from "../policy/policy.js";
import { urlOf } from "../protocol/files.js";
import type { Agent } from "../skill/agent.js";
import type { ApprovalRequest } from "../task/entries.js";
import type { TaskRecord } from "../task/record.js";
import { accessTo } from "./access.js";
import { judgeApprover } from "./approvers.js";
import { mayUseSkill } from "./callers.js";

export function mayUpload(policy: Policy, caller: Caller, { skills }: Agent): boolean {
  return skills.some(({ id }) => mayUseSkill(policy, caller, id));
}

export interface DownloadVerdict {
  readonly allowed: boolean;
  /** Whether the caller may know that the file exists. */
  readonly knows: boolean;
  readonly owns: boolean;
  readonly checks: readonly Check[];
  /** The proofs that would be enough, if the caller lacks only such. */
  readonly needs?: readonly string[];
  /** The request that shows the file to this caller, if the caller reads it as an approver. */
  readonly request?: ApprovalRequest;
}

/** A request shows the files of the first message, and those whose URL is in its details. */
function shows(record: TaskRecord, request: ApprovalRequest, part: Part): boolean {
  if (record.firstMessage.parts.includes(part)) return true;
  const details = record.pendingOf(request)?.shown.details;
  return details !== undefined && JSON.stringify(details).includes(JSON.stringify(urlOf(part)));
}

/**
 * A download is a read of the task, or of an open request that the caller may decide. `isContent` is false for a file
 * that the task holds but does not show to its readers.
 */
export function judgeDownload(
  policy: Policy,
  caller: Caller,
  record: TaskRecord,
  { part, isContent }: { readonly part: Part; readonly isContent: boolean },
): DownloadVerdict {
  const { sees, owns, checks, needs } = accessTo(policy, caller, record);
  if (isContent && sees === "all") return { allowed: true, knows: true, owns, checks };
  let verdict: DownloadVerdict = { allowed: false, knows: isContent && sees === "state", owns, checks, needs };
  for (const request of record.wait?.requests ?? []) {
    if (!shows(record, request, part)) continue;
    const judged = judgeApprover(policy, caller, record, request);
    if (judged.outcome === "allow") return { allowed: true, knows: true, owns, checks: judged.checks, request };
    if (judged.outcome === "needs")
      verdict = { allowed: false, knows: true, owns, checks: judged.checks, needs: judged.needs, request };
  }
  return verdict;
}

/** The inbox, and the list of what a person has decided. */

import type { AuditRecord } from "../../core/audit-record.js";
import { confirmation } from "../../core/decision.js";
import type { Approval } from "../../gen/warden/v1/approvals.js";
import { inbox, ownVerdicts } from "../../service/console/requests.js";
import { href, html, visible } from "../html/html.js";
import { emptyState, heading, nextPage, type Row, rows, tabs } from "../html/layout.js";
import { badge, proofs, relativeTime, skillName, someTargets, who } from "../html/words.js";
import type { Section, Site, Visit } from "../site.js";
import { addRequestPages, requestTitle, verdictBadge } from "./request.js";

const pageSize = 25;

function top({ context }: Visit): ReturnType<typeof html> {
  const links = [
    { label: "Waiting for you", path: "/approvals" },
    { label: "Decided by you", path: "/approvals/decided" },
  ].map((link) => ({ ...link, isCurrent: link.path === context.req.path }));
  return html`${heading("Inbox")}${tabs("Requests", links)}`;
}

function requestRow(site: Site, approval: Approval): Row {
  const { id, role, needs, targets, quorum, approvedBy } = approval;
  const path = `/approvals/${id}`;
  const time = html`Asked ${relativeTime(approval.requestedAt)}`;
  if (needs.length > 0) {
    const detail = html`To open it, you need ${proofs(needs)}.`;
    return { path, time, title: "A protected request", detail, status: badge("Sign in again", "waiting") };
  }
  const progress = quorum > 1 && ` · ${approvedBy.length} of ${quorum}`;
  return {
    path,
    time,
    title: requestTitle(site, approval),
    detail: targets.length > 0 ? someTargets(targets) : "Use of this skill needs a decision.",
    status: role === confirmation ? badge("Confirm", "active") : badge(["As ", visible(role), progress], "waiting"),
  };
}

async function inboxPage(site: Site, visit: Visit): Promise<Response> {
  const { approvals, next } = await inbox(site.host, visit.call, visit.parameter("after"), pageSize);
  const nothing = next
    ? emptyState("None of these are for you", "There are later requests that you may be able to decide.")
    : emptyState("Nothing is waiting for you", "When a task needs your approval or confirmation, it appears here.");
  return visit.show("Inbox", [
    top(visit),
    approvals.length > 0 ? rows(approvals.map((approval) => requestRow(site, approval))) : nothing,
    nextPage("Later requests", next && href("/approvals", { after: next })),
  ]);
}

function verdictRow({ host }: Site, record: AuditRecord): Row {
  return {
    path: `/approvals/${record.approvalId}`,
    title: html`${who(record.requester)} asked: ${visible(skillName(host.agent, record.skill ?? ""))}`,
    detail: someTargets(record.targets ?? []),
    status: verdictBadge(record),
    time: relativeTime(record.time),
  };
}

async function decidedPage(site: Site, visit: Visit): Promise<Response> {
  const before = visit.parameter("before") || undefined;
  const found = await ownVerdicts(site.host, visit.call, { before }, pageSize + 1);
  const shown = found.slice(0, pageSize);
  return visit.show("Decided by you", [
    top(visit),
    shown.length > 0
      ? rows(shown.map((record) => verdictRow(site, record)))
      : emptyState("You have not decided anything yet", "What you approve, confirm or reject is listed here."),
    nextPage("Earlier decisions", found.length > pageSize && href("/approvals/decided", { before: shown.at(-1)?.id })),
  ]);
}

export const approvalsSection: Section = {
  label: "Inbox",
  path: "/approvals",
  addPages(site: Site): void {
    site.get("/approvals", (visit) => inboxPage(site, visit));
    site.get("/approvals/decided", (visit) => decidedPage(site, visit));
    addRequestPages(site);
  },
};

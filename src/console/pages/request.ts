/** The page of one request, and its form. */

import type { AuditRecord } from "../../core/audit-record.js";
import { confirmation } from "../../core/decision.js";
import { errorKinds, invalidField, WardenError } from "../../core/errors.js";
import { isId } from "../../core/id.js";
import type { Approval } from "../../gen/warden/v1/approvals.js";
import { findSkill } from "../../runtime/host.js";
import { decideApproval, maxReasonLength } from "../../service/approvals.js";
import { isDecided, type OpenRequest, openRequest, ownVerdicts } from "../../service/console/requests.js";
import { shownDigestOf } from "../../service/shown-digest.js";
import { facts, fields } from "../html/fields.js";
import { becauseOf } from "../html/grounds.js";
import { type Content, type Html, html, joined, visible } from "../html/html.js";
import { card, columns, field, heading, message, note } from "../html/layout.js";
import { application, badge, exactTime, fullName, relativeTime, skillName, targetList, who } from "../html/words.js";
import { stepUp } from "../sign-in/step-up.js";
import type { Site, Visit } from "../site.js";
import { closedRequestPage } from "./errors.js";
import { requestContent } from "./request-content.js";

const back = { label: "Inbox", path: "/approvals" };

export function requestTitle({ host }: Site, { requester, skill, role }: Approval): Html {
  const name = visible(skillName(host.agent, skill));
  return role === confirmation ? html`Asked in your name: ${name}` : html`${who(requester)} asks: ${name}`;
}

export function verdictBadge({ verdict, role }: AuditRecord): Html {
  if (verdict !== "approved") return badge("Rejected", "bad");
  return badge(role === confirmation ? "Confirmed" : "Approved", "good");
}

function whyYou({ role, quorum }: Approval): Html {
  if (role === confirmation)
    return html`An application asked for this in your name. It goes ahead only if you confirm that you want it.`;
  const people = quorum > 1 ? `${quorum} different people` : "someone";
  return html`This goes ahead only if ${people} in the role <strong>${visible(role)}</strong> ${quorum > 1 ? "approve" : "approves"}. You hold that role.`;
}

function approvers({ approval: { role, quorum, approvedBy }, given, awaited }: OpenRequest): Content {
  const all = [...approvedBy.map((user) => ({ role, user })), ...given];
  const capacity = (name: string): Content => (name === confirmation ? "the requester" : visible(name));
  if (role === confirmation && all.length + awaited.length === 0) return undefined;
  return card("Who else has approved", [
    all.length > 0
      ? html`<ul class="approvers">${all.map((each) => html`<li><strong>${who(each)}</strong>, as ${capacity(each.role)}</li>`)}</ul>`
      : html`<p>Nobody yet.</p>`,
    quorum > 1 &&
      html`<p>It has ${approvedBy.length} of the ${quorum} approvals that it needs from ${visible(role)}.</p>`,
    awaited.length > 0 && html`<p>It also waits for ${joined(awaited.map(capacity), " and ")}.</p>`,
  ]);
}

function decisionForm({ form, formToken }: Visit, approval: Approval): Html {
  const isOwn = approval.role === confirmation;
  const reason = html`<textarea id="reason" name="reason" rows="3" maxlength="${maxReasonLength}">${form.get("reason") ?? ""}</textarea>`;
  const hint = `It is kept in the audit log.${isOwn ? "" : " If you reject, the requester sees it too."}`;
  return html`<form method="post" action="/approvals/${approval.id}">
    ${formToken}<input type="hidden" name="digest" value="${shownDigestOf(approval)}">
    ${field("reason", "Reason (optional)", reason, hint)}
    <div class="actions">
      <button class="primary" name="verdict" value="approve">${isOwn ? "Confirm" : "Approve"}</button>
      <button class="danger" name="verdict" value="reject">Reject</button>
    </div>
    <p><small>Rejecting ends the task. If nobody decides, the request expires ${relativeTime(approval.expiresAt)}.</small></p>
  </form>`;
}

function openPage(site: Site, visit: Visit, open: OpenRequest, problem?: { text: string; status: number }): Response {
  const { approval } = open;
  const { agent } = site.host;
  if (approval.needs.length > 0) {
    const id = html`<p><small>Request <code>${approval.id}</code></small></p>`;
    const advice = stepUp(visit, "see and decide this request", approval.needs);
    return visit.show("A protected request", message("Confirm who you are", [advice, id]), problem?.status);
  }
  const { requester, skill, targets } = approval;
  const actors = requester?.actors ?? [];
  const description = findSkill(site.host, skill)?.description;
  const origin = facts([
    ["Person", fullName(requester?.user)],
    ["Application", fullName(requester?.workload)],
    ["Passed on by", actors.length > 0 && joined(actors.map(fullName), ", ")],
    ["Asked on", exactTime(approval.requestedAt)],
    ["Task", html`<code>${approval.taskId}</code>`],
  ]);
  const body = [
    heading(
      requestTitle(site, approval),
      html`Asked of the agent <strong>${visible(agent.name)}</strong> ${relativeTime(approval.requestedAt)}${requester?.workload && html`, through the application <strong>${application(requester.workload)}</strong>`}.`,
      back,
    ),
    note("active", [html`<p>${whyYou(approval)}</p>`, becauseOf(open.grounds)]),
    problem && note("bad", problem.text),
    columns(
      [
        card("What it would do", [
          description && html`<p>${visible(description)}</p>`,
          targets.length > 0 && html`<h3>For that, it needs permission to</h3>`,
          targetList(targets),
        ]),
        requestContent(open),
        card("Who asks", origin),
      ],
      [approvers(open), card("Your decision", decisionForm(visit, approval))],
    ),
  ];
  return visit.show(`Request: ${skillName(agent, skill)}`, body, problem?.status);
}

function decidedPage({ host }: Site, visit: Visit, record: AuditRecord): Response {
  const { requester, skill = "", targets = [], reason, verdict, role = "" } = record;
  const effect =
    verdict === "approved"
      ? `You ${role === confirmation ? "confirmed" : "approved"} this. The task goes on by itself once it has all that it needs.`
      : "You rejected this, which ended the task.";
  const decision = facts([
    ["Decision", verdictBadge(record)],
    ["Your reason", reason !== verdict && reason !== undefined && fields(reason)],
    ["In the role", role !== confirmation && visible(role)],
    ["Decided on", exactTime(record.time)],
    ["Asked by", fullName(requester?.user)],
    ["Application", fullName(requester?.workload)],
    ["Reference", html`<code>${record.id}</code>`],
  ]);
  return visit.show("Your decision", [
    heading(html`${who(requester)} asked: ${visible(skillName(host.agent, skill))}`, undefined, back),
    note(verdict === "approved" ? "good" : "plain", effect),
    targets.length > 0 && card("What was asked", targetList(targets)),
    card("Your decision", decision),
    role === confirmation && html`<p><a class="button" href="/tasks/${record.taskId}">Follow the task</a></p>`,
  ]);
}

async function requestPage(site: Site, visit: Visit): Promise<Response> {
  const approvalId = visit.parameter("id");
  const open = await openRequest(site.host, visit.call, approvalId);
  if (open) return openPage(site, visit, open);
  const [own] = isId(approvalId) ? await ownVerdicts(site.host, visit.call, { approvalId }, 1) : [];
  if (own) return decidedPage(site, visit, own);
  const { title, body, status } = closedRequestPage;
  if (await isDecided(site.host, visit.call, approvalId)) return visit.show(title, body, status);
  throw new WardenError("NOT_FOUND", "There is no such request");
}

async function decide(site: Site, visit: Visit): Promise<Response> {
  const { form, call, context } = visit;
  const [id, verdict] = [visit.parameter("id"), form.get("verdict")];
  // A browser counts a line break as one character, and sends it as two.
  const reason = (form.get("reason") ?? "").replaceAll("\r\n", "\n").trim();
  if (verdict !== "approve" && verdict !== "reject") throw invalidField("verdict", "must be approve or reject");
  try {
    const outcome = verdict === "approve" ? "allow" : "deny";
    await decideApproval(site.parts.runtime, call, { id, reason }, outcome, form.get("digest") ?? "");
  } catch (error) {
    if (!(error instanceof WardenError)) throw error;
    const open = await openRequest(site.host, call, id);
    if (open) {
      const text = `Your decision was not taken. ${error.message}.`;
      return openPage(site, visit, open, { text, status: errorKinds[error.reason].http });
    }
    // A second click on the button finds the request closed by the first, and ends on the same page.
    const [own] = isId(id) ? await ownVerdicts(site.host, call, { approvalId: id }, 1) : [];
    if (!own && !(await isDecided(site.host, call, id))) throw error;
  }
  return context.redirect(`/approvals/${id}`, 303);
}

export function addRequestPages(site: Site): void {
  site.get("/approvals/:id", (visit) => requestPage(site, visit));
  site.post("/approvals/:id", "approval", (visit) => decide(site, visit));
}

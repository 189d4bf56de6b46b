/** One audit record, explained. */

import type { AuditKind, AuditRecord } from "../../core/audit-record.js";
import type { Check, Target } from "../../core/decision.js";
import { WardenError } from "../../core/errors.js";
import { isId } from "../../core/id.js";
import type { Json } from "../../core/json.js";
import type { Policy } from "../../policy/policy.js";
import { explain, type GateExplanation, isForAnotherTenant } from "../../review/explain.js";
import { requestsOfRecord } from "../../review/recorded.js";
import { searchDecisions } from "../../service/console/decisions.js";
import { facts, fields, labelOf } from "../html/fields.js";
import { type Content, type Html, href, html, joined, visible } from "../html/html.js";
import { card, columns, heading, message, note } from "../html/layout.js";
import { badge, exactTime, fullName, outcomeWords, proofs, skillName, target, targetList, who } from "../html/words.js";
import { stepUp } from "../sign-in/step-up.js";
import type { Site, Visit } from "../site.js";

const kindWords: Partial<Record<AuditKind, string>> = {
  identity: "tried to call",
  invoke: "asked to start",
  resume: "asked to continue",
  authorize: "asked for data",
  read: "asked to read",
  upload: "sent a file",
  cancel: "asked to cancel",
  approval: "tried to decide a request",
  call: "called another agent",
  limit: "went past a limit",
  webhook: "lost a webhook",
};

const ruleWords = {
  allows: "Allows it",
  denies: "Stops it",
  lifted: "Is lifted by a proof or a role",
  unmet: "Does not apply, as its condition is not met",
};
/** A record of a search over many resources can hold thousands of checks, and explaining one reads the whole policy. */
const checksExplained = 20;

export function summaryOf({ host }: Site, record: AuditRecord): Html {
  const { kind, skill, verdict, connection = "" } = record;
  const deed = verdict === "expired" ? "had a request expire" : verdict ? `${verdict} a request` : kindWords[kind];
  const subject =
    kind === "connection"
      ? html`${who(record)}’s account for ${visible(connection)}`
      : html`${who(record)} ${deed ?? `(${kind})`}`;
  return html`${subject}${skill && html`: ${visible(skillName(host.agent, skill))}`}`;
}

export function targetsOf({ targets, checks = [] }: AuditRecord): readonly Target[] {
  return targets ?? checks.flatMap((check) => check.target ?? []);
}

export function decisionBadge({ outcome, verdict }: AuditRecord): Html {
  const [words, tone] = outcomeWords[outcome];
  return badge(verdict ? labelOf(verdict) : words, tone);
}

export function askForStepUp(visit: Visit, needs: readonly string[]): Response {
  return visit.show("Decisions", message("Confirm who you are", stepUp(visit, "read the audit log", needs)), 403);
}

function groundsOf({ outcome, needs, rules, cause, deniesOnly }: Check): Content {
  const places = joined(
    rules.map((place) => html`<code>${visible(place)}</code>`),
    ", ",
  );
  if (cause) return visible(`The reason: ${cause}.`);
  if (outcome === "needs") return html`It needed ${proofs(needs)}, because of ${places}.`;
  if (rules.length > 0) return html`${outcome === "allow" ? "Allowed" : "Denied"} by ${places}.`;
  return outcome === "allow" && deniesOnly ? "No rule denies it." : "No rule allows it.";
}

function rulesOf({ rules, nearestMisses }: GateExplanation): Content {
  const rule = (words: Content, place: string, text: string, more: Content): Html =>
    html`<li><small>${words} · ${visible(place)}</small><code>${visible(text)}</code>${more}</li>`;
  const items = [
    ...rules.map(({ part, place, text, rolePaths }) =>
      rule(ruleWords[part], place, text, [
        rolePaths.map(({ names }) => html`<small>${visible(names.join(" → "))}</small>`),
      ]),
    ),
    // Another tenant's rules are not this reader's to see.
    ...nearestMisses
      .filter((miss) => !isForAnotherTenant(miss))
      .map(({ place, text, misses }) =>
        rule("Comes close", place, text, html`<small>But ${visible(misses.join(", and "))}.</small>`),
      ),
  ];
  return items.length > 0 && html`<ul class="rules">${items}</ul>`;
}

/** Shows what the rules' conditions were judged on. */
function circumstancesOf({ target, holds, holdsMore }: Check): Content {
  const held = typeof holds === "object" ? holds : [];
  const items = held.map(
    ({ resource, classification }) =>
      html`<div><code>${visible(resource)}</code> ${badge(visible(classification))}</div>`,
  );
  return [
    target?.attributes && fields(target.attributes as Json),
    items.length > 0 && facts([["The task held", [items, holdsMore && "and more"]]]),
  ];
}

function checksOf(policy: Policy, record: AuditRecord): Html {
  const requests = new Map(requestsOfRecord(record).map(({ request, recorded }) => [recorded, request]));
  const item = (check: Check, index: number): Html => {
    const request = index < checksExplained ? requests.get(check) : undefined;
    const today = request && explain(policy, request);
    const skill = check.skill ?? record.skill ?? "";
    const asked = check.gate === "skill" ? html`Use the skill <code>${visible(skill)}</code>` : "Read the content";
    const differs = today && today.decision.outcome !== check.outcome;
    return html`<li>
      <div class="split"><h3>${check.target ? target(check.target) : asked}</h3>${badge(...outcomeWords[check.outcome])}</div>
      ${circumstancesOf(check)}
      <p>${groundsOf(check)} ${differs && html`Today the answer would be: ${badge(...outcomeWords[today.decision.outcome])}`}</p>
      ${today && rulesOf(today)}
    </li>`;
  };
  return html`<ul class="checks">${record.checks?.map(item)}</ul>`;
}

export async function decisionPage(site: Site, visit: Visit): Promise<Response> {
  const id = visit.parameter("id").toLowerCase();
  const found = await searchDecisions(site.host, visit.call, { id: isId(id) ? id : "" }, 1);
  if ("needs" in found) return askForStepUp(visit, found.needs);
  const record = found.records.find((each) => each.id === id);
  if (!record) throw new WardenError("NOT_FOUND", "There is no such decision");

  const policy = site.host.policies.current;
  const { checks = [], targets = [], taskId, requester, reason } = record;
  const names = (all: readonly string[] = []): Content => all.length > 0 && joined(all.map(fullName), ", ");
  const code = (text: string | undefined): Content => text && html`<code>${visible(text)}</code>`;
  const isOld = record.policyHash !== undefined && record.policyHash !== policy.hash && checks.length > 0;
  const what = facts([
    ["Outcome", decisionBadge(record)],
    ["Reason", reason && fields(reason)],
    ["Requested by", names([requester?.user ?? [], requester?.workload ?? []].flat())],
    ["Decided as", record.role && visible(record.role)],
    ["About", targetList(targets)],
    ["Connection", record.connection && visible(record.connection)],
    ["Times it happened", record.count],
  ]);
  const caller = facts([
    ["User", fullName(record.user)],
    ["Application", fullName(record.workload)],
    ["Groups", names(record.groups)],
    ["Proofs", names(record.proofs)],
    ["Acting for them", names(record.actors)],
  ]);
  const references = facts([
    ["Decision", code(record.id)],
    ["Task", taskId && html`<a href="${href("/decisions", { q: taskId })}">${code(taskId)}</a>`],
    ["Digest of what was shown", code(record.shownDigest)],
    ["Policy", code(record.policyHash)],
    ["Trace", code(record.traceId)],
  ]);
  return visit.show("Decision", [
    heading(summaryOf(site, record), exactTime(record.time), {
      label: "Decisions",
      path: "/decisions",
    }),
    isOld &&
      note("waiting", "The policy has changed since. The outcomes are from then, and the quoted rules are today's."),
    columns(
      [card("What was decided", what), checks.length > 0 && card("Why", checksOf(policy, record))],
      [card("Who asked", caller), card("References", references)],
    ),
  ]);
}

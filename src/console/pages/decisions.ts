/** The search of the audit log. */

import type { AuditRecord } from "../../core/audit-record.js";
import type { Outcome } from "../../core/decision.js";
import { invalidField } from "../../core/errors.js";
import { firstIdAt, isId, timeOfId } from "../../core/id.js";
import { checkAuditReader } from "../../gates/audit-readers.js";
import { searchDecisions } from "../../service/console/decisions.js";
import { checkId } from "../../service/requests.js";
import type { AuditQuery } from "../../store/audit/search.js";
import { href, html, visible } from "../html/html.js";
import { emptyState, field, heading, nextPage, type Row, rows, select } from "../html/layout.js";
import { exactTime, outcomeWords, someTargets } from "../html/words.js";
import type { Section, Site, Visit } from "../site.js";
import { askForStepUp, decisionBadge, decisionPage, summaryOf, targetsOf } from "./decision.js";

const pageSize = 25;
const maxWords = 12;
const dayMs = 86_400_000;

function dayIn(visit: Visit, name: string): number | undefined {
  const text = visit.parameter(name);
  if (text === "") return undefined;
  // `Date` takes 30 February as a day in March.
  if (new Date(text).toJSON()?.slice(0, 10) !== text) throw invalidField(name, "must be a date, as in 2027-03-01");
  return Date.parse(text);
}

/** Splits a search into words. People type a skill's name as the pages show it, but the records have its id. */
function wordsOf({ host }: Site, text: string): string[] {
  const spaced = (words: string): string => ` ${words.trim().split(/\s+/).join(" ")} `;
  const named = host.agent.skills.find(
    ({ name }) => name && spaced(text).toLowerCase().includes(spaced(name).toLowerCase()),
  );
  const ofName = spaced(named?.name ?? "").toLowerCase();
  const rest = text.split(/\s+/).filter((word) => word !== "" && !ofName.includes(spaced(word).toLowerCase()));
  const words = [...new Set([...rest, ...(named ? [named.id] : [])])];
  if (words.length > maxWords) throw invalidField("Search", `may have up to ${maxWords} words`);
  return words;
}

function queryOf(site: Site, visit: Visit): Omit<AuditQuery, "tenant"> {
  const [text, outcome, before] = [visit.parameter("q"), visit.parameter("outcome"), visit.parameter("before")];
  const [from, to] = [dayIn(visit, "from"), dayIn(visit, "to")];
  checkId("Search", text);
  if (outcome !== "" && !Object.hasOwn(outcomeWords, outcome)) throw invalidField("outcome", "is not an outcome");
  if (before !== "" && !isId(before)) throw invalidField("before", "is not a decision id");
  return {
    ...(isId(text) ? { id: text.toLowerCase() } : { words: wordsOf(site, text) }),
    outcome: (outcome as Outcome) || undefined,
    since: from === undefined ? undefined : new Date(from),
    before: before || (to === undefined ? undefined : firstIdAt(new Date(to + dayMs))),
  };
}

function rowOf(site: Site, record: AuditRecord): Row {
  const targets = targetsOf(record);
  return {
    path: `/decisions/${record.id}`,
    title: summaryOf(site, record),
    detail: targets.length > 0 ? someTargets(targets) : visible(record.reason ?? ""),
    status: decisionBadge(record),
    time: exactTime(record.time),
  };
}

async function searchPage(site: Site, visit: Visit): Promise<Response> {
  const found = await searchDecisions(site.host, visit.call, queryOf(site, visit), pageSize);
  if ("needs" in found) return askForStepUp(visit, found.needs);
  const { records, next } = found;
  const asked = Object.fromEntries(["q", "outcome", "from", "to"].map((name) => [name, visit.parameter(name)]));
  const outcomes = Object.entries(outcomeWords).map(([value, [words]]) => [value, words] as const);
  const date = (name: string, label: string): ReturnType<typeof field> =>
    field(name, label, html`<input id="${name}" name="${name}" type="date" value="${asked[name]}">`);
  const nothing = next
    ? emptyState(
        "No match yet",
        html`The search has gone back to ${exactTime(timeOfId(next))}. Search on, or give dates.`,
      )
    : emptyState("No decisions match", "Try a shorter name, another outcome or other dates.");
  return visit.show("Decisions", [
    heading("Decisions", "What was allowed and refused in your organization, newest first."),
    html`<form class="filters" role="search" action="/decisions">
      ${field("q", "Search", html`<input id="q" name="q" type="search" maxlength="200" placeholder="Person, skill, resource or id" value="${asked.q}">`)}
      ${field("outcome", "Outcome", select("outcome", [["", "Any"], ...outcomes], asked.outcome))}
      ${date("from", "From (UTC)")}${date("to", "To (UTC)")}
      <button>Search</button>
    </form>`,
    records.length > 0 ? rows(records.map((record) => rowOf(site, record))) : nothing,
    nextPage("Search older decisions", next && href("/decisions", { ...asked, before: next })),
  ]);
}

export const decisionsSection: Section = {
  label: "Decisions",
  path: "/decisions",
  isFor: ({ policies }, caller) => checkAuditReader(policies.current, caller).outcome !== "deny",
  addPages(site: Site): void {
    site.get("/decisions", (visit) => searchPage(site, visit));
    site.get("/decisions/:id", (visit) => decisionPage(site, visit));
  },
};

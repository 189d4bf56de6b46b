/** The HTML tables of who may invoke each skill and who may access which data. */
import { groupBy } from "../../core/get-or-add.js";
import { covers } from "../../policy/rule.js";
import type { ChangeScope } from "../access/change.js";
import type { AccessGrant, AccessListing } from "../who-can.js";
import { Phrases } from "../words/phrases.js";
import { bulletList, cell, code, table } from "./elements.js";

const callerHeadings = ["Tenants", "Users", "Workloads"];

function callerCells(grant: AccessGrant, say: Phrases): string[] {
  return [say.scope(grant.tenants, "every tenant"), say.users(grant), say.workloads(grant)].map((html) => cell(html));
}

/** Set `withSkills` if the grants cover several skills. The table then gets a column for the skill. */
export function skillAccess(reach: AccessListing, withSkills: boolean): string {
  if (reach.grants.length === 0) return "<p>Nobody may.</p>";
  const say = new Phrases(code);
  const rows = reach.grants.map((grant) => [
    ...(withSkills ? [cell(say.scope(grant.objects, "any skill"))] : []),
    ...callerCells(grant, say),
    cell(say.access(grant) + (grant.when ? `, when ${say.when(grant)}` : ""), grant.outcome),
  ]);
  return table([...(withSkills ? ["Skills"] : []), ...callerHeadings, "Answer"], rows) + conditions(reach, say);
}

/** Renders a table with a row for each set of callers, resources and actions, and a column for each classification. */
export function dataMatrix(reach: AccessListing, classifications: readonly string[]): string {
  if (reach.grants.length === 0) return "<p>Nobody may touch any data.</p>";
  const say = new Phrases(code);
  const startOf = (grant: AccessGrant): string =>
    [
      cell(say.scope(grant.objects, "any resource") + (grant.when ? `<br>when ${say.when(grant)}` : "")),
      cell(grant.actions ? say.scope(grant.actions, "any action") : ""),
      ...callerCells(grant, say),
    ].join("");
  const answer = (grants: readonly AccessGrant[], classification: string): string => {
    const grant = grants.find((each) => each.classifications?.includes(classification));
    // Another row may give these callers more, so an empty cell does not say "denied".
    return grant ? cell(say.access(grant), grant.outcome) : cell("–", "deny");
  };
  const rows = [...groupBy(reach.grants.flatMap(singleGrants), startOf)]
    .sort(([one], [other]) => (one < other ? -1 : 1))
    .map(([start, grants]) => [start, ...classifications.map((name) => answer(grants, name))]);
  return (
    table(["Resources", "Actions", ...callerHeadings, ...classifications.map(code)], rows) + conditions(reach, say)
  );
}

/** Splits a grant into one for each resource, user and workload, so that all their classifications share one row. */
function singleGrants(grant: AccessGrant): AccessGrant[] {
  const each = ({ names, except }: ChangeScope): ChangeScope[] =>
    names.map((name) => ({ names: [name], except: except.filter((narrower) => covers(name, narrower)) }));
  return each(grant.objects).flatMap((objects) =>
    each(grant.users).flatMap((users) =>
      each(grant.workloads).map((workloads) => ({ ...grant, objects, users, workloads })),
    ),
  );
}

function conditions({ limits, approvers }: AccessListing, say: Phrases): string {
  const section = (heading: string, items: string[]): string =>
    items.length > 0 ? `<h4>${heading}</h4>${bulletList(items)}` : "";
  return (
    section(
      "Denies that also hold for whoever has a name in them",
      limits.map(({ place, text }) => `${code(place)}: ${code(text)}`),
    ) +
    section(
      "Approvers, who see the input of the requests that they decide",
      approvers.map((each) => say.approvers(each)),
    )
  );
}

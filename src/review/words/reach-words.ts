import { groupBy } from "../../core/get-or-add.js";
import type { AccessGrant, AccessListing } from "../who-can.js";
import { Phrases } from "./phrases.js";

export function accessAsText({ grants, limits, approvers, approves }: AccessListing): string {
  if (grants.length + approves.length === 0) return "No rule gives any such access.";
  const say = new Phrases();
  const line = (grant: AccessGrant): string => `${say.what(grant)}: ${say.access(grant)}`;
  const byCaller = groupBy(grants, (grant) => `${say.users(grant)}, ${say.where(grant)}`);
  const section = (heading: string, lines: string[]): string[] =>
    lines.length > 0 ? [[heading, ...lines.map((text) => `  ${text}`)].join("\n")] : [];
  return [
    ...[...byCaller].flatMap(([who, theirs]) => section(who, theirs.map(line))),
    ...section(
      "May approve, and so see, other people's requests:",
      approves.map((each) => `${say.users(each)}, ${say.where(each)}: ${say.subject(each)}: ${say.access(each)}`),
    ),
    ...section(
      "Whoever also has a name in one of these denies is held to it:",
      limits.map(({ place, text }) => `${place}  ${text}`),
    ),
    ...section(
      "Approvers, who see the input of the requests that they decide:",
      approvers.map((each) => say.approvers(each)),
    ),
  ].join("\n\n");
}

/** Formats the result of `warden policy diff` as text or Markdown. */
import { groupBy } from "../../core/get-or-add.js";
import type { ChangeKind } from "../access/change.js";
import type { PolicyDiff, WitnessedChange } from "../diff.js";
import { codeSpan } from "./markup.js";
import { Phrases } from "./phrases.js";

/** A line, and how deep it is nested. Headings are at 0. */
type Line = readonly [depth: number, text: string];

const headings: Readonly<Record<ChangeKind, string>> = {
  gained: "Who gains access",
  eased: "Who needs fewer proofs",
  swapped: "Who needs other proofs",
  tightened: "Who needs more proofs",
  lost: "Who loses access",
};

function verdictOf({ verdict, reason }: PolicyDiff): string {
  if (verdict === "undecided") return `Access may have changed: ${reason}.`;
  if (verdict === "unchanged") return "No change in access.";
  return verdict === "widened" ? "This change widens access." : "This change only narrows access.";
}

function changeLines({ witness, ...change }: WitnessedChange, say: Phrases): Line[] {
  return [
    [2, `${say.what(change)}: ${say.access(change.before)} → ${say.access(change.after)}`],
    [3, `for example ${say.caller(witness.caller)}: ${say.asked(witness)}`],
    [3, `before: ${say.grounds(witness.before)}; after: ${say.grounds(witness.after)}`],
  ];
}

function linesOf({ changes, approvers, groupsClaims }: PolicyDiff, say: Phrases): Line[] {
  const section = (heading: string, lines: Line[]): Line[] => (lines.length > 0 ? [[0, heading], ...lines] : []);
  const access = [...groupBy(changes, ({ kind }) => kind)].flatMap(([kind, ofKind]) => {
    const byCaller = groupBy(ofKind, (change) => `${say.users(change)}, ${say.where(change)}`);
    const lines = [...byCaller].flatMap(([who, theirs]): Line[] => [
      [1, who],
      ...theirs.flatMap((one) => changeLines(one, say)),
    ]);
    return section(headings[kind], lines);
  });
  const approving = (kind: string): Line[] =>
    approvers.filter((one) => one.kind === kind).map((one) => [1, say.approvers(one)]);
  const claims = groupsClaims.map(({ issuer, required }): Line => {
    const now = required
      ? "stopped by the denies that depend on its groups"
      : "served in full, since no deny depends on its groups";
    return [1, `from ${say.code(issuer)} are now ${now}`];
  });
  return [
    ...access,
    ...section("Who can newly approve, and so see the input of requests", approving("gained")),
    ...section("Who can no longer approve", approving("lost")),
    ...section("Tokens with no groups claim", claims),
  ];
}

export function diffAsText(diff: PolicyDiff): string {
  const lines = linesOf(diff, new Phrases()).map(([depth, text]) =>
    depth === 0 ? `\n${text}` : "  ".repeat(depth) + text,
  );
  return [verdictOf(diff), ...lines].join("\n");
}

/** Formats the diff for a comment on a pull request. */
export function diffAsMarkdown(diff: PolicyDiff): string {
  const lines = linesOf(diff, new Phrases(codeSpan)).map(([depth, text]) =>
    depth === 0 ? `\n### ${text}\n` : `${"  ".repeat(depth - 1)}- ${text}`,
  );
  const [before, after] = [diff.hashes.before, diff.hashes.after].map((hash) => codeSpan(hash.slice(0, 12)));
  return ["## Policy change\n", `**${verdictOf(diff)}** Policy ${before} → ${after}`, ...lines].join("\n");
}

/** Formats the result of `warden policy diff` as text or Markdown. */

import { groupBy } from "../../core/get-or-add.js";
import type { ChangeKind } from "../access/change.js";
import type { ApprovingChange } from "../approver-access.js";
import type { PolicyDiff, WitnessedChange } from "../diff.js";
import type { LiveWork, TaskCount } from "../live-work.js";
import type { TrustChange } from "../trust.js";
import { codeSpan } from "./markup.js";
import { count, Phrases } from "./phrases.js";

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

function settingLine({ setting, before, after, widens }: TrustChange, say: Phrases): Line {
  const values = (list: readonly string[]): string => say.list(list) || "not set";
  return [1, `${say.code(setting)}: ${values(before)} → ${values(after)} (${widens ? "may widen" : "narrows"} access)`];
}

function liveWorkLines({ tasks, parked, requests, results, unknown }: LiveWork, say: Phrases): Line[] {
  const effects: [TaskCount, noun: string, effect: string][] = [
    [parked.freed, "parked task", "would no longer wait for proofs"],
    [parked.changed, "parked task", "would need other proofs"],
    [parked.rejected, "parked task", "would be rejected"],
    [requests.opened, "approval request", "would open"],
    [requests.closed, "open request", "would close"],
    [results.opened, "stored result", "would open to its owner"],
    [results.closed, "stored result", "would close to its owner"],
    [unknown, "task", "cannot be judged from what is stored"],
  ];
  const lines = effects
    .filter(([found]) => found.count > 0)
    .map(
      ([found, noun, effect]): Line => [
        1,
        `${count(found.count, noun)} ${effect}, such as in task ${say.list(found.taskIds.slice(0, 1))}`,
      ],
    );
  return lines.length > 0 ? lines : [[1, `None of the ${count(tasks, "task")} in the store is affected.`]];
}

function linesOf(diff: PolicyDiff, say: Phrases): Line[] {
  const { changes, approvers, groupsClaims, settings = [], liveWork } = diff;
  const requestsOf = (change: ApprovingChange): string =>
    `${say.users(change)}, ${say.where(change)}: requests for ${say.subject(change)}`;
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
    ...section(
      "Approvers who would see requests on data that they could not read",
      diff.shown.map((change) => [1, requestsOf(change)]),
    ),
    ...section(
      "What approvers may decide",
      diff.approving.map((change) => [
        1,
        `${requestsOf(change)}: ${say.access(change.before)} → ${say.access(change.after)}`,
      ]),
    ),
    ...section(
      "Where people may confirm, and where agents may pass on approvals",
      diff.confirming.map((change) => [
        1,
        `${say.users(change)}, ${say.where(change)}: ${say.what(change)}: ${say.access(change.before)} → ${say.access(change.after)}`,
      ]),
    ),
    ...section("Tokens with no groups claim", claims),
    ...section(
      "Whom the server trusts",
      settings.map((change) => settingLine(change, say)),
    ),
    ...section("Live work", liveWork ? liveWorkLines(liveWork, say) : []),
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

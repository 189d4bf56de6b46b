/** Formats the results of `warden policy explain` and `warden policy replay`. */
import type { AuditRecord } from "../../core/audit-record.js";
import type { Decision } from "../../core/decision.js";
import type { GateExplanation } from "../explain.js";
import type { Replay } from "../replay.js";
import { count, Phrases } from "./phrases.js";

const parts = { allows: "allows", denies: "denies", lifted: "is lifted", unmet: "does not apply" } as const;

export function gateAsText(
  { gate, asked, decision, rules, nearestMisses }: GateExplanation,
  recorded?: Decision,
): string {
  const say = new Phrases();
  return [
    `Gate ${gate === "skill" ? 2 : 3}, ${say.asked(asked)}: ${say.decision(decision)}`,
    ...(recorded ? [`  at the time: ${say.decision(recorded)}`] : []),
    ...rules.flatMap(({ place, part, text, rolePaths, unmet = [], unknown = [] }) => [
      `  ${place} ${parts[part]}: ${text}`,
      ...unmet.filter((each) => !unknown.includes(each)).map((each) => `    ${say.code(each)} is false`),
      ...unknown.map(
        (each) => `    ${say.code(each)} counts as ${!unmet.includes(each)}: a value is missing or of the wrong type`,
      ),
      ...rolePaths.map(({ names, places }) => `    ${say.list(names, " → ")} (${say.list(places)})`),
    ]),
    ...nearestMisses.flatMap(({ place, text, misses }) => [
      `  ${place} is near: ${text}`,
      `    but ${say.list(misses, ", and ")}`,
    ]),
  ].join("\n");
}

/** Formats the content of an audit record itself, without evaluating any rule again. */
export function recordAsText(record: AuditRecord, policyHash: string): string {
  const say = new Phrases();
  const { id, kind, time, outcome, proofs = [], reason, checks = [] } = record;
  const causes = new Set([reason, ...checks.map(({ cause }) => cause)].filter((cause) => cause !== undefined));
  return [
    `Decision ${say.code(id)} (${say.code(kind)}, ${say.code(time)}): ${say.access({ outcome, needs: [] })}`,
    ...[...causes].map((cause) => `  ${say.code(cause)}`),
    kind === "identity"
      ? "Gate 1 refused the call."
      : `Gate 1: ${say.caller(record)}${proofs.length > 0 ? `, with ${say.list(proofs)}` : ""}`,
    ...(record.policyHash && record.policyHash !== policyHash
      ? [`It was made under another policy (${say.code(record.policyHash.slice(0, 12))}). Below is what this one says.`]
      : []),
  ].join("\n");
}

export function replayAsText({ records, replayed, uncertain, changes, voidApprovals, unusedRules }: Replay): string {
  const say = new Phrases();
  const changed = changes.reduce((sum, change) => sum + change.count, 0);
  return [
    ...changes.flatMap(({ kind, request, recorded, proposed, count: times, decisionIds }) => [
      `${kind}: ${say.caller(request.caller)}`,
      `  ${say.asked({ ...request, time: undefined })}${times > 1 ? `, and ${times - 1} more like it` : ""}`,
      `  ${say.decision(recorded)} → ${say.decision(proposed)}`,
      `  decisions ${say.list(decisionIds.slice(0, 3))}${decisionIds.length > 3 ? ", …" : ""}\n`,
    ]),
    ...voidApprovals.map(
      ({ decisionId, user = "its giver", role, rules }) =>
        `approval ${say.code(decisionId)} would be void: ${say.code(user)} ${rules ? `would be denied by ${say.list(rules)}` : `would not hold ${say.code(role)}`}`,
    ),
    ...unusedRules.map(({ place, text }) => `unused: ${place}  ${text}`),
    ...(uncertain > 0
      ? [
          `${count(uncertain, "answer")} cannot be replayed: the policy asks about a claim or held data that was not recorded.`,
        ]
      : []),
    `Of ${count(replayed, "answer")} in ${count(records, "record")}, ${changed} would change. ${count(unusedRules.length, "rule")} matched none.`,
  ].join("\n");
}

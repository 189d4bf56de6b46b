/**
 * Enforces classifications across calls to other agents. What a callee returns gets a classification, which limits the
 * agents that the task may call afterwards.
 */
import type { RegistryEntry } from "../client/registry.js";
import { isTokenProof, type Target } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import type { TaskLog } from "../task/log.js";
import { type Holding, type TaskSummary, unrecordedLevel } from "../task/summary.js";

/** What an a2a-warden callee says of its content, in the metadata of each answer. */
export interface CalleeReport {
  readonly classification?: unknown;
  readonly proofs?: unknown;
}

/**
 * Returns the higher of the level that the callee reports and the registry entry's `returns`. If neither is given,
 * returns the highest level that the agent may be sent.
 */
function levelReturned(policy: Policy, entry: RegistryEntry, report?: CalleeReport): string {
  const stated = [report?.classification, entry.returns].filter((name) => name !== undefined);
  // A value that is not a string counts as an unknown classification.
  return policy.highest(
    stated.length > 0 ? stated.map((name) => (typeof name === "string" ? name : "")) : [entry.classification],
  );
}

/** Records the level of what a callee has returned. It must come before any of that content is shown or used. */
export function noteReturned(
  log: TaskLog,
  policy: Policy,
  entry: RegistryEntry,
  call: Target,
  report?: CalleeReport,
): void {
  log.receive([{ resource: call.resource, action: "read", classification: levelReturned(policy, entry, report) }]);
  // Inherit only proofs that the user's own token has. The issuer gave any other proof to this server, so no reader
  // could present it.
  const reported = Array.isArray(report?.proofs) ? report.proofs : [];
  log.inherit(log.record.owner.proofs.filter((proof) => isTokenProof(proof) && reported.includes(proof)));
}

const agentOf = ({ target }: Holding): string | undefined => target.resource.split("/")[1];

/**
 * Returns the reason why the task may not send anything to this agent, or undefined if it may. All data that the task
 * holds is checked, because any of it may be in the message.
 */
export function objectionToSending(
  policy: Policy,
  task: TaskSummary,
  callee: RegistryEntry,
  entryOf: (agent: string) => RegistryEntry | undefined,
): string | undefined {
  const allowed = policy.classifications.indexOf(callee.classification);
  if (allowed < 0) return "the registry gives the agent an unknown classification";
  const levelOf = (holding: Holding): string => {
    const source = holding.target.classification === unrecordedLevel && entryOf(agentOf(holding) ?? "");
    return source ? levelReturned(policy, source) : holding.target.classification;
  };
  // An agent may be sent back what it returned itself.
  const held = task.holdings.filter(
    (holding) => holding.how === "granted" || (holding.how === "received" && agentOf(holding) !== callee.name),
  );
  const tooHigh = held.map(levelOf).find((name) => {
    const level = policy.classifications.indexOf(name);
    return level < 0 || level > allowed;
  });
  return tooHigh === undefined
    ? undefined
    : `the task holds ${tooHigh || "unclassified"} data, and the agent may be sent ${callee.classification} at most`;
}

/** Keeps data inside its classification across calls: what a callee returns has a level, which limits where it may go next. */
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

/** The higher of the callee's report and the entry's `returns`. With neither, the most that the agent may be sent. */
function levelReturned(policy: Policy, entry: RegistryEntry, report?: CalleeReport): string {
  const stated = [report?.classification, entry.returns].filter((name) => name !== undefined);
  // Whatever is not a name is an unknown one.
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
  // A proof that the user's own token lacks is one that the issuer gave this server, and no reader could bring it.
  const reported = Array.isArray(report?.proofs) ? report.proofs : [];
  log.inherit(log.record.owner.proofs.filter((proof) => isTokenProof(proof) && reported.includes(proof)));
}

const agentOf = ({ target }: Holding): string | undefined => target.resource.split("/")[1];

/** Why the task may not send anything to this agent, if so. Whatever a task holds may be in what it sends. */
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

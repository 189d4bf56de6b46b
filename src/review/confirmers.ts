/**
 * Where a requester may confirm, and where an agent may pass on an approval. The console needs no allow, and any other
 * workload needs an allow that names it, so the usual comparison of access does not see a change in either.
 */
import { consoleWorkload } from "../core/console-workload.js";
import { confirmation, isApproval } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import { allRules, covers, namesWorkloadAndAction, noProof, type Rule } from "../policy/rule.js";
import type { StepBudget } from "./access/budget.js";
import { type ApprovingChange, approve, bansIn, compareAll, withRules } from "./approver-access.js";
import { isRoleApproval } from "./approvers.js";

const confirm = "confirm";

/** Whether this allow lets a workload confirm, or approve with an exchanged token. A wider allow does neither. */
export function trustsWorkload(rule: Rule): boolean {
  return namesWorkloadAndAction(rule) && (rule.action === confirm || rule.action === approve);
}

/** Returns an allow at the console for the requests of a deny that asks for a confirmation. */
function atConsole(deny: Rule, [lowest = ""]: readonly string[]): Rule {
  const allow: Rule = { ...deny, effect: "allow", unless: noProof, workload: consoleWorkload, action: confirm };
  return deny.gate === "data"
    ? { ...allow, sense: "deny" }
    : { ...allow, gate: "data", object: `tasks/${deny.object}`, level: 0, classification: lowest };
}

function confirmDenies({ source }: Policy): Rule[] {
  const denies = source.rules.data.filter(
    ({ effect, action, unless }) => effect === "deny" && covers(action, confirm) && !isApproval(unless),
  );
  return [...bansIn(source), ...denies].map((rule) => ({ ...rule, gate: "data", action: confirm }));
}

/** Returns the changes for each kind of proof that both policies ask for. */
export function confirmingChanges(before: Policy, after: Policy, budget: StepBudget): ApprovingChange[] {
  const bothAsk = (isProof: (unless: string) => boolean): boolean =>
    [before, after].every(({ source }) => allRules(source).some(({ unless }) => isProof(unless)));
  const [confirms, approves] = [bothAsk((unless) => unless === confirmation), bothAsk(isRoleApproval)];
  if (!confirms && !approves) return [];
  const asking = allRules(after.source).filter(({ unless }) => confirms && unless === confirmation);
  const consoleAllows = asking.map((deny) => atConsole(deny, after.classifications));
  const rulesOf = (policy: Policy): ReturnType<typeof withRules> =>
    withRules(policy, [
      ...policy.source.rules.data.filter(
        (rule) => trustsWorkload(rule) && (rule.action === confirm ? confirms : approves),
      ),
      ...consoleAllows,
      ...(confirms ? confirmDenies(policy) : []),
    ]);
  return compareAll([rulesOf(before), rulesOf(after)], budget);
}

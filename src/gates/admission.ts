/**
 * Runs gates 2 and 3, in order. Gate 1 (`identity/`) has already identified the task's owner. Every run of a skill, the
 * first or a later one, is checked here against the current policy.
 */

import { type Check, deniedBecause, isApproval, outcomeOf, type Target } from "../core/decision.js";
import type { FieldViolation } from "../core/errors.js";
import { deepFreeze } from "../core/json.js";
import type { MaybePromise } from "../core/maybe-promise.js";
import type { Policy } from "../policy/policy.js";
import type { Skill } from "../skill/skill.js";
import { type Grant, inputQuestion, type Pending } from "../task/entries.js";
import { codeFingerprint } from "../task/fingerprint.js";
import { plainTarget, targetKey } from "../task/grants.js";
import { type Reading, readInput } from "../task/input.js";
import { keepValue, settleValue } from "../task/kept-values.js";
import type { TaskLog } from "../task/log.js";
import type { DecisionRecorder } from "./audit.js";
import { runAuthorCode } from "./author-code.js";
import { bindTo, checkRequest, type GateRequest, refuseReserved, stillPending } from "./authorization.js";
import type { GateHost } from "./host.js";

export interface Admission {
  readonly outcome: "allow";
  readonly policy: Policy;
  readonly input: unknown;
  readonly targets: readonly Target[];
  readonly grants: readonly Grant[];
  /** The approvals that gate 2 used. */
  readonly approvals: readonly string[] | undefined;
}

export type GateResult =
  | Admission
  | { readonly outcome: "deny"; readonly gate: Check["gate"] }
  | {
      readonly outcome: "needs";
      readonly pending: readonly Pending[];
      readonly input: unknown;
      readonly inputComplete: boolean;
    }
  | { readonly outcome: "missing"; readonly fields: readonly string[]; readonly unread?: readonly string[] }
  | { readonly outcome: "invalid"; readonly violations: readonly FieldViolation[] };

export async function passGates(
  host: GateHost,
  log: TaskLog,
  skill: Skill,
  recorder: DecisionRecorder,
): Promise<GateResult> {
  const { record } = log;
  const policy = recorder.start(host.policies.current);
  const messages = record.answers.get(inputQuestion) ?? [];
  const request = (gate: GateRequest["gate"], targets: GateRequest["targets"], call: string): GateRequest => ({
    gate,
    targets,
    held: "when granted",
    bind: () => bindTo(record, [call, messages.length], targets, { answered: [] }),
  });

  // Gate 2: may this caller use the skill? Someone who may not learns nothing about its input.
  const skillGateContext = recorder.open("skill");
  let skillVerdict = checkRequest(policy, record, request("skill", [], "skill"));
  if (skillVerdict.outcome === "deny") return { outcome: recorder.close([skillVerdict], "deny"), gate: "skill" };

  // Read the input. Approval is requested only once the input is complete, and from then on the input cannot change.
  const read = (): MaybePromise<Reading> =>
    runAuthorCode(host, "The skill's input schema", skillGateContext, () =>
      readInput(skill.input, messages, { wasTaken: record.targets !== undefined }),
    );
  const reading = await read();
  const { valueChanges } = record;
  const code = (): string => codeFingerprint(host.agent, skill);
  // Store format 1 did not keep the approved input. The input is still the approved one only if the schema is
  // deterministic, so run the schema twice. If the two values differ, `keepValue` voids the approvals.
  if (record.approvals.length > 0 && !record.values.has(inputQuestion)) {
    for (const each of [reading, await read()])
      if (each.kind === "value") keepValue(log, inputQuestion, each.value, code());
  }
  const input = reading.kind === "value" ? deepFreeze(settleValue(log, inputQuestion, reading.value, code)) : undefined;
  if (record.valueChanges !== valueChanges) skillVerdict = checkRequest(policy, record, request("skill", [], "skill"));
  recorder.close([skillVerdict], skillVerdict.outcome);
  if (reading.kind === "invalid") return { outcome: "invalid", violations: reading.violations };
  if (reading.kind === "missing" && (skillVerdict.pending?.needs ?? []).every(isApproval))
    return { outcome: "missing", fields: reading.fields, unread: reading.unread };
  if (skillVerdict.pending) {
    // Earlier requests of gate 3 stay open, although gate 3 is not checked again until gate 2 allows.
    const earlier = record.valueChanges === valueChanges ? stillPending(record) : [];
    const pending = [skillVerdict.pending, ...earlier.filter(({ gate, byRun }) => gate === "data" || byRun)];
    return { outcome: "needs", pending, input, inputComplete: reading.kind === "value" };
  }

  // Gate 3: may they touch the data?
  const dataGateContext = recorder.open("data");
  const context = { caller: record.owner, message: record.firstMessage };
  const targets = await runAuthorCode(host, "The skill's `targets`", dataGateContext, () =>
    normalizeTargets(skill.targets(input, context)),
  );
  if (policy !== host.policies.current) return passGates(host, log, skill, recorder);
  const refused = targets ? refuseReserved(targets) : [missingTargetCheck];
  if (!targets || refused.length > 0) return { outcome: recorder.close([{ checks: refused }], "deny"), gate: "data" };
  const admitted = checkRequest(policy, record, request("data", targets, "targets"));
  const verdicts = [admitted];
  if (record.targets) {
    // A task that has run before holds data from its earlier grants, so check those grants again too.
    const named = new Set(targets.map(targetKey));
    const earlier = [...record.grants].filter((grant) => !named.has(targetKey(grant)));
    verdicts.push(checkRequest(policy, record, request("data", earlier, "grants")));
  }
  const grants = verdicts.flatMap((verdict) => verdict.grants);
  // Check the requests that the skill made while it ran. If the input has changed, drop them: the next run requests
  // what it needs for the new input.
  for (const asked of record.valueChanges === valueChanges ? (record.wait?.pending ?? []) : []) {
    if (asked.byRun)
      verdicts.push(checkRequest(policy, record, { ...asked, bind: () => ({ ...asked, freshToken: undefined }) }));
  }
  const outcome = recorder.close(verdicts, outcomeOf(verdicts));
  if (outcome === "deny") return { outcome, gate: "data" };
  if (outcome === "needs")
    return { outcome, pending: verdicts.flatMap(({ pending }) => pending ?? []), input, inputComplete: true };
  return { outcome, policy, input, targets, grants, approvals: skillVerdict.checks[0]?.approvals };
}

const missingTargetCheck: Check = { gate: "data", ...deniedBecause("the target does not exist") };

function normalizeTargets(
  targets: ReturnType<Skill["targets"]>,
): readonly Target[] | null | Promise<readonly Target[] | null> {
  if (Array.isArray(targets)) return Object.freeze(targets.map(plainTarget));
  if (targets === null) return null;
  if (targets && "then" in targets) return Promise.resolve(targets).then(normalizeTargets);
  throw new TypeError("it must return a list of targets, or null");
}

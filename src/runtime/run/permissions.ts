/**
 * Runs gate 3 for targets that a skill discovers while it runs. Each decision is committed before the skill gets it.
 */

import { context } from "@opentelemetry/api";
import { type Check, deniedBecause, type Outcome, outcomeOf, type Target } from "../../core/decision.js";
import { type Json, type JsonObject, measureJson } from "../../core/json.js";
import { toJsonData, UnsupportedValue } from "../../core/plain-data.js";
import type { Access } from "../../gates/access.js";
import { aboutTask, DecisionRecorder } from "../../gates/audit.js";
import {
  bindTo,
  checkRequest,
  type GateRequest,
  prepareForApprovers,
  refuseReserved,
} from "../../gates/authorization.js";
import { answerPrefix, checkEach, importTaskContent, previewChecks, toApproveAgain } from "../../gates/during-run.js";
import type { Task as A2aTask } from "../../gen/lf/a2a/v1/a2a.js";
import type { Interrupted } from "../../skill/scope.js";
import type { Authorization } from "../../skill/task.js";
import type { ApprovalContent, Grant, Pending } from "../../task/entries.js";
import { plainTarget } from "../../task/grants.js";
import { loadTasks, shownDetail } from "../../task/loader.js";
import { denialNotice } from "../../task/notices.js";
import type { TaskRecord } from "../../task/record.js";
import { taskView } from "../../task/view.js";
import { JudgedRequests, type Turn } from "./judged-requests.js";
import type { Output } from "./output.js";
import type { RunParts } from "./parts.js";
import type { Questions } from "./questions.js";
import type { Steps } from "./steps.js";

type Parts = Pick<
  RunParts,
  | "admission"
  | "agent"
  | "control"
  | "journal"
  | "limits"
  | "log"
  | "metrics"
  | "policies"
  | "record"
  | "skill"
  | "store"
  | "telemetry"
>;

const maxContextTasks = 100;
/** The number is limited because every approval makes the gates check all the other open requests again. */
const maxOpenRequests = 100;
const maxDetailsBytes = 256 * 1024;

export class Permissions {
  readonly #run: Parts;
  readonly #steps: Steps;
  readonly #questions: Questions;
  /** How often this run has needed proofs for each identical request. Each repeat needs its own approval. */
  readonly #repeats = new Map<string, number>();
  readonly #output: Output;
  readonly #judged: JudgedRequests;
  #openRequests = 0;

  constructor(run: Parts, steps: Steps, questions: Questions, output: Output) {
    this.#run = run;
    this.#steps = steps;
    this.#questions = questions;
    this.#output = output;
    this.#judged = new JudgedRequests(run, steps);
  }

  async authorize(given: Target, { details }: { details?: unknown } = {}): Promise<Authorization> {
    this.#checkMayRequest();
    const target = plainTarget(given);
    const refused = refuseReserved([target]);
    if (refused.length > 0) throw this.#deny(this.#recordDecision("deny", refused, []));
    return this.require(target, () => details, this.#steps.frame?.name ?? "");
  }

  /** Rejects the task for a cause that no rule states, and returns what to throw. */
  refuse(target: Target, cause: string): Interrupted {
    this.#checkMayRequest();
    return this.#deny(this.recordDenial(target, cause));
  }

  /** Like `authorize`, but it also accepts the server's reserved resources. An approval is valid only for `step`. */
  async require(target: Target, details: () => unknown, step: string): Promise<Authorization> {
    const authorization = this.requireUncommitted(target, details, step);
    await this.#commit();
    return authorization;
  }

  /** Like `require`, for code that commits the log itself before it acts on the answer. */
  requireUncommitted(target: Target, details: () => unknown, step: string): Authorization {
    const turn = this.#judged.turnOf(() => [step, target, details()]);
    return this.#decide([{ gate: "data", targets: [target], bind: () => this.#bind([target], details(), step) }], turn);
  }

  /**
   * Like `authorize`, for several targets that are asked for together, but a denial does not reject the task. Returns
   * the id of the decision if it was a denial. An approval is valid only for `step`, which is a tool call.
   */
  async attempt(given: readonly Target[], details: unknown, step: string, reason: string): Promise<string | undefined> {
    this.#checkMayRequest();
    const { control, policies, record } = this.#run;
    const targets = given.map(plainTarget);
    const turn = this.#judged.turnOf(() => [step, targets, details]);
    const checks = [...refuseReserved(targets), ...previewChecks(policies.current, record, targets, turn?.held)];
    if (outcomeOf(checks) === "deny") {
      control.checkMayBegin(this.#steps.frame);
      return this.#recordDecision("deny", checks, [], reason);
    }
    this.#decide([{ gate: "data", targets, bind: () => this.#bind(targets, details, step, step) }], turn, reason);
    await this.#commit();
    return undefined;
  }

  /** Audits that the policy denies a target, or else that `cause` forbids it, and returns the decision's id. */
  recordDenial(target: Target, cause?: string): string {
    const { policies, record } = this.#run;
    const checks: readonly Check[] = cause
      ? [{ gate: "data", target, ...deniedBecause(cause) }]
      : previewChecks(policies.current, record, [target]);
    return this.#recordDecision("deny", checks, []);
  }

  /**
   * Requires approval of an answer before it is passed to another agent, from the same roles that approved this task.
   */
  async requireForAnswer(call: Target, question: string, passedOn: JsonObject, details: () => unknown): Promise<void> {
    const { record, admission, policies } = this.#run;
    const { skill, targets } = toApproveAgain(policies.current, record, [...admission.targets, call]);
    const shown = (): ApprovalContent => ({ ...this.#approvalContent(details()), passedOn });
    const request = (gate: GateRequest["gate"], asked: readonly Target[]): GateRequest => ({
      gate,
      targets: asked,
      bind: () => ({
        ...bindTo(record, [gate, question], asked, shown()),
        action: answerPrefix + question,
        tool: this.#enclosingTool,
        byRun: true,
      }),
    });
    const requests = [
      ...(skill ? [request("skill", [])] : []),
      ...(targets.length > 0 ? [request("data", targets)] : []),
    ];
    if (requests.length === 0) return;
    this.#decide(
      requests,
      this.#judged.turnOf(() => [question, call, passedOn]),
    );
    await this.#commit();
  }

  /**
   * Throws unless the skill may make a request now. A request is still accepted if it is concurrent with one that has
   * just parked the task.
   */
  #checkMayRequest(): void {
    if (this.#run.control.isGathering) this.#run.control.throwIfOver();
    else this.#run.control.checkMayBegin(this.#steps.frame);
  }

  #decide(requests: readonly GateRequest[], turn: Turn | undefined, reason?: string): Authorization {
    const run = this.#run;
    const { frame } = this.#steps;
    this.#checkMayRequest();
    const verdicts = requests.map((request) =>
      checkRequest(run.policies.current, run.record, { ...request, held: turn?.held }),
    );
    const outcome = outcomeOf(verdicts);
    // If a concurrent request has parked the task, an allowed request must not let its work begin.
    if (outcome === "allow") run.control.checkMayBegin(frame);
    if (outcome === "allow") turn?.keep();
    const grants = outcome === "allow" ? verdicts.flatMap((verdict) => verdict.grants) : [];
    const decisionId = this.#recordDecision(
      outcome,
      verdicts.flatMap(({ checks }) => checks),
      grants,
      reason,
    );
    if (outcome === "deny") throw this.#deny(decisionId);
    if (outcome === "needs")
      throw this.#park(
        decisionId,
        verdicts.flatMap(({ pending }) => pending ?? []),
      );
    const approvers = [...new Set(verdicts.flatMap((verdict) => verdict.approvers))];
    if (approvers.length > 0) this.#output.noteApprovalUsed();
    return { approvers };
  }

  #park(decisionId: string, pending: readonly Pending[]): Interrupted {
    const run = this.#run;
    if (++this.#openRequests > maxOpenRequests)
      return run.control.fail(`More than ${maxOpenRequests} requests wait for proofs at once`);
    const problem = prepareForApprovers(run, run.log, run.skill, run.admission.input, pending);
    if (problem) return run.control.fail(problem);
    return this.#steps.park({ kind: "proofs", shortfall: { decisionId, pending, inputComplete: true } });
  }

  /** The skill gets an answer only once it is stored, and only if the run has not begun to stop meanwhile. */
  async #commit(): Promise<void> {
    await this.#run.journal.commit();
    this.#run.control.checkMayContinue(this.#steps.frame);
  }

  async permitted<T extends Target>(given: readonly T[]): Promise<T[]> {
    const run = this.#run;
    run.control.checkMayBegin(this.#steps.frame);
    const { frame } = this.#steps;
    const turn = this.#judged.turnOf(() => [frame?.name, given.map(plainTarget)]);
    const { checks, grants } = checkEach(run.policies.current, run.record, given, turn?.held);
    if (!frame && checks.some(({ lacksClaims }) => lacksClaims)) {
      const decisionId = this.#recordDecision("needs", checks, []);
      const shortfall = { decisionId, pending: [], inputComplete: true, freshToken: true } as const;
      throw this.#steps.park({ kind: "proofs", shortfall });
    }
    turn?.keep();
    const allowed = given.filter((_target, index) => checks[index]?.outcome === "allow");
    this.#recordDecision(allowed.length > 0 || given.length === 0 ? "allow" : "deny", checks, grants);
    await this.#commit();
    return allowed;
  }

  references(): Promise<A2aTask[]> {
    return this.#show([...new Set(this.#run.record.firstMessage.referenceTaskIds)]);
  }

  async context(): Promise<A2aTask[]> {
    return this.#show(await this.earlierTasks());
  }

  /** Returns the ids of the owner's latest tasks in this context, oldest first. */
  earlierTasks(): Promise<string[]> {
    const { store, log, record } = this.#run;
    const earlier = (): Promise<string[]> =>
      store.tasks.earlier(log.owner, record.contextId, record.opened.retry?.first ?? record.id, maxContextTasks);
    return this.#run.journal.read(earlier);
  }

  async #show(ids: readonly string[]): Promise<A2aTask[]> {
    const others = await this.#run.journal.read(() => this.#load(ids));
    return (await this.takeIn(others, ids.length > 0)).map(({ other, access }) => taskView(other, access));
  }

  /**
   * Returns those of `others` that the owner may read. Their grants are copied to this task, so their content stays equally
   * protected.
   */
  async takeIn(
    others: readonly TaskRecord[],
    isAudited = others.length > 0,
  ): Promise<{ other: TaskRecord; access: Access }[]> {
    const run = this.#run;
    run.control.checkMayBegin(this.#steps.frame);
    const decided = others.map((other) => ({ other, ...importTaskContent(run.policies.current, run.log, other) }));
    const tasks = decided.filter(({ access }) => access.sees === "all");
    const checks = decided.flatMap(({ access }) => access.checks);
    const grants = decided.flatMap((each) => each.grants);
    for (const { other } of tasks) this.#judged.noteGiven("received", other.targetsHeld("received"));
    if (!isAudited) return tasks;
    this.#recordDecision(
      tasks.length > 0 ? "allow" : "deny",
      checks,
      grants,
      `took in ${tasks.map(({ other }) => other.id).join(", ") || "no other task"}`,
    );
    await this.#commit();
    return tasks;
  }

  /** Loads as many tasks from the end of `ids` as fit in `limits.recordBytes`, and returns them in order. */
  async #load(ids: readonly string[]): Promise<TaskRecord[]> {
    const run = this.#run;
    const loaded: TaskRecord[] = [];
    let bytes = 0;
    for await (const other of loadTasks(
      run,
      ids.toReversed().map((id) => ({ id })),
      shownDetail(),
    )) {
      bytes += other.shownBytes + other.overheadBytes;
      if (bytes > run.limits.recordBytes) break;
      run.journal.checkMemory(bytes);
      loaded.push(other);
    }
    run.journal.loadedBytes = Math.max(run.journal.loadedBytes, run.record.unloadedBytes + bytes);
    return loaded.reverse();
  }

  #approvalContent(details: unknown): ApprovalContent {
    const shown = { answered: this.#questions.answered.toSorted(), details: this.#detailsAsJson(details) };
    if (measureJson(shown.details, "details") > maxDetailsBytes)
      throw this.#run.control.fail(`The details of a request are past ${maxDetailsBytes} bytes`);
    return shown;
  }

  #bind(
    targets: readonly Target[],
    details: unknown,
    step: string,
    tool = this.#enclosingTool,
  ): ReturnType<GateRequest["bind"]> {
    const shown = this.#approvalContent(details);
    const { binding } = bindTo(this.#run.record, step, targets, shown);
    const nth = (this.#repeats.get(binding) ?? 0) + 1;
    this.#repeats.set(binding, nth);
    return { shown, binding: `${binding}:${nth}`, tool, byRun: true };
  }

  /** The step of the tool call that the calling code runs in, if any. */
  get #enclosingTool(): string | undefined {
    let { frame } = this.#steps;
    while (frame && !frame.isTool) frame = frame.outer;
    return frame?.name;
  }

  #detailsAsJson(details: unknown): Json | undefined {
    try {
      return details === undefined ? undefined : toJsonData(details);
    } catch (error) {
      const what = error instanceof UnsupportedValue ? error.kind : "something";
      throw this.#run.control.fail(`The details of a request hold ${what}, which an approver cannot be shown`, error);
    }
  }

  #recordDecision(outcome: Outcome, checks: readonly Check[], grants: readonly Grant[], reason?: string): string {
    const { policies, log, record } = this.#run;
    this.#run.control.throwIfOver();
    const recorder = new DecisionRecorder(this.#run, context.active());
    recorder.start(policies.current);
    recorder.open("data");
    recorder.close([{ checks }], outcome);
    log.audit(recorder.record("authorize", outcome, record.owner, { ...aboutTask(record), reason }));
    log.grant(grants);
    this.#judged.noteGiven("granted", grants);
    return recorder.decisionId;
  }

  #deny(decisionId: string): Interrupted {
    return this.#steps.deny(denialNotice(decisionId));
  }
}

/** Gate 3 for what a skill comes across while it runs. Each answer is committed before the skill gets it. */

import { context } from "@opentelemetry/api";
import {
  type Check,
  type Decision,
  deniedBecause,
  isApproval,
  type Outcome,
  outcomeOf,
  type Target,
} from "../core/decision.js";
import { type Json, type JsonObject, measureJson } from "../core/json.js";
import { toJsonData, UnsupportedValue } from "../core/plain-data.js";
import type { Task as A2aTask } from "../gen/lf/a2a/v1/a2a.js";
import type { Authorization } from "../skill/task.js";
import { accessTo, isCall, oversightTarget, proofsBeyondGrants, targetOf } from "./access.js";
import { bindTo, judge, prepareForApprovers, type Request, refuseReserved } from "./authorization.js";
import type { Grant, Pending, Shown } from "./entries.js";
import { aboutTask, Evidence } from "./evidence.js";
import { grantOf, plainTarget, targetKey } from "./grants.js";
import type { Output } from "./output.js";
import type { Questions } from "./questions.js";
import type { Run } from "./run.js";
import type { Interrupted } from "./skill-scope.js";
import { denial } from "./statuses.js";
import type { Steps } from "./steps.js";
import { loadTasks, shownDetail } from "./task-loader.js";
import type { TaskRecord } from "./task-record.js";
import type { Holding } from "./task-summary.js";
import { taskView } from "./view.js";

const mostContextTasks = 100;
/** Each approval has the gates asked about all the rest again. */
const mostOpenRequests = 100;
const mostDetailsBytes = 256 * 1024;

export class Permissions {
  readonly #run: Run;
  readonly #steps: Steps;
  readonly #questions: Questions;
  /** How often this run has needed proofs for the same thing. Each time takes its own approval. */
  readonly #repeats = new Map<string, number>();
  readonly #output: Output;
  #short = 0;

  constructor(run: Run, steps: Steps, questions: Questions, output: Output) {
    this.#run = run;
    this.#steps = steps;
    this.#questions = questions;
    this.#output = output;
  }

  async authorize(given: Target, { details }: { details?: unknown } = {}): Promise<Authorization> {
    this.#begin();
    const target = plainTarget(given);
    const refused = refuseReserved([target]);
    if (refused.length > 0) throw this.#deny(this.#decide("deny", refused, []));
    return this.require(target, () => details, this.#steps.frame?.name ?? "");
  }

  /** Rejects the task for a cause that no rule states, and returns what to throw. */
  refuse(target: Target, cause: string): Interrupted {
    this.#begin();
    return this.#deny(this.#decide("deny", [{ gate: "data", target, ...deniedBecause(cause) }], []));
  }

  /** Like `authorize`, and open to the server's own resources. `step` is the one that an approval would serve. */
  require(target: Target, details: () => unknown, step: string): Promise<Authorization> {
    return this.#ask([{ gate: "data", targets: [target], bind: () => this.#bind(target, details(), step) }]);
  }

  /**
   * An answer to another agent's question can change what that agent does. So before it is passed on, everything that
   * took an approval for this task takes one again, from someone who sees the answer.
   */
  async requireForAnswer(call: Target, question: string, passedOn: JsonObject, details: () => unknown): Promise<void> {
    const { record, clearance } = this.#run;
    const all = [...clearance.targets, call, ...record.approvals.flatMap(({ targets }) => targets)].map(plainTarget);
    const policy = this.#run.host.policies.current;
    const needsApproval = ({ needs }: Decision): boolean => needs.some(isApproval);
    const targets = [...new Map(all.map((target) => [targetKey(target), target])).values()].filter((target) =>
      needsApproval(policy.data(record.owner, target)),
    );
    const shown = (): Shown => ({ ...this.#shown(details()), passedOn });
    const request = (gate: Request["gate"], asked: readonly Target[]): Request => ({
      gate,
      targets: asked,
      bind: () => ({ ...bindTo(record, [gate, question], asked, shown()), action: `answer ${question}`, byRun: true }),
    });
    const requests = [
      ...(needsApproval(policy.skill(record.owner, record.skill)) ? [request("skill", [])] : []),
      ...(targets.length > 0 ? [request("data", targets)] : []),
    ];
    if (requests.length > 0) await this.#ask(requests);
  }

  /** Throws unless the skill may make a request now. One that is made beside another that has just parked the task may. */
  #begin(): void {
    if (this.#run.isGathering) this.#run.checkOpen();
    else this.#run.proceed(this.#steps.frame);
  }

  async #ask(requests: readonly Request[]): Promise<Authorization> {
    const run = this.#run;
    const { frame } = this.#steps;
    this.#begin();
    const verdicts = requests.map((request) => judge(run.host.policies.current, run.record, request));
    const outcome = outcomeOf(verdicts);
    // Beside a request that has parked the task, one that is allowed must not let its work begin.
    if (outcome === "allow") run.proceed(frame);
    const grants = outcome === "allow" ? verdicts.flatMap((verdict) => verdict.grants) : [];
    const decisionId = this.#decide(
      outcome,
      verdicts.flatMap(({ checks }) => checks),
      grants,
    );
    if (outcome === "deny") throw this.#deny(decisionId);
    if (outcome === "needs")
      throw this.#park(
        decisionId,
        verdicts.flatMap(({ pending }) => pending ?? []),
      );
    const approvers = [...new Set(verdicts.flatMap((verdict) => verdict.approvers))];
    if (approvers.length > 0) this.#output.noteApprovalUsed();
    await this.#commit();
    return { approvers };
  }

  #park(decisionId: string, pending: readonly Pending[]): Interrupted {
    const run = this.#run;
    if (++this.#short > mostOpenRequests)
      return run.fail(`More than ${mostOpenRequests} requests wait for proofs at once`);
    const problem = prepareForApprovers(run.host, run.log, run.skill, run.clearance.input, pending);
    if (problem) return run.fail(problem);
    return this.#steps.park({ kind: "proofs", shortfall: { decisionId, pending, inputComplete: true } });
  }

  /** The skill gets an answer only once it is stored, and only if the run has not begun to stop meanwhile. */
  async #commit(): Promise<void> {
    await this.#run.commit();
    this.#run.carryOn(this.#steps.frame);
  }

  async permitted<T extends Target>(given: readonly T[]): Promise<T[]> {
    const run = this.#run;
    run.proceed(this.#steps.frame);
    const { owner } = run.record;
    const policy = run.host.policies.current;
    const checks = given
      .map(plainTarget)
      .map((target): Check => refuseReserved([target])[0] ?? { gate: "data", target, ...policy.data(owner, target) });
    const grants = checks.flatMap(({ target, outcome }) =>
      target && outcome === "allow" ? [grantOf(target, owner.proofs)] : [],
    );
    const allowed = given.filter((_target, index) => checks[index]?.outcome === "allow");
    this.#decide(allowed.length > 0 || given.length === 0 ? "allow" : "deny", checks, grants);
    await this.#commit();
    return allowed;
  }

  references(): Promise<A2aTask[]> {
    return this.#takeIn([...new Set(this.#run.record.firstMessage.referenceTaskIds)]);
  }

  async context(): Promise<A2aTask[]> {
    const { host, log, record } = this.#run;
    const earlier = (): Promise<string[]> =>
      host.store.tasks.earlier(log.owner, record.contextId, record.id, mostContextTasks);
    return this.#takeIn(await this.#run.readStore(earlier));
  }

  /** The content of other tasks comes with their grants, so that it is guarded here as it was there. */
  async #takeIn(ids: readonly string[]): Promise<A2aTask[]> {
    const run = this.#run;
    const others = await run.readStore(() => this.#load(ids));
    run.proceed(this.#steps.frame);
    const policy = run.host.policies.current;
    const { owner } = run.record;
    const tasks: A2aTask[] = [];
    const checks: Check[] = [];
    const grants: Grant[] = [];
    for (const other of others) {
      const access = accessTo(policy, owner, other);
      for (const check of access.checks) checks.push(check);
      if (access.sees !== "all") continue;
      tasks.push(taskView(other, access));
      run.log.inherit(proofsBeyondGrants(policy, owner, other));
      if (other.skill !== run.record.skill) run.log.quote([oversightTarget(policy, other.skill, "read")]);
      const held = (kind: Holding["how"]): Target[] =>
        other.holdings.flatMap(({ how, target }) => (how === kind ? [target] : []));
      if (access.owns) {
        for (const grant of other.grants) grants.push(grantOf(grant, [...new Set([...owner.proofs, ...grant.proofs])]));
        run.log.receive(held("received"));
        run.log.quote(held("asked"));
      } else {
        // They could read someone else's task only by being allowed all that it holds, so they must stay allowed.
        const targets = other.holdings.map((holding) => targetOf(policy, holding));
        for (const target of targets) if (!isCall(target)) grants.push(grantOf(target, owner.proofs));
        run.log.quote(targets.filter(isCall));
      }
    }
    if (ids.length === 0) return tasks;
    this.#decide(
      tasks.length > 0 ? "allow" : "deny",
      checks,
      grants,
      `took in ${tasks.map(({ id }) => id).join(", ") || "no other task"}`,
    );
    await this.#commit();
    return tasks;
  }

  /** The last of these tasks that together fit `limits.recordBytes`, in order. */
  async #load(ids: readonly string[]): Promise<TaskRecord[]> {
    const run = this.#run;
    const loaded: TaskRecord[] = [];
    let bytes = 0;
    for await (const other of loadTasks(
      run.host,
      ids.toReversed().map((id) => ({ id })),
      shownDetail(),
    )) {
      bytes += other.shownBytes + other.overheadBytes;
      if (bytes > run.host.limits.recordBytes) break;
      run.checkMemory(bytes);
      loaded.push(other);
    }
    run.loadedBytes = Math.max(run.loadedBytes, run.record.unloadedBytes + bytes);
    return loaded.reverse();
  }

  #shown(details: unknown): Shown {
    const shown = { answered: this.#questions.answered.toSorted(), details: this.#detailsAsJson(details) };
    if (measureJson(shown.details, "details") > mostDetailsBytes)
      throw this.#run.fail(`The details of a request are past ${mostDetailsBytes} bytes`);
    return shown;
  }

  #bind(target: Target, details: unknown, step: string): ReturnType<Request["bind"]> {
    const shown = this.#shown(details);
    const { binding } = bindTo(this.#run.record, step, [target], shown);
    const nth = (this.#repeats.get(binding) ?? 0) + 1;
    this.#repeats.set(binding, nth);
    return { shown, binding: `${binding}:${nth}`, byRun: true };
  }

  #detailsAsJson(details: unknown): Json | undefined {
    try {
      return details === undefined ? undefined : toJsonData(details);
    } catch (error) {
      const what = error instanceof UnsupportedValue ? error.kind : "something";
      throw this.#run.fail(`The details of a request hold ${what}, which an approver cannot be shown`, error);
    }
  }

  #decide(outcome: Outcome, checks: readonly Check[], grants: readonly Grant[], reason?: string): string {
    const { host, log, record } = this.#run;
    this.#run.checkOpen();
    const evidence = new Evidence(host, context.active());
    evidence.start(host.policies.current);
    evidence.open("data");
    evidence.close([{ checks }], outcome);
    log.audit(evidence.record("authorize", outcome, record.owner, { ...aboutTask(record), reason }));
    log.grant(grants);
    return evidence.decisionId;
  }

  #deny(decisionId: string): Interrupted {
    return this.#steps.deny(denial(decisionId));
  }
}

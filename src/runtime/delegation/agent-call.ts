/**
 * One call to another agent, from wherever the record left it. Each message is recorded as unconfirmed
 * before it is sent, so that after a crash it is sent again only where that cannot double the work.
 */

import { hasReason, isLasting, Undelivered } from "../../client/call-error.js";
import type { CallOptions } from "../../client/connection.js";
import { userMessage } from "../../client/messages.js";
import { RemoteTask } from "../../client/remote-task.js";
import type { KnownTask, TaskEvent } from "../../client/task-fold.js";
import { awaitsApproval, questionOf, statusNeeds, statusText, withheldNeeds } from "../../client/waits.js";
import type { Target } from "../../core/decision.js";
import { type FieldViolation, WardenError } from "../../core/errors.js";
import { digest } from "../../core/id.js";
import { describeParts } from "../../gates/approval-view.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import { noteReturned } from "../../gates/classification.js";
import type { Message, SendMessageResponse } from "../../gen/lf/a2a/v1/a2a.js";
import { notice, textPart } from "../../protocol/parts.js";
import { isTerminal, State, stateName } from "../../protocol/states.js";
import { usageIn } from "../../protocol/usage.js";
import { Interrupted } from "../../skill/scope.js";
import type { CallState, Relayed } from "../../task/entries.js";
import { unknownOutcome } from "../run/steps.js";
import { type AnswerRule, vetAnswer } from "./answers.js";
import type { CallParts } from "./parts.js";
import type { RegisteredAgent } from "./registered-agents.js";
import type { Relay } from "./relay.js";

type Answer = NonNullable<SendMessageResponse["payload"]>;

/** How long a first message may still take to name its task, once there is nothing left to do but cancel it. */
const lastWordMs = 5000;

export interface CallPlan {
  /** The name of the call's step. */
  readonly name: string;
  readonly callee: RegisteredAgent;
  readonly skill: string;
  /** What the policy allowed: `call` on `agents/<name>/<skill>`. */
  readonly target: Target;
  readonly first: Message;
  /** What an approver is shown of the first message. */
  details(): object | undefined;
  readonly relay?: Relay;
  readonly answers?: AnswerRule;
}

export class AgentCall {
  readonly #parts: CallParts;
  readonly #plan: CallPlan;
  readonly #name: string;
  readonly #callee: RegisteredAgent;
  readonly #remote: RemoteTask;
  #state: CallState;
  /** The scopes that the last message of this run went with. */
  #presented: string | undefined;

  constructor(parts: CallParts, plan: CallPlan) {
    const { name, callee, skill } = plan;
    this.#parts = parts;
    this.#plan = plan;
    this.#name = name;
    this.#callee = callee;
    this.#state = parts.run.record.calls.get(name) ?? { agent: callee.entry.name, skill, sent: 0, scopes: [] };
    this.#remote = new RemoteTask(callee.connection, this.#state.taskId);
  }

  /** Resolves when the callee has completed. It parks this task while the callee waits, and throws if it ends otherwise. */
  async finish(): Promise<Answer> {
    const { run } = this.#parts;
    if (this.#state.agent !== this.#callee.entry.name)
      throw run.control.fail(
        `The skill has changed, and no longer fits this task's record of the call "${this.#name}"`,
      );
    try {
      await (this.#state.taskId === undefined ? this.#send(this.#plan.first) : this.#watch());
      for (let { task } = this.#remote; task; task = this.#remote.task) {
        if (this.#addScopes(withheldNeeds(task).scopes)) await this.#watch();
        else if (isTerminal(task.status.state)) break;
        else await (task.status.state === State.inputRequired ? this.#answer(task) : this.#prove(task));
      }
    } catch (error) {
      throw this.#errorForSkill(error);
    }
    this.#note({ ended: true });
    return this.#conclude();
  }

  async #conclude(): Promise<Answer> {
    const { task, reply } = this.#remote;
    const state = task?.status.state ?? State.completed;
    const outcome = task?.metadata?.withheld ? "withheld" : stateName(state);
    if (outcome !== "completed") {
      const words = task ? statusText(task) : "";
      if (this.#plan.relay && state === State.rejected) throw this.#plan.relay.reject(words);
      const error = new Error(`The task at ${this.#state.agent} is ${outcome}${words && `: ${words}`}`);
      throw Object.assign(error, { name: "CallError", code: outcome });
    }
    await this.#plan.relay?.finish(task?.artifacts ?? [], reply ?? task?.status.message);
    return reply
      ? { $case: "message", value: reply }
      : { $case: "task", value: { ...(task as KnownTask), history: [] } };
  }

  /** The callee's question becomes this task's, and the owner's answer is passed down. */
  async #answer(task: KnownTask): Promise<void> {
    const { run, steps, output } = this.#parts;
    const ask = (refused?: readonly FieldViolation[]): Interrupted => {
      const { prompt, fields, schema = this.#plan.answers?.schema } = questionOf(task);
      output.checked(notice(prompt, { fields: [...fields], schema: JSON.stringify(schema ?? null) }));
      return steps.park({
        kind: "question",
        question: { name: this.#question, prompt: prompt || undefined, fields, schema, refused },
      });
    };
    const answerTo = (nth: number): Message[] => run.record.answers.get(this.#questionAfter(nth))?.slice(-1) ?? [];
    const [answer] = answerTo(this.#state.sent);
    if (!answer) throw ask();
    const earlier = Array.from({ length: this.#state.sent }, (_, nth) => answerTo(nth)).flat();
    const vetted = vetAnswer([this.#plan.first, ...earlier], answer, this.#plan.answers?.check);
    if ("refused" in vetted) throw ask(vetted.refused);
    const passedOn = Object.fromEntries([
      ...earlier.map(({ parts }, index) => [this.#questionAfter(index + 1), describeParts(parts)]),
      [this.#question, describeParts(vetted.parts)],
    ]);
    const question = questionOf(task).prompt.slice(0, 2000);
    const details = (): object => ({ agent: this.#state.agent, ...this.#plan.details(), question });
    await this.#parts.permissions.requireForAnswer(this.#plan.target, this.#question, passedOn, details);
    await this.#send(userMessage(vetted.parts)).catch((error) => {
      if (!hasReason(error, "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED")) throw error;
      throw ask(error.details.violations ?? [{ field: "message", description: error.message.slice(0, 200) }]);
    });
  }

  /** Brings the callee a better token if the user has one. Otherwise its needs become this task's. */
  async #prove(task: KnownTask): Promise<void> {
    const { run, delegations, steps, output } = this.#parts;
    const { proofs, scopes: wanted, approvals, freshToken } = statusNeeds(task);
    const scopes = this.#scopesWith(wanted);
    const couldHelp =
      this.#presented === undefined ? run.session !== undefined || freshToken : this.#presented !== scopes.join(" ");
    if (couldHelp && !awaitsApproval(task)) {
      this.#note({ scopes });
      return this.#send(userMessage([textPart("continue")]), true);
    }
    const words = proofs.length > 0 || freshToken ? undefined : statusText(task).slice(0, 2000);
    const relayed: Relayed = {
      agent: this.#state.agent,
      needs: proofs,
      approvals: approvals.map(({ id, role }) => ({ id, role })),
      words,
    };
    output.checked(notice(JSON.stringify(relayed)));
    // An approval, or whatever another kind of server waits for, can come without the owner.
    const watching = approvals.length > 0 || words !== undefined;
    if (watching) delegations.watch(run.record.id, this.#callee, task.id, task.status, this.#options());
    const shortfall = {
      decisionId: this.#auditShortfall(`the agent ${relayed.agent} needs more permission`),
      pending: [],
      inputComplete: true,
      relayed: [relayed],
      watching,
      freshToken: freshToken || undefined,
    };
    throw steps.park({ kind: "proofs", shortfall });
  }

  /** Never a scope that the user does not hold, whatever the issuer would let this server ask for. */
  #scopesWith(wanted: readonly string[]): string[] {
    const { proofs } = this.#parts.run.record.owner;
    const held = wanted.filter(
      (scope) => this.#callee.entry.scopes.includes(scope) && proofs.includes(`scope:${scope}`),
    );
    return [...new Set([...this.#state.scopes, ...held])].sort();
  }

  /** Returns whether later calls will have a scope that earlier ones lacked. */
  #addScopes(wanted: readonly string[]): boolean {
    const scopes = this.#scopesWith(wanted);
    const grew = scopes.length > this.#state.scopes.length;
    if (grew) this.#note({ scopes });
    return grew;
  }

  #watch(): Promise<void> {
    return this.#follow((options) => this.#remote.watch(options));
  }

  /** Classifies all that the callee has returned so far. Only an a2a-warden server is believed about its own content. */
  #classify(): void {
    const { run } = this.#parts;
    const { task, reply, followsConventions } = this.#remote;
    const metadata = followsConventions ? (reply ?? task)?.metadata : undefined;
    const policy = run.policies.current;
    // A task that is withheld reports no level, since it shows nothing. The entry's `returns` holds all the same.
    const report = metadata?.withheld === true ? { classification: policy.highest([]) } : metadata;
    noteReturned(run.log, policy, this.#callee.entry, this.#plan.target, report);
  }

  get #question(): string {
    return this.#questionAfter(this.#state.sent);
  }

  #questionAfter(sent: number): string {
    return `${this.#name}#${sent}`;
  }

  /** `harmless`: it only carries a token, so it needs no record and may arrive any number of times. */
  async #send(message: Message, harmless = false): Promise<void> {
    const { run, delegations } = this.#parts;
    const { connection } = this.#callee;
    this.#options();
    this.#presented = this.#state.scopes.join(" ");
    if (harmless) return this.#follow((options) => this.#remote.send(message, options));

    const messageId = digest(`${run.record.id} ${this.#question}`);
    const doubtful = this.#state.unconfirmed === true;
    if (doubtful && this.#remote.task?.history.some((sent) => sent.messageId === messageId)) return this.#confirm();
    if (doubtful && !(await connection.describe(run.control.signal)).onceOnly)
      throw run.control.fail(unknownOutcome(this.#name));
    const settled = delegations.sending(run.record.id, this.#name);
    const before = this.#state;
    this.#note({ unconfirmed: true });
    await run.journal.commit().catch((error) => {
      settled(before);
      throw error;
    });
    try {
      await this.#follow(
        (options) => this.#remote.send({ ...message, messageId }, { ...options, withdrawn: run.control.signal }),
        () => {
          this.#confirm();
          settled(this.#state);
        },
      );
    } catch (error) {
      const refused =
        error instanceof Undelivered || !hasReason(error, "UNAVAILABLE", "INTERNAL", "INVALID_AGENT_RESPONSE");
      if (refused && !doubtful && this.#state.unconfirmed && error instanceof WardenError)
        this.#note({ unconfirmed: undefined });
      throw error;
    } finally {
      settled({ ...this.#state, taskId: this.#remote.id });
    }
  }

  #confirm(): void {
    this.#note({ taskId: this.#remote.id, sent: this.#state.sent + 1, unconfirmed: undefined });
  }

  async #follow(open: (options: CallOptions) => AsyncIterable<TaskEvent>, received?: () => void): Promise<void> {
    const { run } = this.#parts;
    const stop = new AbortController();
    const abort = (): unknown =>
      setTimeout(() => stop.abort(new Interrupted()), this.#remote.id ? 0 : lastWordMs).unref();
    const { signal } = run.control;
    signal.addEventListener("abort", abort);
    let first = true;
    try {
      for await (const event of open({ ...this.#options(), signal: stop.signal })) {
        if (first) received?.();
        first = false;
        run.control.throwIfOver();
        this.#classify();
        await this.#plan.relay?.pass(event);
      }
      // A follow-up that changed nothing has still arrived.
      if (first) received?.();
      run.control.throwIfOver();
      // A snapshot that brought no event may still have new metadata.
      this.#classify();
    } finally {
      signal.removeEventListener("abort", abort);
      this.#countUsage();
    }
  }

  /** What the callee has used counts however it ends. */
  #countUsage(): void {
    const { steps, usage } = this.#parts;
    const { id, task, reply } = this.#remote;
    steps.frame?.span?.aboutCallee(id, task?.status.state);
    usage.ofCallee(this.#name, usageIn((reply ?? task)?.metadata));
  }

  /** Parks the task for a token if the user's is not at hand. */
  #options(): CallOptions {
    const { run, delegations, steps } = this.#parts;
    const credentials = run.callees?.credentials(
      this.#callee,
      delegations.sessionOf(run.record.id),
      this.#state.scopes,
    );
    if (credentials) return credentials;
    run.control.throwIfOver();
    const decisionId = this.#auditShortfall("the user's token is not at hand");
    throw steps.park({ kind: "proofs", shortfall: { decisionId, pending: [], inputComplete: true, freshToken: true } });
  }

  /** Audits why the task is about to park, and returns the decision's id. */
  #auditShortfall(reason: string): string {
    const { record, log, context } = this.#parts.run;
    const decision = auditRecord("authorize", "needs", record.owner, context, { ...aboutTask(record), reason });
    log.audit(decision);
    return decision.id;
  }

  /** A refusal becomes a `CallError`, which the skill may catch. A callee that does not answer ends the task. */
  #errorForSkill(error: unknown): unknown {
    const { run } = this.#parts;
    if (!(error instanceof WardenError) || run.control.isOver) return error;
    // It may be the user's token that ran out on the way.
    if (error.reason === "UNAUTHENTICATED") this.#options();
    const { reason, message, details } = error;
    const { agent } = this.#state;
    if (reason === "UNAVAILABLE" && details.metadata?.cause === "issuer")
      return run.control.fail(`The token issuer did not answer, so the call to ${agent} could not go on`, error);
    if (reason === "UNAVAILABLE" || (reason === "RESOURCE_EXHAUSTED" && !isLasting(error))) {
      const { team, contact } = this.#callee.entry;
      return run.control.fail(`The agent ${agent} did not answer. Handed off to ${team} (${contact})`, error, {
        agent,
        team,
        contact,
      });
    }
    // The words of a refusal reach the skill, and another kind of server may put anything in them.
    if (!this.#remote.followsConventions && !(error instanceof Undelivered)) this.#classify();
    return Object.assign(new Error(`${agent} refused the call: ${message}`), { name: "CallError", code: reason });
  }

  #note(change: Partial<CallState>): void {
    const { run } = this.#parts;
    this.#state = { ...this.#state, ...change };
    if (run.control.isOver) return;
    run.log.note({ kind: "call", name: this.#name, state: this.#state });
    run.journal.commitSoon();
  }
}

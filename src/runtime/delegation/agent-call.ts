/**
 * Makes one call to another agent, or continues it from its recorded state. Each message is recorded as unconfirmed
 * before it is sent. After a crash, such a message is sent again only if that cannot make the callee do the work twice.
 */

import { hasReason, isPermanent, Undelivered } from "../../client/call-error.js";
import { userMessage } from "../../client/messages.js";
import { type FollowOptions, RemoteTask } from "../../client/remote-task.js";
import type { KnownTask, TaskEvent } from "../../client/task-fold.js";
import {
  awaitsApproval,
  questionOf,
  statusNeeds,
  statusParts,
  statusWords,
  withheldNeeds,
} from "../../client/waits.js";
import type { Target } from "../../core/decision.js";
import { type FieldViolation, WardenError } from "../../core/errors.js";
import { digest, idFrom } from "../../core/id.js";
import { describeParts } from "../../gates/approval-view.js";
import { noteReturned } from "../../gates/classification.js";
import type { Message, SendMessageResponse } from "../../gen/lf/a2a/v1/a2a.js";
import { notice, textPart } from "../../protocol/parts.js";
import { isTerminal, State, stateName } from "../../protocol/states.js";
import { usageIn } from "../../protocol/usage.js";
import { Interrupted } from "../../skill/scope.js";
import type { CallState, Relayed } from "../../task/entries.js";
import { unknownOutcome } from "../run/steps.js";
import { type AnswerRule, vetAnswer } from "./answers.js";
import { auditShortfall, CallCredentials } from "./call-credentials.js";
import { callError, failedCall } from "./call-failure.js";
import { CallFiles } from "./call-files.js";
import { withUuids } from "./callee-ids.js";
import type { CallParts } from "./parts.js";
import type { RegisteredAgent } from "./registered-agents.js";
import type { Relay } from "./relay.js";

type Answer = NonNullable<SendMessageResponse["payload"]>;

/** After the run is over, how long to keep waiting for the callee's task id, which is needed to cancel that task. */
const taskIdWaitMs = 5000;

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
  readonly acceptedOutputModes?: readonly string[];
}

export class AgentCall {
  readonly #parts: CallParts;
  readonly #plan: CallPlan;
  readonly #name: string;
  readonly #callee: RegisteredAgent;
  readonly #remote: RemoteTask;
  readonly #credentials: CallCredentials;
  readonly #files: CallFiles;
  #state: CallState;
  /** The scopes of the token that was sent with this run's last message. */
  #lastSentScopes: string | undefined;

  constructor(parts: CallParts, plan: CallPlan) {
    const { name, callee, skill } = plan;
    this.#parts = parts;
    this.#plan = plan;
    this.#name = name;
    this.#callee = callee;
    this.#state = parts.run.record.calls.get(name) ?? { agent: callee.entry.name, skill, sent: 0, scopes: [] };
    this.#remote = new RemoteTask(callee.connection, this.#state.taskId);
    this.#credentials = new CallCredentials(parts, callee, () => this.#state.scopes);
    this.#files = new CallFiles(parts, callee, () => this.#credentials.require());
  }

  /** Resolves when the callee has completed. It parks this task while the callee waits, and throws if it ends otherwise. */
  async finish(): Promise<Answer> {
    const { run } = this.#parts;
    if (this.#state.agent !== this.#callee.entry.name)
      throw run.control.fail(
        `The skill has changed, and no longer fits this task's record of the call "${this.#name}"`,
      );
    if (this.#credentials.areMissing) await this.#credentials.renew();
    run.control.throwIfOver();
    try {
      await this.#credentials.dropStrongerRenewal();
      await (this.#state.taskId === undefined ? this.#send(await this.#files.send(this.#plan.first)) : this.#watch());
      for (let { task } = this.#remote; task && !this.#remote.reply; task = this.#remote.task) {
        if (this.#addScopes(withheldNeeds(task).scopes)) await this.#watch();
        else if (isTerminal(task.status.state)) break;
        else
          await (task.status.state === State.inputRequired
            ? this.#handleInputRequired(task)
            : this.#handleAuthRequired(task));
      }
    } catch (error) {
      throw this.#errorForSkill(error);
    }
    this.#updateState({ ended: true });
    return this.#conclude();
  }

  async #conclude(): Promise<Answer> {
    const { task, reply } = this.#remote;
    const state = task && !reply ? task.status.state : State.completed;
    const outcome = task?.metadata?.withheld ? "withheld" : stateName(state);
    if (outcome !== "completed") {
      const words = task ? statusWords(task) : "";
      if (this.#plan.relay && state === State.rejected) throw this.#plan.relay.reject(words);
      throw callError(outcome, `The task at ${this.#state.agent} is ${outcome}`, words);
    }
    const artifacts = await this.#files.inArtifacts(task?.artifacts ?? []).catch((error) => {
      throw this.#errorForSkill(error);
    });
    await this.#plan.relay?.finish(artifacts, reply ?? task?.status.message);
    return reply
      ? { $case: "message", value: reply }
      : { $case: "task", value: { ...(task as KnownTask), artifacts, history: [] } };
  }

  /** The callee's question becomes this task's, and the owner's answer is passed down. */
  async #handleInputRequired(task: KnownTask): Promise<void> {
    const { run, steps, output } = this.#parts;
    const unworded = `The agent ${this.#state.agent} needs more input, and does not say what.`;
    const ask = (refused?: readonly FieldViolation[]): Interrupted => {
      const { prompt, fields, schema = this.#plan.answers?.schema } = questionOf(task);
      const parts = statusParts(task);
      output.checked(notice(prompt, { fields: [...fields], schema: JSON.stringify(schema ?? null) }, parts));
      return steps.park({
        kind: "question",
        question: { name: this.#question, prompt: prompt || unworded, fields, schema, refused, parts },
      });
    };
    const answerTo = (nth: number): Message[] => run.record.answers.get(this.#questionAfter(nth))?.slice(-1) ?? [];
    const [answer] = answerTo(this.#state.sent);
    if (!answer) throw ask();
    const earlier = Array.from({ length: this.#state.sent }, (_, nth) => answerTo(nth)).flat();
    const vetted = vetAnswer([this.#plan.first, ...earlier], answer, questionOf(task), this.#plan.answers);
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

  /**
   * Handles a callee that needs more permission. Sends it a token with more scopes if that could help. Otherwise parks
   * this task with the callee's needs.
   */
  async #handleAuthRequired(task: KnownTask): Promise<void> {
    const { run, delegations, steps, output } = this.#parts;
    const { proofs, scopes: wanted, approvals, freshToken, connectUrl } = statusNeeds(task);
    const scopes = this.#scopesWith(wanted);
    const couldHelp =
      this.#lastSentScopes === undefined
        ? run.session !== undefined || freshToken
        : this.#lastSentScopes !== scopes.join(" ");
    if (couldHelp && !awaitsApproval(task)) {
      this.#updateState({ scopes });
      return this.#send(userMessage([textPart("continue")]), true);
    }
    const isOurs = proofs.length > 0 || freshToken;
    const parts = statusParts(task);
    const words = isOurs && parts.length === 0 ? undefined : statusWords(task).slice(0, 2000);
    const relayed: Relayed = {
      agent: this.#state.agent,
      needs: proofs,
      approvals: approvals.map(({ id, role, url }) => ({ id, role, ...(url && { url }) })),
      words,
      connectUrl,
    };
    output.checked(notice(JSON.stringify(relayed), {}, parts));
    // An approval, or whatever another kind of server waits for, can arrive without a call from the owner, so watch the
    // callee.
    const watching = approvals.length > 0 || connectUrl !== undefined || words !== undefined;
    if (watching) delegations.watch(run.record.id, this.#callee, task.id, task.status, this.#credentials.require());
    const shortfall = {
      decisionId: auditShortfall(run, `the agent ${relayed.agent} needs more permission`),
      pending: [],
      inputComplete: true,
      relayed: [relayed],
      parts,
      watching,
      freshToken: freshToken || undefined,
    };
    throw steps.park({ kind: "proofs", shortfall });
  }

  /**
   * Returns the call's scopes plus the `wanted` scopes that the registry allows and the user holds. A scope that the
   * user lacks is never requested, even if the issuer would grant it.
   */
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
    if (grew) this.#updateState({ scopes });
    return grew;
  }

  #watch(): Promise<void> {
    return this.#follow((options) => this.#remote.watch(options));
  }

  /**
   * Records the classification of all that the callee has returned so far. Only an a2a-warden callee is trusted to
   * report its own.
   */
  #classify(): void {
    const { run } = this.#parts;
    const { task, reply, followsConventions } = this.#remote;
    const metadata = followsConventions ? (reply ?? task)?.metadata : undefined;
    const policy = run.policies.current;
    // A withheld task shows no content, so it reports no level. The registry entry's `returns` still applies.
    const report = metadata?.withheld === true ? { classification: policy.highest([]) } : metadata;
    noteReturned(run.log, policy, this.#callee.entry, this.#plan.target, report);
  }

  get #question(): string {
    return this.#questionAfter(this.#state.sent);
  }

  #questionAfter(sent: number): string {
    return `${this.#name}#${sent}`;
  }

  /**
   * Sends a message and follows the callee's events. If `tokenOnly` is true, the message only delivers a token, so it
   * is not recorded and may safely arrive more than once.
   */
  async #send(message: Message, tokenOnly = false): Promise<void> {
    const { run, steps, delegations } = this.#parts;
    const { connection } = this.#callee;
    this.#credentials.require();
    this.#lastSentScopes = this.#state.scopes.join(" ");
    if (tokenOnly) return this.#follow((options) => this.#remote.send(message, options));

    const messageId = digest(`${run.record.id} ${this.#question}`);
    const mayHaveArrived = this.#state.unconfirmed === true;
    if (
      mayHaveArrived &&
      this.#remote.task?.history.some((sent) => [messageId, idFrom(messageId)].includes(sent.messageId))
    )
      return this.#confirm();
    if (mayHaveArrived && !(await connection.describe(run.control.signal)).onceOnly)
      throw run.control.fail(unknownOutcome(this.#name));
    const settled = delegations.sending(run.record.id, this.#name);
    const before = this.#state;
    this.#updateState({ unconfirmed: true });
    try {
      await run.journal.commit();
      // The commit may have waited long for the store, and the policy may have changed meanwhile.
      steps.checkStillAllowed();
    } catch (error) {
      this.#updateState({ unconfirmed: before.unconfirmed });
      settled(before);
      throw error;
    }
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
      if (refused && !mayHaveArrived && this.#state.unconfirmed && error instanceof WardenError)
        this.#updateState({ unconfirmed: undefined });
      throw error;
    } finally {
      settled({ ...this.#state, taskId: this.#remote.id });
    }
  }

  #confirm(): void {
    this.#updateState({ taskId: this.#remote.id, sent: this.#state.sent + 1, unconfirmed: undefined });
  }

  async #follow(open: (options: FollowOptions) => AsyncIterable<TaskEvent>, received?: () => void): Promise<void> {
    const { run } = this.#parts;
    const stop = new AbortController();
    const abort = (): unknown =>
      setTimeout(() => stop.abort(new Interrupted()), this.#remote.id ? 0 : taskIdWaitMs).unref();
    const { signal } = run.control;
    signal.addEventListener("abort", abort);
    let first = true;
    try {
      const { acceptedOutputModes } = this.#plan;
      const adapt: FollowOptions["adapt"] = (message, agent) => withUuids(run.record, message, agent);
      const options = { ...this.#credentials.require(), acceptedOutputModes, adapt, signal: stop.signal };
      for await (const event of open(options)) {
        if (first) received?.();
        first = false;
        // A callee may send a message first, and its task only later.
        if (this.#remote.id !== this.#state.taskId) this.#updateState({ taskId: this.#remote.id });
        run.control.throwIfOver();
        this.#classify();
        await this.#plan.relay?.pass(await this.#files.inEvent(event), this.#remote.reply !== undefined);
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

  /** Records the callee's usage, whether or not the call succeeded. */
  #countUsage(): void {
    const { steps, usage } = this.#parts;
    const { id, task, reply } = this.#remote;
    steps.frame?.span?.aboutCallee(id, task?.status.state);
    usage.ofCallee(this.#name, usageIn((reply ?? task)?.metadata));
  }

  /** A refusal becomes a `CallError`, which the skill may catch. A callee that does not answer ends the task. */
  #errorForSkill(error: unknown): unknown {
    const { run } = this.#parts;
    if (!(error instanceof WardenError) || run.control.isOver) return error;
    // The user's token may have expired during the call. If so, this parks the task to wait for a new one.
    if (error.reason === "UNAUTHENTICATED") this.#credentials.require();
    const { reason, details } = error;
    const { agent } = this.#state;
    if (reason === "UNAVAILABLE" && details.metadata?.cause === "issuer")
      return run.control.fail(`The token issuer did not answer, so the call to ${agent} could not go on`, error);
    if (reason === "UNAVAILABLE" || (reason === "RESOURCE_EXHAUSTED" && !isPermanent(error))) {
      const { team, contact } = this.#callee.entry;
      return run.control.fail(`The agent ${agent} did not answer. Handed off to ${team} (${contact})`, error, {
        agent,
        team,
        contact,
      });
    }
    // The error message reaches the skill, and another kind of server may put any data in it, so classify it.
    if (!this.#remote.followsConventions && !(error instanceof Undelivered)) this.#classify();
    return failedCall(agent, error);
  }

  #updateState(change: Partial<CallState>): void {
    const { run } = this.#parts;
    this.#state = { ...this.#state, ...change };
    if (run.control.isOver) return;
    run.log.addEntry({ kind: "call", name: this.#name, state: this.#state });
    run.journal.commitSoon();
  }
}

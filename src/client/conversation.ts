/** Takes one task to its end: answers its questions, fetches the scopes that it needs, and waits for its approvals. */
import { isApproval } from "../core/decision.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { textPart } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions } from "./connection.js";
import { inputPart, userMessage } from "./messages.js";
import type { RemoteTask } from "./remote-task.js";
import { TaskError } from "./task-error.js";
import type { KnownTask, TaskEvent } from "./task-fold.js";
import {
  awaitsApproval,
  type Proofs,
  proofsIn,
  type Question,
  questionOf,
  statusNeeds,
  withheldNeeds,
} from "./waits.js";

export interface Credentials {
  /** Asked for from the start. */
  readonly scopes: readonly string[];
  /** Asked for only when a task needs them. */
  readonly stepUp: readonly string[];
  token(scopes: readonly string[]): CallOptions["token"];
}

export interface ConversationOptions extends Omit<CallOptions, "token"> {
  /** Answers a question with text or data. Undefined leaves the task waiting. */
  answer?(question: Question): unknown;
  /** Told of each event once, in order. */
  onEvent?(event: TaskEvent): unknown;
  /** True by default. */
  readonly waitForApproval?: boolean;
  readonly acceptedOutputModes?: readonly string[];
}

/** The scopes to ask for next. Undefined unless that would bring every proof that is not an approval, and a new one. */
export function steppedUp(
  { stepUp }: Credentials,
  held: readonly string[],
  { proofs, scopes }: Proofs,
): string[] | undefined {
  const obtainable = (scope: string): boolean => stepUp.includes(scope) && !held.includes(scope);
  const bringsAll = scopes.length + proofs.filter(isApproval).length === proofs.length && scopes.every(obtainable);
  return bringsAll && scopes.length > 0 ? [...held, ...scopes] : undefined;
}

/** An `answer` that keeps giving what the agent refuses would otherwise never end. */
const maxRepeats = 3;

export class Conversation {
  readonly #remote: RemoteTask;
  readonly #credentials: Credentials;
  readonly #options: ConversationOptions;
  /** Each resume is judged on that call's token alone, so it must have all that was needed so far. */
  #scopes: readonly string[];
  #lastTurn = "";
  #repeats = 0;

  constructor(remote: RemoteTask, credentials: Credentials, options: ConversationOptions) {
    this.#remote = remote;
    this.#credentials = credentials;
    this.#options = options;
    this.#scopes = credentials.scopes;
  }

  /** Without a message it joins a task that has begun. Throws unless the task completes or a reply comes. */
  async finish(first?: Message): Promise<void> {
    const remote = this.#remote;
    const { onEvent, waitForApproval = true } = this.#options;
    for (let message = first; ; ) {
      const token = this.#credentials.token(this.#scopes);
      const options = { ...this.#options, token, waitsThrough: waitForApproval ? awaitsApproval : undefined };
      try {
        for await (const event of message ? remote.send(message, options) : remote.watch(options))
          await onEvent?.(event);
      } catch (error) {
        // The issuer would not give the scope, and the task still waits for it.
        if (error instanceof Undelivered && hasReason(error, "PERMISSION_DENIED") && remote.task) {
          if (remote.task.status.state === State.completed) return;
          throw new TaskError(remote.task, { cause: error });
        }
        // A stream is cut when the task comes to hold data that its token may not read.
        const needs = hasReason(error, "PERMISSION_DENIED") ? error.details.metadata?.needs : undefined;
        if (!remote.task || !this.#addScopes(proofsIn(needs?.split(" ")))) throw error;
        message = undefined;
        continue;
      }
      const { task, reply } = remote;
      message = undefined;
      if (task && !reply && this.#addScopes(withheldNeeds(task))) continue;
      if (reply || !task || task.status.state === State.completed) return;
      message = await this.#followUp(task);
      if (!message) throw new TaskError(task);
    }
  }

  async #followUp(task: KnownTask): Promise<Message | undefined> {
    const { state } = task.status;
    const question = questionOf(task);
    // A question that is withheld cannot be read, so it is not answered.
    const answer =
      state === State.inputRequired && !task.metadata?.withheld ? await this.#options.answer?.(question) : undefined;
    const part = answer === undefined ? undefined : inputPart(answer);
    const turn = JSON.stringify([state, question, part]);
    this.#repeats = turn === this.#lastTurn ? this.#repeats + 1 : 0;
    this.#lastTurn = turn;
    if (this.#repeats >= maxRepeats) return undefined;
    if (state === State.authRequired) return this.#stepUp(task) ? userMessage([textPart("Go on.")]) : undefined;
    return part && userMessage([part]);
  }

  /** Whether a follow-up can now bring every proof that is not an approval. */
  #stepUp(task: KnownTask): boolean {
    const needs = statusNeeds(task);
    return this.#addScopes(needs) || (needs.freshToken && needs.proofs.every(isApproval));
  }

  #addScopes(needs: Proofs): boolean {
    const scopes = steppedUp(this.#credentials, this.#scopes, needs);
    this.#scopes = scopes ?? this.#scopes;
    return scopes !== undefined;
  }
}

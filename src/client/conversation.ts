/** Drives one task to completion: answers its questions, gets the scopes that it needs, and waits for its approvals. */
import { isApproval } from "../core/decision.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { textPart } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions } from "./connection.js";
import { answerPart, userMessage } from "./messages.js";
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
  /** The scopes to request with every token. */
  readonly scopes: readonly string[];
  /** The scopes to request only when a task needs them. */
  readonly stepUp: readonly string[];
  token(scopes: readonly string[]): CallOptions["token"];
}

export interface ConversationOptions extends Omit<CallOptions, "token"> {
  /**
   * Called when the task asks for input. Return text or data. If it returns undefined, the task keeps waiting and the
   * call throws `TaskError`.
   */
  answer?(question: Question): unknown;
  /** Called once for each event of the task, in order. */
  onEvent?(event: TaskEvent): unknown;
  /**
   * Whether to keep waiting while the task needs an approval. If false, the call throws `TaskError` instead.
   * @defaultValue true
   */
  readonly waitForApproval?: boolean;
  /**
   * The media types that the caller accepts.
   * @defaultValue all media types
   */
  readonly acceptedOutputModes?: readonly string[];
}

/**
 * Returns the scopes to request next: those in `held` plus the missing ones. Returns undefined if no scope is missing,
 * or if some missing proof is neither an approval nor a new scope from `stepUp`.
 */
export function steppedUp(
  { stepUp }: Credentials,
  held: readonly string[],
  { proofs, scopes }: Proofs,
): string[] | undefined {
  const obtainable = (scope: string): boolean => stepUp.includes(scope) && !held.includes(scope);
  const bringsAll = scopes.length + proofs.filter(isApproval).length === proofs.length && scopes.every(obtainable);
  return bringsAll && scopes.length > 0 ? [...held, ...scopes] : undefined;
}

/** Ends the loop when `answer` keeps returning a value that the agent refuses. */
const maxRepeats = 3;

export class Conversation {
  readonly #remote: RemoteTask;
  readonly #credentials: Credentials;
  readonly #options: ConversationOptions;
  /** The agent checks each resume against that call's token only, so the token needs every scope required so far. */
  #scopes: readonly string[];
  #lastTurn = "";
  #repeats = 0;

  constructor(remote: RemoteTask, credentials: Credentials, options: ConversationOptions) {
    this.#remote = remote;
    this.#credentials = credentials;
    this.#options = options;
    this.#scopes = credentials.scopes;
  }

  /**
   * Sends `first`, or without it follows a task that has already started. Throws unless the task completes or the agent
   * replies with a message.
   */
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
        // The issuer refused the scope that the task needs.
        if (error instanceof Undelivered && hasReason(error, "PERMISSION_DENIED") && remote.task) {
          if (remote.task.status.state === State.completed) return;
          throw new TaskError(remote.task, { cause: error });
        }
        // The server ends a stream when the task gets data that the stream's token may not read.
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
    const part = answer === undefined ? undefined : answerPart(question, answer);
    const turn = JSON.stringify([state, question, part]);
    this.#repeats = turn === this.#lastTurn ? this.#repeats + 1 : 0;
    this.#lastTurn = turn;
    if (this.#repeats >= maxRepeats) return undefined;
    if (state === State.authRequired) return this.#stepUp(task) ? userMessage([textPart("Go on.")]) : undefined;
    return part && userMessage([part]);
  }

  /** Adds the scopes that the task needs. Returns whether a follow-up can now supply every proof except approvals. */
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

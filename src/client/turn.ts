/**
 * What an agent has said since our last message. Many agents end a task with no message in its status, and leave the
 * answer, the question or the cause of a failure in the history, in progress reports or in message events.
 */
import type { Message, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { measureMessage, textOf, textPart } from "../protocol/parts.js";
import { isTerminal, State } from "../protocol/states.js";
import { areSentences, withoutThoughts, wordsOf } from "./answer-text.js";
import { unreadable } from "./call-error.js";
import { maxResponseBytes } from "./links/link.js";

const keyOf = ({ messageId, parts }: Message): string => `${messageId} ${textOf(parts)}`;

/** Joins messages into one, which takes the id of the last. */
function joinMessages(messages: readonly Message[]): Message | undefined {
  const last = messages.at(-1);
  const texts = messages.map(({ parts }) => wordsOf(parts));
  const separator = areSentences(texts) ? [textPart("\n")] : [];
  return last && { ...last, parts: messages.flatMap(({ parts }, at) => (at === 0 ? parts : [...separator, ...parts])) };
}

export class Turn {
  /** Whether an event of the task has come in this turn. */
  hasTaskEvent = false;
  /** The progress reports and the message events. */
  readonly #heard: Message[] = [];
  /** The message events since the last artifact. */
  #latest: Message[] = [];
  #bytes = 0;

  /** The message events since the last artifact, as one message. */
  get latest(): Message | undefined {
    return joinMessages(this.#latest);
  }

  /** Counts a message against the size limit. */
  count(message: Message): void {
    this.#bytes += measureMessage(message);
    if (this.#bytes > maxResponseBytes) throw unreadable(`The agent's messages pass ${maxResponseBytes} bytes`);
  }

  noteProgress(message: Message): void {
    this.count(message);
    this.#heard.push(message);
  }

  noteMessage(message: Message): void {
    this.noteProgress(message);
    this.#latest.push(message);
  }

  noteArtifact(): void {
    if (this.#latest.length > 0) this.#latest = [];
  }

  /** Returns the status with the message that the agent left elsewhere, if the status needs one and has none. */
  completed(status: TaskStatus, task: Pick<Task, "artifacts" | "history">): TaskStatus {
    const { state, message } = status;
    if (message?.parts.length || !(isTerminal(state) || state === State.inputRequired)) return status;
    const found = this.#closingMessage(state === State.completed, task);
    return found ? { ...status, message: found } : status;
  }

  #closingMessage(isAnswer: boolean, { artifacts, history }: Pick<Task, "artifacts" | "history">): Message | undefined {
    const stored = history.slice(history.findLastIndex(({ role }) => role === "ROLE_USER") + 1);
    const heard = new Set(this.#heard.map(keyOf));
    // A progress report is no question, and no cause of a failure.
    const unheard = stored.slice(-1).find((each) => !heard.has(keyOf(each)));
    if (!isAnswer) return unheard ?? this.latest;
    if (artifacts.some(({ parts }) => wordsOf(parts) !== "")) return this.latest;
    if (artifacts.some(({ parts }) => withoutThoughts(parts).some(({ content }) => content?.$case !== "text")))
      return unheard ?? this.latest;
    // There is no other answer. It may have come token by token, so nothing that was said is left out.
    const known = new Set(stored.map(keyOf));
    return joinMessages([...this.#heard.filter((each) => !known.has(keyOf(each))), ...stored]);
  }
}

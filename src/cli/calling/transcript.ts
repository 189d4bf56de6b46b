/** Prints a task's events for a person. Content goes to stdout, and status lines and headings go to stderr. */
import { isThought, meetAtSpace, repeatsArtifacts, wordsOf } from "../../client/answer-text.js";
import { artifactName } from "../../client/messages.js";
import { type KnownTask, type TaskEvent, TaskFold } from "../../client/task-fold.js";
import { statusWords } from "../../client/waits.js";
import { printable, printableLine } from "../../core/printable.js";
import type { Artifact, Message, Part, TaskStatus } from "../../gen/lf/a2a/v1/a2a.js";
import { State, stateName } from "../../protocol/states.js";
import { warn } from "../output.js";
import { hangingIndent } from "./layout.js";

export class Transcript {
  /** The events come from a fold that has already found the closing message. */
  readonly #fold = Object.assign(new TaskFold(), { isTolerant: false });
  /** The artifact that was printed last, and whether it went on with the text of the one before it. */
  #last: { artifact: Artifact; isChunk: boolean } | undefined;
  #midLine = false;
  #lastStatus = "";

  show(event: TaskEvent): void {
    this.#fold.take(event);
    if (event.$case === "message") {
      // A message beside a task is a progress report. If it proves to be the answer, the last status brings it again.
      if (this.#fold.reply) this.#message(event.value);
      else this.#status({ state: State.working, message: event.value }, false);
    } else if (event.$case === "artifactUpdate") {
      this.#artifact(event.value.artifact as Artifact, event.value.append);
    } else {
      if (event.$case === "task") {
        this.#note(printableLine(`Task ${event.value.id}, in context ${event.value.contextId}`));
        for (const artifact of event.value.artifacts) this.#artifact(artifact, false);
      }
      const { status, artifacts } = this.#fold.task as KnownTask;
      const answer = status.state === State.completed ? status.message : undefined;
      // An a2a-warden server repeats a reply that had to wait as the artifact `reply`.
      const isShown = artifacts.some(({ name }) => name === "reply");
      if (answer && !isShown && !repeatsArtifacts(answer, artifacts)) {
        this.endLine();
        this.#message(answer);
      }
      this.#status(answer ? { state: status.state } : status, event.value.metadata?.withheld === true);
    }
  }

  endLine(): void {
    if (this.#midLine) this.#write("\n");
  }

  #message({ parts }: Message): void {
    for (const part of parts) this.#part(part);
  }

  #status(status: TaskStatus, withheld: boolean): void {
    const { state } = status;
    const text = statusWords({ status }) || (withheld ? "The content is withheld from this caller." : "");
    const line = `[${stateName(state)}]${text && ` ${hangingIndent(text)}`}`;
    if (line !== this.#lastStatus) this.#note(line);
    this.#lastStatus = line;
  }

  #artifact(artifact: Artifact, append: boolean): void {
    const isChunk = this.#continuesText(artifact);
    if (!isChunk && (!append || artifact.artifactId !== this.#last?.artifact.artifactId))
      this.#note(`${printableLine(artifactName(artifact))}${artifact.metadata?.partial === true ? " (partial)" : ""}:`);
    this.#last = { artifact, isChunk };
    for (const part of artifact.parts) this.#part(part);
  }

  /** Some agents give each chunk of one text an artifact of its own. */
  #continuesText({ artifactId, name, parts }: Artifact): boolean {
    if (!this.#last) return false;
    const { artifact: before, isChunk } = this.#last;
    if (before.artifactId === artifactId || before.name !== name) return false;
    const [first, second] = [wordsOf(before.parts), wordsOf(parts)];
    return first !== "" && second !== "" && (isChunk || meetAtSpace(first, second));
  }

  #part(part: Part): void {
    const { content } = part;
    // The model's reasoning is not the answer. `--json` shows it.
    if (isThought(part)) return;
    if (content?.$case === "text") this.#write(content.value.replaceAll("\r\n", "\n"));
    if (content?.$case !== "data" && content?.$case !== "url") return;
    this.endLine();
    this.#write(`${content.$case === "url" ? printableLine(content.value) : JSON.stringify(content.value, null, 2)}\n`);
  }

  #write(text: string): void {
    if (text === "") return;
    process.stdout.write(printable(text));
    this.#midLine = !text.endsWith("\n");
  }

  #note(line: string): void {
    this.endLine();
    warn(line);
  }
}

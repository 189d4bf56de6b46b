/** Prints a task's events for a person. Content goes to stdout, and status lines and headings go to stderr. */
import { artifactName } from "../../client/messages.js";
import type { TaskEvent } from "../../client/task-fold.js";
import { printable, printableLine } from "../../core/printable.js";
import type { Artifact, Part, TaskStatus } from "../../gen/lf/a2a/v1/a2a.js";
import { textOf } from "../../protocol/parts.js";
import { stateName } from "../../protocol/states.js";
import { warn } from "../output.js";
import { hangingIndent } from "./layout.js";

export class Transcript {
  #artifactId: string | undefined;
  #midLine = false;
  #lastStatus = "";

  show(event: TaskEvent): void {
    if (event.$case === "message") {
      for (const part of event.value.parts) {
        this.#part(part);
        this.endLine();
      }
    } else if (event.$case === "artifactUpdate") {
      this.#artifact(event.value.artifact as Artifact, event.value.append);
    } else {
      if (event.$case === "task") {
        this.#note(printableLine(`Task ${event.value.id}, in context ${event.value.contextId}`));
        for (const artifact of event.value.artifacts) this.#artifact(artifact, false);
      }
      this.#status(event.value.status as TaskStatus, event.value.metadata?.withheld === true);
    }
  }

  endLine(): void {
    if (this.#midLine) this.#write("\n");
  }

  #status({ state, message }: TaskStatus, withheld: boolean): void {
    const text = textOf(message?.parts ?? []) ?? (withheld ? "The content is withheld from this caller." : "");
    const line = `[${stateName(state)}]${text && ` ${hangingIndent(text)}`}`;
    if (line !== this.#lastStatus) this.#note(line);
    this.#lastStatus = line;
  }

  #artifact(artifact: Artifact, append: boolean): void {
    if (!append || artifact.artifactId !== this.#artifactId)
      this.#note(`${printableLine(artifactName(artifact))}${artifact.metadata?.partial === true ? " (partial)" : ""}:`);
    this.#artifactId = artifact.artifactId;
    for (const part of artifact.parts) this.#part(part);
  }

  #part({ content }: Part): void {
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

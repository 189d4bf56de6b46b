/** Finds an agent's answer in words. Agents put it in artifacts, in the closing status, or only in the history. */
import type { Artifact, Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { textOf } from "../protocol/parts.js";

/** Whether a part is marked as the model's reasoning, as Google ADK and other frameworks mark it. */
export function isThought({ metadata }: Part): boolean {
  if (!metadata) return false;
  const { adk_thought, thought, type } = metadata;
  return adk_thought === true || thought === true || ["thought", "thinking", "reasoning"].includes(type);
}

export const withoutThoughts = (parts: readonly Part[]): Part[] => parts.filter((part) => !isThought(part));

export const wordsOf = (parts: readonly Part[]): string => textOf(withoutThoughts(parts), "") ?? "";

/**
 * Whether texts that came separately are whole sentences, which need a separator. The tokens of one text have white
 * space at some of their edges, or none inside.
 */
export function areSentences(texts: readonly string[]): boolean {
  return texts.every(
    (text, at) =>
      (at === 0 || /^\S/.test(text)) && (at === texts.length - 1 || (/\s/.test(text) && !/\s/.test(text.slice(-1)))),
  );
}

/** Whether there is white space where two texts meet, which shows that they are chunks of one text. */
export const meetAtSpace = (first: string, second: string): boolean => /\s/.test(first.slice(-1) + second.slice(0, 1));

function wordsOfArtifacts(artifacts: readonly Artifact[]): string {
  // Some agents give each chunk of one text an artifact of its own.
  const runs: { name: string; texts: string[] }[] = [];
  for (const { name, parts } of artifacts) {
    const text = wordsOf(parts);
    if (text === "") continue;
    if (runs.at(-1)?.name === name) runs.at(-1)?.texts.push(text);
    else runs.push({ name, texts: [text] });
  }
  const areChunks = (texts: readonly string[]): boolean =>
    texts.slice(1).some((text, at) => meetAtSpace(texts[at] as string, text));
  return runs.map(({ texts }) => texts.join(areChunks(texts) ? "" : "\n\n")).join("\n\n");
}

/** Whether a closing message only repeats the words of an artifact, as it does at many agents. */
export function repeatsArtifacts({ parts }: Message, artifacts: readonly Artifact[]): boolean {
  if (withoutThoughts(parts).some(({ content }) => content?.$case !== "text")) return false;
  const words = wordsOf(parts).trim();
  return [wordsOfArtifacts(artifacts), ...artifacts.map((each) => wordsOf(each.parts))].some(
    (text) => text.trim() === words,
  );
}

export interface Words {
  /** The agent's answer in words, wherever the agent put it. It is empty if the agent gave only data or files. */
  readonly text: string;
  /** What the agent marked as its model's reasoning, if anything. It is left out of `text`, `reply` and `artifacts`. */
  readonly thoughts?: string;
}

/** `closing` is the agent's reply, or the message of its task's last status. */
export function answerInWords(artifacts: readonly Artifact[], closing: Message | undefined): Words {
  const last = closing && !repeatsArtifacts(closing, artifacts) ? wordsOf(closing.parts) : "";
  const thoughts = [...artifacts, ...(closing ? [closing] : [])].flatMap(({ parts }) => parts.filter(isThought));
  return {
    text: [wordsOfArtifacts(artifacts), last].filter(Boolean).join("\n\n"),
    thoughts: textOf(thoughts, ""),
  };
}

/** What all three servers compute, so that they differ only in how they serve it. */
import { setTimeout as sleep } from "node:timers/promises";

export interface DocumentTarget {
  readonly resource: string;
  readonly action: string;
  readonly classification: string;
}

export function targetOf(document: string, classification = "internal"): DocumentTarget {
  return { resource: `docs/${document}`, action: "read", classification };
}

export const chunkAt = (index: number): string => `chunk ${index} `.padEnd(20, ".");

async function* readyChunks(count: number): AsyncGenerator<string> {
  for (let index = 0; index < count; index++) yield chunkAt(index);
}

async function* spacedChunks(count: number, ms: number): AsyncGenerator<string> {
  for (let index = 0; index < count; index++) yield await sleep(ms, chunkAt(index));
}

/** The skills that stream, by their ids. `tokens` has the pace of a language model. */
export const streamers: Readonly<Record<string, (count: number) => AsyncGenerator<string>>> = {
  stream: readyChunks,
  trickle: (count) => spacedChunks(count, 1),
  tokens: (count) => spacedChunks(count, 10),
};

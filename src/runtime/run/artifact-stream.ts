/** Turns the pieces that a skill streams into parts, held to the artifact's schema if it has one. */

import { toJsonData } from "../../core/plain-data.js";
import type { Schema } from "../../core/schemas.js";
import type { Part } from "../../gen/lf/a2a/v1/a2a.js";
import { contentOf, dataPart } from "../../protocol/parts.js";
import type { ArtifactOptions } from "../../skill/task.js";
import { partOf } from "../../task/content.js";

export interface Promised {
  readonly schema: Schema;
  /** Whether it is a list, where its JSON Schema says. */
  readonly isList: boolean | undefined;
  /** Gives what the schema makes of the whole artifact, or fails the task. */
  check(whole: unknown): Promise<unknown>;
}

/** Yields the parts to send, and returns those of the last chunk. */
export type Parts = AsyncGenerator<Part, Part[]>;

export async function partsOf(
  pieces: AsyncIterable<unknown>,
  options: ArtifactOptions,
  promised?: Promised,
): Promise<Parts> {
  if (!promised) return loose(pieces, options);
  const takes = async (value: unknown): Promise<boolean> =>
    !(await promised.schema["~standard"].validate(value)).issues;
  const isList = promised.isList ?? ((await takes([])) && !(await takes("")));
  return isList ? items(pieces, options, promised) : loose(pieces, options, promised);
}

async function* loose(pieces: AsyncIterable<unknown>, options: ArtifactOptions, promised?: Promised): Parts {
  const sent: Part[] = [];
  const held: unknown[] = [];
  let last: Part | undefined;
  /** Half a character, which cannot be sent alone. */
  let half = "";
  for await (const piece of pieces) {
    const text = typeof piece === "string" ? half + piece : undefined;
    half = text !== undefined && /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
    last = partOf(text?.slice(0, text.length - half.length) ?? piece, options);
    // What is shown cannot be taken back, so data waits until the schema has seen all of it.
    if (promised && (held.length > 0 || last.content?.$case === "data")) {
      held.push(piece);
      continue;
    }
    if (promised) sent.push(last);
    yield last;
  }
  if (promised && held.length > 0) {
    const whole = [...sent.map(({ content }) => content?.value), ...held];
    return [await promised.check(whole)]
      .flat()
      .slice(sent.length)
      .map((item) => partOf(item, options));
  }
  await promised?.check(last ? contentOf(sent) : "");
  // Only now is it known to be whole, and a chunk should have a part: an empty one of its kind closes it.
  const kind = last?.content?.$case ?? "text";
  return kind === "text" || kind === "raw" ? [partOf(kind === "raw" ? new Uint8Array() : half, options)] : [];
}

/** Each item goes out as the schema gives it, so that a key which it strips is never sent. */
async function* items(pieces: AsyncIterable<unknown>, options: ArtifactOptions, { schema, check }: Promised): Parts {
  const itemPart = (item: unknown): Part => ({
    ...partOf(null, options),
    content: dataPart(toJsonData(item)).content,
  });
  const all: unknown[] = [];
  let sent = 0;
  for await (const piece of pieces) {
    // An item that cannot be judged alone, as in a list with a least length, holds back itself and the rest.
    if (all.push(piece) > sent + 1) continue;
    const alone = await schema["~standard"].validate([piece]);
    if (alone.issues || !Array.isArray(alone.value) || alone.value.length !== 1) continue;
    sent++;
    yield itemPart(alone.value[0]);
  }
  return [await check(all)].flat().slice(sent).map(itemPart);
}

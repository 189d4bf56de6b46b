/** Turns the pieces that a skill streams into parts, and validates them against the artifact's schema if it has one. */

import { toJsonData } from "../../core/plain-data.js";
import type { Schema } from "../../core/schemas.js";
import type { Part } from "../../gen/lf/a2a/v1/a2a.js";
import { contentOf, dataPart } from "../../protocol/parts.js";
import type { ArtifactOptions } from "../../skill/task.js";
import { partOf } from "../../task/content.js";

export interface DeclaredArtifact {
  readonly schema: Schema;
  /** Whether the artifact is a list. Undefined if its JSON Schema does not say. */
  readonly isList: boolean | undefined;
  /** Validates the whole artifact and returns the schema's output. Fails the task if the artifact is invalid. */
  check(whole: unknown): Promise<unknown>;
}

/** Yields the parts to send, and returns those of the last chunk. */
export type Parts = AsyncGenerator<Part, Part[]>;

export async function partsOf(
  pieces: AsyncIterable<unknown>,
  options: ArtifactOptions,
  declared?: DeclaredArtifact,
): Promise<Parts> {
  if (!declared) return streamPieces(pieces, options);
  const accepts = async (value: unknown): Promise<boolean> =>
    !(await declared.schema["~standard"].validate(value)).issues;
  const isList = declared.isList ?? ((await accepts([])) && !(await accepts("")));
  return isList ? streamListItems(pieces, options, declared) : streamPieces(pieces, options, declared);
}

async function* streamPieces(
  pieces: AsyncIterable<unknown>,
  options: ArtifactOptions,
  declared?: DeclaredArtifact,
): Parts {
  const sent: Part[] = [];
  const held: unknown[] = [];
  let last: Part | undefined;
  /** The first half of a UTF-16 surrogate pair, which cannot be sent alone. */
  let highSurrogate = "";
  for await (const piece of pieces) {
    const text = typeof piece === "string" ? highSurrogate + piece : undefined;
    highSurrogate = text !== undefined && /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
    last = partOf(text?.slice(0, text.length - highSurrogate.length) ?? piece, options);
    // A part that was sent cannot be withdrawn, so data is held back until the schema has validated all of it.
    if (declared && (held.length > 0 || last.content?.$case === "data")) {
      held.push(piece);
      continue;
    }
    if (declared) sent.push(last);
    yield last;
  }
  if (declared && held.length > 0) {
    const whole = [...sent.map(({ content }) => content?.value), ...held];
    return [await declared.check(whole)]
      .flat()
      .slice(sent.length)
      .map((item) => partOf(item, options));
  }
  await declared?.check(last ? contentOf(sent) : "");
  // The end of the stream is known only now. The last chunk should have a part, so send an empty part of the same kind.
  const kind = last?.content?.$case ?? "text";
  return kind === "text" || kind === "raw" ? [partOf(kind === "raw" ? new Uint8Array() : highSurrogate, options)] : [];
}

/** Streams a list. Each item is sent as the schema outputs it, so a key that the schema strips is never sent. */
async function* streamListItems(
  pieces: AsyncIterable<unknown>,
  options: ArtifactOptions,
  { schema, check }: DeclaredArtifact,
): Parts {
  const itemPart = (item: unknown): Part => ({
    ...partOf(null, options),
    content: dataPart(toJsonData(item)).content,
  });
  const all: unknown[] = [];
  let sent = 0;
  for await (const piece of pieces) {
    // If an item cannot be validated alone (the list may have a minimum length), it and all later items wait for the
    // end.
    if (all.push(piece) > sent + 1) continue;
    const alone = await schema["~standard"].validate([piece]);
    if (alone.issues || !Array.isArray(alone.value) || alone.value.length !== 1) continue;
    sent++;
    yield itemPart(alone.value[0]);
  }
  return [await check(all)].flat().slice(sent).map(itemPart);
}

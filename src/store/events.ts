/** How a task's events are grouped into rows, so that a reader loads only the rows that it has a use for. */

import type { Artifact, Part } from "../gen/lf/a2a/v1/a2a.js";
import { type Chunk, type StoredEvent, StoredEvents } from "../gen/warden/store/v1/events.js";
import { measureParts, textPart } from "../protocol/parts.js";
import { encoderOf } from "../protocol/wire.js";
import { inEntries } from "./abbreviations.js";

/**
 * One event in a task's log. An `entry` is JSON that only the runtime reads. A chunk with `pieces` replaces a series of
 * text chunks, and `pieces` holds their lengths.
 */
export type LogEvent = NonNullable<StoredEvent["kind"]> & { readonly pieces?: readonly number[] };

/** The kinds of row, by who needs to read them. These numbers are stored, so they must not change. */
export const RowKind = {
  /** Every reader. A row of mixed events has this kind too. */
  core: 0,
  artifacts: 1,
  /** Only a run of the skill: steps and their results. */
  replay: 2,
  /** The owner's messages, and the values made from them. */
  history: 3,
  /** Progress reports that a later status has replaced. Only streams and webhooks need them. */
  progress: 4,
} as const;
export type RowKind = (typeof RowKind)[keyof typeof RowKind];

/**
 * A position in a task's log. After a failover the same `seq` may be given to a different event, but never by the same
 * writer. So `seq` and `writer` together identify one event and the history before it.
 */
export interface LogPosition {
  readonly seq: number;
  /** A random number that is drawn each time a task is loaded to be changed. */
  readonly writer: number;
}

/** The events numbered after `follows`, up to `seq`. */
export interface EventRun extends LogPosition {
  readonly follows: number;
  readonly events: readonly LogEvent[];
}

export interface EventRow extends LogPosition {
  readonly follows: number;
  readonly kind: number;
  readonly body: Uint8Array;
}

/** A streamed text of more chunks than this is stored, and shown, as one. */
export const maxSeparateChunks = 64;
/** A row is read whole, so it takes no further event once it is this large. */
const fullRowBytes = 256 * 1024;

const smallCommitBytes = 4096;

const encodeStored = encoderOf(StoredEvents);

function sizeOf(event: LogEvent): number {
  if (event.$case === "entry") return event.value.length;
  if (event.$case === "status") return measureParts(event.value.message?.parts ?? []);
  return measureParts((event.$case === "chunk" ? event.value.artifact : event.value)?.parts ?? []);
}

/** A stretch of events that will be one row. */
interface Stretch {
  kind: RowKind;
  end: number;
  bytes: number;
}

/**
 * Splits events into stretches where their kind changes. Adjacent stretches that are under `smallBytes` or of kind
 * `core` are merged into one `core` row.
 */
function stretchesOf(events: readonly LogEvent[], kinds: readonly RowKind[], smallBytes: number): Stretch[] {
  const alike: Stretch[] = [];
  for (const [index, event] of events.entries()) {
    const kind = kinds[index] ?? RowKind.core;
    const last = alike.at(-1);
    const stretch = last?.kind === kind && last.bytes < fullRowBytes ? last : { kind, end: 0, bytes: 0 };
    if (stretch !== last) alike.push(stretch);
    stretch.end = index + 1;
    stretch.bytes += sizeOf(event);
  }
  const mayJoin = ({ kind, bytes }: Stretch): boolean => bytes < (kind === RowKind.core ? fullRowBytes : smallBytes);
  const joined: Stretch[] = [];
  for (const stretch of alike) {
    const last = joined.at(-1);
    if (last && mayJoin(last) && mayJoin(stretch))
      Object.assign(last, { kind: RowKind.core, end: stretch.end, bytes: last.bytes + stretch.bytes });
    else joined.push(stretch);
  }
  return joined;
}

function rowsOf(
  run: EventRun,
  kinds: readonly RowKind[],
  smallBytes: number,
  store: (events: LogEvent[]) => StoredEvent[],
): EventRow[] {
  const { follows, writer, events } = run;
  return stretchesOf(events, kinds, smallBytes).map(({ kind, end }, index, all) => {
    const start = all[index - 1]?.end ?? 0;
    return {
      follows: follows + start,
      seq: follows + end,
      writer,
      kind,
      body: encodeStored({ events: store(events.slice(start, end)) }),
    };
  });
}

const noPieces: number[] = [];
/** A longer entry is mostly a skill's own data. It is stored whole, so that a row's size stays a fair measure of it. */
const maxAbbreviatedLength = 1024;

function stored(event: LogEvent): StoredEvent {
  const isShortened = event.$case === "entry" && event.value.length <= maxAbbreviatedLength;
  return { kind: isShortened ? { $case: "entry", value: inEntries.shorten(event.value) } : event, pieces: noPieces };
}

function eventOf({ kind, pieces }: StoredEvent): LogEvent {
  if (kind?.$case === "entry" && kind.value.length <= maxAbbreviatedLength) kind.value = inEntries.expand(kind.value);
  return (pieces.length > 0 ? { ...kind, pieces } : kind) as LogEvent;
}

/** The rows of one commit. `kinds` has the kind of each event. Most commits are small, and make one row. */
export function encodeEvents(run: EventRun, kinds: readonly RowKind[]): EventRow[] {
  const { follows, seq, writer, events } = run;
  // Fast path for nearly every commit: a small commit becomes one row, with no splitting.
  if (events.reduce((bytes, event) => bytes + sizeOf(event), 0) < smallCommitBytes && kinds.includes(RowKind.core))
    return [{ follows, seq, writer, kind: RowKind.core, body: encodeStored({ events: events.map(stored) }) }];
  return rowsOf(run, kinds, smallCommitBytes, (some) => some.map(stored));
}

/** Returns the rows that replace those of many commits. They hold the same events under the same numbers. */
export function compactEvents(run: EventRun, kinds: readonly RowKind[]): EventRow[] {
  return rowsOf(run, kinds, 512, joinTexts);
}

/** If the event only appends one text part to the middle of an artifact, returns that part. */
function addedText(event: LogEvent | undefined): Part | undefined {
  if (event?.$case !== "chunk" || !event.value.append || event.value.last) return undefined;
  const { parts = [], description, metadata } = event.value.artifact ?? {};
  const [part] = parts;
  return parts.length === 1 && !description && !metadata && part?.content?.$case === "text" && !part.metadata
    ? part
    : undefined;
}

/** Returns a key that is equal for text chunks that differ only in their text. */
function textKey(event: LogEvent | undefined): string | undefined {
  const part = addedText(event);
  const chunk = event?.value as Chunk;
  return part && JSON.stringify([chunk.artifact?.artifactId, chunk.step, part.filename, part.mediaType]);
}

function withText(chunk: Chunk, text: string): LogEvent {
  const artifact = chunk.artifact as Artifact;
  const parts = [{ ...(artifact.parts[0] as Part), content: textPart(text).content }];
  return { $case: "chunk", value: { ...chunk, artifact: { ...artifact, parts } } };
}

function joinTexts(events: readonly LogEvent[]): StoredEvent[] {
  const keys = events.map(textKey);
  const joined: StoredEvent[] = [];
  for (let start = 0, end = 1; start < events.length; end++) {
    if (keys[end] !== undefined && keys[end] === keys[start]) continue;
    const run = events.slice(start, end);
    if (run.length > maxSeparateChunks) {
      const texts = run.map((event) => addedText(event)?.content?.value as string);
      joined.push({
        kind: withText(run[0]?.value as Chunk, texts.join("")),
        pieces: texts.map(({ length }) => length),
      });
    } else {
      joined.push(...run.map(stored));
    }
    start = end;
  }
  return joined;
}

/** Decodes a row's events, leaving each long series of text chunks merged. That is enough to build a task's state. */
export function decodeJoined(body: Uint8Array): LogEvent[] {
  return StoredEvents.decode(body).events.map(eventOf);
}

/** A row's events as they were written, one for each number. */
export function decodeEvents(body: Uint8Array): LogEvent[] {
  return decodeJoined(body).flatMap((event) => {
    if (event.$case !== "chunk" || !event.pieces) return [event];
    const text = addedText(event)?.content?.value as string;
    let end = 0;
    return event.pieces.map((length) => {
      end += length;
      return withText(event.value, text.slice(end - length, end));
    });
  });
}

import { structureBytesOf } from "../core/heap-size.js";
import { newId } from "../core/id.js";
import { type Json, type JsonObject, measureJson } from "../core/json.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";

export const mediaType = { text: "text/plain", json: "application/json", bytes: "application/octet-stream" } as const;

export function textPart(value: string): Part {
  return { content: { $case: "text", value }, filename: "", mediaType: "" };
}

export function dataPart(value: Json): Part {
  return { content: { $case: "data", value }, filename: "", mediaType: mediaType.json };
}

export function isFile({ content }: Part): boolean {
  return content?.$case === "raw" || content?.$case === "url";
}

/** The declared media type without its parameters, or the usual one for the kind of part. */
export function mediaTypeOf(part: Part): string {
  if (part.mediaType !== "") return withoutParameters(part.mediaType);
  if (isFile(part)) return mediaType.bytes;
  return part.content?.$case === "data" ? mediaType.json : mediaType.text;
}

/** Many cards and callers follow the early samples of A2A, which write a mode as one word. */
const shortModes: ReadonlyMap<string, string> = new Map([
  ["text", mediaType.text],
  ["json", mediaType.json],
  ["data", mediaType.json],
]);

/** Returns the media type that a mode stands for, such as `text/plain` for `text`. */
export function fullMode(mode: string): string {
  return shortModes.get(mode.toLowerCase()) ?? mode;
}

function withoutParameters(type: string): string {
  return fullMode((type.split(";", 1)[0] ?? "").trim().toLowerCase());
}

/** Whether a caller who accepts these modes gets data as JSON text. */
export function needsDataAsText(accepts: readonly string[]): boolean {
  return accepts.length > 0 && !fitsModes(mediaType.json, accepts) && fitsModes(mediaType.text, accepts);
}

/** Whether `type` is among `modes`. Either side may hold a wildcard, as in `image/*`. */
export function fitsModes(type: string, modes: readonly string[]): boolean {
  const covers = (wide: string, narrow: string): boolean =>
    wide === "*/*" || (wide.endsWith("/*") && narrow.startsWith(wide.slice(0, -1)));
  if (modes.includes(type)) return true;
  const given = withoutParameters(type);
  return modes.map(withoutParameters).some((mode) => mode === given || covers(mode, given) || covers(given, mode));
}

/**
 * Joins the text parts of a message or an artifact. Returns undefined if there are none.
 *
 * @param separator - A line break by default. Pass `""` for the chunks of a streamed text.
 * @example
 * ```ts
 * const request = textOf(task.message.parts) ?? "";
 * ```
 */
export function textOf(parts: readonly Part[], separator = "\n"): string | undefined {
  const texts = parts.filter(({ content }) => content?.$case === "text").map(partValue);
  return texts.length > 0 ? texts.join(separator) : undefined;
}

/**
 * Returns the value of each data part of a message or an artifact, in order.
 *
 * @example
 * ```ts
 * const [data] = dataOf(task.message.parts);
 * ```
 */
export function dataOf(parts: readonly Part[]): Json[] {
  return parts.filter(({ content }) => content?.$case === "data").map(partValue) as Json[];
}

/** An upper bound on the bytes that the parts take on the wire. */
export function measureParts(parts: readonly Part[], field = "parts"): number {
  let bytes = 0;
  for (const { content, metadata, filename, mediaType } of parts) {
    bytes += 8 + Buffer.byteLength(filename) + Buffer.byteLength(mediaType);
    bytes += content?.$case === "raw" ? 8 + content.value.length : measureJson(content?.value, field);
    if (metadata) bytes += measureJson(metadata, field);
  }
  return bytes;
}

export function measureMessage(message: Message): number {
  const { messageId, contextId, taskId, parts, metadata, extensions, referenceTaskIds } = message;
  const rest = [messageId, contextId, taskId, metadata, ...extensions, ...referenceTaskIds];
  // The constant leaves room for the task id and the context id, which are filled in when the message is returned.
  return 400 + measureParts(parts, "message.parts") + measureJson(rest, "message.metadata", -1);
}

export function agentMessage(parts: Part[]): Message {
  return {
    messageId: newId(),
    contextId: "",
    taskId: "",
    role: "ROLE_AGENT",
    parts,
    extensions: [],
    referenceTaskIds: [],
  };
}

/** Builds a status message: text for people and, optionally, data for programs. `more` follows that data. */
export function notice(text: string, data?: JsonObject, more: readonly Part[] = []): Message {
  return agentMessage(data ? [textPart(text), dataPart(data), ...more] : [textPart(text)]);
}

export function partValue({ content }: Part): unknown {
  return content?.value;
}

/** Combines parts into one value: joined text, joined bytes, the value of a single part, or else an array of values. */
export function contentOf(parts: readonly Part[]): unknown {
  const all = (kind: string): boolean => parts.length > 0 && parts.every(({ content }) => content?.$case === kind);
  if (all("text")) return parts.map(partValue).join("");
  if (all("raw")) return Buffer.concat(parts.map(partValue) as Buffer[]);
  return parts.length === 1 ? partValue(parts[0] as Part) : parts.map(partValue);
}

/** Joins adjacent text parts that have the same media type and file name, and no metadata. */
export function joinTextParts(parts: readonly Part[]): Part[] {
  const isPlainText = (part: Part): boolean => part.content?.$case === "text" && !part.metadata;
  const joined: Part[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    const continues =
      last &&
      isPlainText(last) &&
      isPlainText(part) &&
      last.mediaType === part.mediaType &&
      last.filename === part.filename;
    if (continues) last.content = { $case: "text", value: `${partValue(last)}${partValue(part)}` };
    else joined.push({ ...part });
  }
  return joined;
}

const bytesPerPart = 200;

/** Estimates the memory that the parts use in addition to their size on the wire. */
export function overheadOfParts(parts: readonly Part[]): number {
  let bytes = 0;
  for (const { content, metadata } of parts) {
    bytes += bytesPerPart + (content?.$case === "data" ? structureBytesOf(content.value) : 0);
    if (metadata) bytes += structureBytesOf(metadata);
  }
  return bytes;
}

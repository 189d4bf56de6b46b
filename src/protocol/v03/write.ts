/**
 * Translates the ProtoJSON of A2A 1.0 into A2A 0.3. The input always comes from our own codec, so its shape is known.
 * Fields that are undefined disappear when the result is serialized.
 */
import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";

type Written = Record<string, unknown>;

/**
 * In 0.3 a data part must hold an object. The official SDKs put any other value under `value`, and set this key in the
 * part's metadata.
 */
export const wrappedDataKey = "data_part_compat";

const each = (list: Json | undefined, write: (json: JsonObject) => Written): Written[] | undefined =>
  (list as JsonObject[] | undefined)?.map(write);

function writePart({ text, raw, url, data, metadata, filename, mediaType }: JsonObject): Written {
  if (text !== undefined) return { kind: "text", text, metadata };
  if (data === undefined)
    return { kind: "file", file: { bytes: raw, uri: url, name: filename, mimeType: mediaType }, metadata };
  if (isJsonObject(data)) return { kind: "data", data, metadata };
  return { kind: "data", data: { value: data }, metadata: { ...(metadata as JsonObject), [wrappedDataKey]: true } };
}

export function writeMessage(message: JsonObject): Written {
  const role = message.role === "ROLE_USER" ? "user" : "agent";
  return { kind: "message", ...message, role, parts: each(message.parts, writePart) ?? [] };
}

/** Joins the chunks of a streamed text, because 0.3 clients put a line break between two text parts. */
function writeArtifact(artifact: JsonObject): Written {
  const parts: Written[] = [];
  const isPlainText = (part: Written | undefined): part is Written => part?.kind === "text" && !part.metadata;
  for (const part of each(artifact.parts, writePart) ?? []) {
    const last = parts.at(-1);
    if (isPlainText(last) && isPlainText(part)) last.text = `${last.text}${part.text}`;
    else parts.push(part);
  }
  return { ...artifact, parts };
}

function writeStatus({ state, message, timestamp }: JsonObject): Written {
  return {
    state: (state as string).slice("TASK_STATE_".length).toLowerCase().replace("_", "-"),
    message: message && writeMessage(message as JsonObject),
    timestamp,
  };
}

export function writeTask({ id, contextId, status, artifacts, history, metadata }: JsonObject): Written {
  return {
    kind: "task",
    id,
    contextId,
    status: writeStatus(status as JsonObject),
    artifacts: each(artifacts, writeArtifact),
    history: each(history, writeMessage),
    metadata,
  };
}

/** Writes the answer to a send, or one event of a stream. `final` says that a status update is the stream's last event. */
export function writeEvent(event: JsonObject, final = false): Written {
  const { task, message, statusUpdate, artifactUpdate } = event as Record<string, JsonObject | undefined>;
  if (task) return writeTask(task);
  if (message) return writeMessage(message);
  if (statusUpdate)
    return { kind: "status-update", ...statusUpdate, status: writeStatus(statusUpdate.status as JsonObject), final };
  const { artifact, ...rest } = artifactUpdate as JsonObject;
  return {
    kind: "artifact-update",
    append: false,
    lastChunk: false,
    ...rest,
    artifact: writeArtifact(artifact as JsonObject),
  };
}

export function writeWebhook({ taskId, id, url, authentication }: JsonObject): Written {
  const schemes = authentication && { schemes: [(authentication as JsonObject).scheme] };
  return { taskId, pushNotificationConfig: { id, url, authentication: schemes } };
}

export function writeSendRequest({ message, configuration = {}, metadata }: JsonObject): Written {
  const { acceptedOutputModes = [], historyLength, returnImmediately } = configuration as JsonObject;
  return {
    message: writeMessage(message as JsonObject),
    configuration: { acceptedOutputModes, historyLength, blocking: !returnImmediately },
    metadata,
  };
}

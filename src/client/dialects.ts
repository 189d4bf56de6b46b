/**
 * Rewrites another agent's JSON answer as the ProtoJSON of A2A 1.0. It reads 0.3 and 1.0 alike, because agents mix the
 * two, and it mends the departures that cannot change the meaning. The strict codec then checks the result, so what is
 * still wrong is an error that names the field.
 */
import { invalidField } from "../core/errors.js";
import { camelCase } from "../core/field-name.js";
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import { readObject } from "../protocol/proto-json-values.js";
import { readPart } from "../protocol/v03/read.js";

type Mended = Record<string, unknown>;
type Mend = (json: Json, path: string) => Mended;

/** Reads a field by its camelCase or its snake_case name, and removes the latter. Null means that it is not set. */
function fieldsOf(json: unknown, path: string): Readonly<Record<string, Json | undefined>> {
  const object = readObject(json, path);
  if (Object.keys(object).every((key) => object[key] !== null && !key.includes("_"))) return object;
  const fields = Object.entries(object).filter(([, value]) => value !== null);
  return Object.fromEntries(fields.map(([key, value]) => [camelCase(key), value]));
}

/** Agents with a database behind them sometimes write an id as a number. */
const idOf = (id: Json | undefined): Json | undefined => (Number.isSafeInteger(id) ? String(id) : id);

function listOf(list: Json | undefined, path: string, mend: Mend): unknown {
  return Array.isArray(list) ? list.map((item, at) => mend(item, `${path}[${at}]`)) : list;
}

/** Takes `input-required`, `InputRequired` and `TASK_STATE_INPUT_REQUIRED` alike, and the 0.3 proto's `CANCELLED`. */
function stateOf(state: Json | undefined): Json | undefined {
  if (typeof state !== "string") return state;
  const word = state
    .toUpperCase()
    .replace(/^TASK_STATE_/, "")
    .replace(/^(INPUT|AUTH)[-_ ]?REQUIRED$/, "$1_REQUIRED")
    .replace("CANCELLED", "CANCELED");
  return `TASK_STATE_${word === "" || word === "UNKNOWN" ? "UNSPECIFIED" : word}`;
}

/**
 * Python's `isoformat()` leaves out the zone, `str()` has a space for the `T`, and Java leaves out zero seconds. Nothing
 * depends on an agent's times, so one that still cannot be read is dropped.
 */
function timeOf(time: Json | undefined): string | undefined {
  if (typeof time !== "string") return undefined;
  const text = time.replace(/\[.*\]$/, "").replace(" ", "T");
  const date = new Date(/(Z|[+-]\d\d:?\d\d)$/i.test(text) ? text : `${text}Z`);
  // Go and .NET write the year 1 for a time that was never set.
  return date.getUTCFullYear() > 1 && date.getUTCFullYear() < 10_000 ? date.toISOString() : undefined;
}

const contentFields = ["text", "raw", "url", "data"];
const otherPartFields = ["metadata", "filename", "mediaType", "media_type"];

function mendPart(json: Json, path: string): Mended {
  const part = readObject(json, path);
  if (part.file != null || (part.kind ?? part.type) === "data") return readPart(part, path);
  // A serializer that writes every field gives `data: null` beside the real content.
  const given = contentFields.filter((field) => part[field] != null);
  if (given.length > 0) return given.includes("data") ? part : { ...part, data: undefined };
  if (part.data === null && (part.kind ?? part.type) === undefined) return part;
  // A serializer that leaves out empty strings turns an empty text into a part with no content.
  const isEmpty = (key: string): boolean => otherPartFields.includes(key) || part[key] === "text" || part[key] === null;
  if (Object.keys(part).every(isEmpty)) return { ...part, data: undefined, text: "" };
  throw invalidField(path, "has no text, file or data");
}

function mendMessage(json: Json, path: string): Mended {
  const { role, parts, content, messageId, taskId, contextId, ...rest } = fieldsOf(json, path);
  if ((parts ?? content) === undefined && contentFields.some((field) => field in rest))
    throw invalidField(`${path}.parts`, "is required");
  return {
    ...rest,
    messageId: idOf(messageId),
    taskId: idOf(taskId),
    contextId: idOf(contextId),
    // Frameworks also write "assistant" or "model", or nothing.
    role: role === 1 || /^(role_)?user$/i.test(String(role)) ? "ROLE_USER" : "ROLE_AGENT",
    // The 0.3 proto calls the parts `content`.
    parts: listOf(parts ?? content, `${path}.parts`, mendPart),
  };
}

function mendArtifact(json: Json, path: string): Mended {
  const { artifactId, id, parts, ...rest } = fieldsOf(json, path);
  if (parts === undefined && contentFields.concat("content").some((field) => field in rest))
    throw invalidField(`${path}.parts`, "is required");
  return { ...rest, artifactId: idOf(artifactId ?? id), parts: listOf(parts, `${path}.parts`, mendPart) };
}

function mendStatus(json: Json | undefined, path: string): Mended {
  const { state, message, timestamp } = fieldsOf(json, path);
  const given = typeof message === "string" ? { parts: [{ text: message }] } : message;
  return {
    state: stateOf(state),
    message: given && mendMessage(given, `${path}.message`),
    timestamp: timeOf(timestamp),
  };
}

function mendTask(json: Json, path: string): Mended {
  const { id, taskId, contextId, status, artifacts, history, metadata } = fieldsOf(json, path);
  return {
    id: idOf(id ?? taskId),
    contextId: idOf(contextId),
    status: mendStatus(status, `${path}.status`),
    artifacts: listOf(artifacts, `${path}.artifacts`, mendArtifact),
    history: listOf(history, `${path}.history`, mendMessage),
    metadata,
  };
}

function mendUpdate(json: Json, path: string): Mended {
  const { id, taskId, contextId, status, artifact, ...rest } = fieldsOf(json, path);
  return {
    ...rest,
    taskId: idOf(taskId ?? id),
    contextId: idOf(contextId),
    status: status && mendStatus(status, `${path}.status`),
    artifact: artifact && mendArtifact(artifact, `${path}.artifact`),
  };
}

const eventMends = { task: mendTask, message: mendMessage, statusUpdate: mendUpdate, artifactUpdate: mendUpdate };
type EventName = keyof typeof eventMends;
const eventNames = Object.keys(eventMends) as EventName[];

/** Tells a bare event by its fields. That also works for agents that leave out `kind`. */
function bareEventName(event: Record<string, Json | undefined>): EventName | undefined {
  if ("artifact" in event) return "artifactUpdate";
  const isTask = event.kind === "task" || (Array.isArray(event.artifacts) && event.artifacts.length > 0);
  if ("status" in event) return !isTask && ("taskId" in event || "final" in event) ? "statusUpdate" : "task";
  return "parts" in event ? "message" : undefined;
}

function mendEvent(json: Json): Mended {
  const event = fieldsOf(json, "result");
  const bare = bareEventName(event);
  const [name, second] = bare ? [bare] : eventNames.filter((each) => each in event);
  if (second) throw invalidField("result", `has both ${name} and ${second}`);
  if (!name) throw invalidField("result", "is not a task, a message or an update");
  return { [name]: eventMends[name](bare ? json : (event[name] as Json), name) };
}

/** `typeName` is the protobuf type that the answer should have. */
export function mendAnswer(typeName: string, json: Json): unknown {
  if (typeName === "lf.a2a.v1.SendMessageResponse" || typeName === "lf.a2a.v1.StreamResponse") return mendEvent(json);
  if (typeName === "lf.a2a.v1.Task") return mendTask(isJsonObject(json) && json.task ? json.task : json, "task");
  if (typeName !== "lf.a2a.v1.ListTasksResponse") return json;
  return { ...(json as JsonObject), tasks: listOf(fieldsOf(json, "result").tasks, "tasks", mendTask) };
}

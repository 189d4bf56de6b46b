/**
 * Translates A2A 0.3 into the ProtoJSON of A2A 1.0. It checks only what it has to look into. Everything else is passed
 * on as it came, and the 1.0 codec then checks it.
 */
import { invalidField } from "../../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";
import { readObject } from "../proto-json-values.js";
import { wrappedDataKey } from "./write.js";

type Read = Record<string, unknown>;

function readFile(json: Json | undefined, path: string): Read {
  const { bytes, uri, name, mimeType, mime_type } = readObject(json, path);
  if ((bytes == null) === (uri == null)) throw invalidField(path, "needs either bytes or uri");
  return { raw: bytes, url: uri, filename: name, mediaType: mimeType ?? mime_type };
}

function readData(data: Json | undefined, metadata: Json | undefined): Read {
  if (!isJsonObject(data) || !isJsonObject(metadata) || metadata[wrappedDataKey] !== true) return { data, metadata };
  const { [wrappedDataKey]: _, ...rest } = metadata;
  return { data: data.value, metadata: Object.keys(rest).length > 0 ? rest : undefined };
}

const partKinds = ["text", "file", "data"];

export function readPart(json: unknown, path: string): Read {
  const part = readObject(json, path);
  const { metadata } = part;
  // Before 0.2 the field was `type`, and the Python SDK lets a sender leave it out.
  const kind = part.kind ?? part.type ?? partKinds.find((each) => part[each] != null);
  if (kind === "text") return { text: part.text, metadata };
  if (kind === "data") return readData(part.data, metadata);
  if (kind === "file") return { ...readFile(part.file, `${path}.file`), metadata };
  throw invalidField(`${path}.kind`, "must be text, file or data");
}

function readUserMessage(json: Json | undefined): Read {
  const message = readObject(json, "message");
  const { role, parts } = message;
  if (role !== "user") throw invalidField("message.role", "must be user");
  if (!Array.isArray(parts)) throw invalidField("message.parts", "must be an array");
  return { ...message, role: "ROLE_USER", parts: parts.map((part, at) => readPart(part, `message.parts[${at}]`)) };
}

export function readWebhook(json: Json | undefined, path: string): Read {
  const { id, url, token, authentication } = readObject(json, path);
  if (authentication == null) return { id, url, token };
  const { schemes, credentials } = readObject(authentication, `${path}.authentication`);
  if (!Array.isArray(schemes)) throw invalidField(`${path}.authentication.schemes`, "must be an array");
  // The schemes say what the receiver could take. Without credentials there is nothing to send in any of them.
  return { id, url, token, authentication: credentials ? { scheme: schemes[0], credentials } : undefined };
}

export function readSendRequest({ message, configuration, metadata }: JsonObject): Read {
  const read = { message: readUserMessage(message), metadata };
  if (configuration == null) return read;
  const { blocking, pushNotificationConfig: webhook, ...rest } = readObject(configuration, "configuration");
  if (blocking != null && typeof blocking !== "boolean")
    throw invalidField("configuration.blocking", "must be true or false");
  const taskPushNotificationConfig =
    webhook == null ? undefined : readWebhook(webhook, "configuration.pushNotificationConfig");
  // A send that does not say otherwise blocks, as it does at the official 0.3 servers.
  return { ...read, configuration: { ...rest, returnImmediately: blocking === false, taskPushNotificationConfig } };
}

/** Validation of requests that is the same on every binding. */
import { invalidField } from "../core/errors.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { measureMessage } from "../protocol/parts.js";

const maxIdLength = 256;
export const maxParts = 1000;
const maxListed = 100;

export function required(field: string, value: string): string {
  if (value === "") throw invalidField(field, "is required");
  return value;
}

/** Validates an id that a caller chose. It is restricted because it goes into indexes, logs and spans. */
export function checkId(field: string, id: string): void {
  if (id.length > maxIdLength) throw invalidField(field, `is longer than ${maxIdLength} characters`);
  if (/[\p{Cc}\p{Cs}]/u.test(id)) throw invalidField(field, "holds a control character");
}

export function checkHistoryLength(field: string, length: number | undefined): void {
  if (length !== undefined && length < 0) throw invalidField(field, "must not be negative");
}

export function checkCount(field: string, list: readonly unknown[], most = maxListed): void {
  if (list.length > most) throw invalidField(field, `has more than ${most} items`);
}

export function checkedMessage(message: Message | undefined): Message {
  if (!message) throw invalidField("message", "is required");
  checkId("message.messageId", required("message.messageId", message.messageId));
  checkId("message.contextId", message.contextId);
  if (message.role !== "ROLE_USER") throw invalidField("message.role", "must be ROLE_USER");
  if (message.parts.length === 0) throw invalidField("message.parts", "needs at least one part");
  checkCount("message.parts", message.parts, maxParts);
  checkCount("message.referenceTaskIds", message.referenceTaskIds);
  checkCount("message.extensions", message.extensions);
  for (const [index, { content, mediaType }] of message.parts.entries()) {
    if (!content) throw invalidField(`message.parts[${index}]`, "needs text, raw, url or data");
    checkId(`message.parts[${index}].mediaType`, mediaType);
  }
  measureMessage(message);
  return message;
}

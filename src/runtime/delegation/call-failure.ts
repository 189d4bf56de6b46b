/**
 * The errors that `task.call` throws. A message says what failed, and after a colon it may have the callee's own words.
 * Those may quote content, so the log leaves them out. Only the name, the message and the code survive in a step's
 * record, which is why this is a rule about the text.
 */
import { Undelivered, Unreadable } from "../../client/call-error.js";
import type { WardenError } from "../../core/errors.js";

export function callError(code: string, summary: string, words = ""): Error {
  const message = summary.replaceAll(": ", ", ") + (words && `: ${words}`);
  return Object.assign(new Error(message), { name: "CallError", code });
}

export function failedCall(agent: string, error: WardenError): Error {
  const { reason, message } = error;
  // Our client wrote these two kinds of message, and they hold no content.
  return error instanceof Undelivered || error instanceof Unreadable
    ? callError(reason, `The call to ${agent} failed (${message.replace(/\n\s*/g, "; ")})`)
    : callError(reason, `${agent} refused the call (${reason})`, message);
}

/** Splits the message of a `CallError`. Returns undefined for any other error. */
export function describeCallError(error: unknown): { readonly summary: string; readonly words: string } | undefined {
  if (!(error instanceof Error) || error.name !== "CallError") return undefined;
  const [summary = "", ...words] = error.message.split(": ");
  return { summary, words: words.join(": ").slice(0, 2000) };
}

import { printableLine } from "../core/printable.js";

export const maxNameLength = 1024;

/** In UTF-8 every lone surrogate becomes the same character, so two different names could be stored as one. */
const loneSurrogate = /\p{Cs}/u;

/** Whether a name reads the same in a policy file, a log, a terminal and the store. */
export function isName(name: string): boolean {
  return name !== "" && name.length <= maxNameLength && printableLine(name) === name && !loneSurrogate.test(name);
}

/** A tenant has no prefix such as `user:` in policy files, so its name must not look like a pattern or a list. */
export function isTenant(name: string): boolean {
  return isName(name) && name === name.trim() && !/[*,]/.test(name);
}

/** A certificate's alternative names of one kind. Node quotes a name that holds a comma, and escapes the comma. */
export function altNames(subjectAltName: string | undefined, kind: "URI" | "DNS"): string[] {
  const entries = subjectAltName?.split(", ") ?? [];
  return entries.filter((entry) => entry.startsWith(`${kind}:`)).map((entry) => entry.slice(kind.length + 1));
}

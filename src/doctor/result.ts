import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { causesOf } from "../core/errors.js";

export interface CheckResult {
  /** The configuration key that this result is about. */
  readonly check: string;
  /** A finding stops the server or its callers, now or soon. A note does not. */
  readonly status: "ok" | "note" | "finding";
  readonly message: string;
  readonly fix?: string;
}

export const ok = (check: string, message: string): CheckResult => ({ check, status: "ok", message });
export const note = (check: string, message: string, fix: string): CheckResult => ({
  check,
  status: "note",
  message,
  fix,
});
export const problem = (check: string, message: string, fix: string): CheckResult => ({
  check,
  status: "finding",
  message,
  fix,
});

/** Pairs of an error message pattern and the fix to suggest. The first match is used. */
export type Fixes = readonly (readonly [cause: RegExp, fix: string])[];

/** Returns the results of `work`. If it throws, returns one finding, with a fix from `fixes` or else `otherwise`. */
export async function runCheck(
  check: string,
  work: () => CheckResult[] | Promise<CheckResult[]>,
  otherwise: string,
  fixes: Fixes = [],
): Promise<CheckResult[]> {
  try {
    return await work();
  } catch (error) {
    const message = causesOf(error);
    return [problem(check, message, fixes.find(([cause]) => cause.test(message))?.[1] ?? otherwise)];
  }
}

/** Throws unless the current user could write to `path`, after creating any missing parent folders. */
export function requireWritable(path: string): void {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (nearest !== path && !statSync(nearest).isDirectory()) throw new Error(`${nearest} is not a folder`);
  accessSync(nearest, constants.W_OK);
}

export function noteIfWorldReadable(check: string, secretFile: string): CheckResult[] {
  const isOpen = process.platform !== "win32" && (statSync(secretFile).mode & constants.S_IROTH) !== 0;
  return isOpen ? [note(check, `${secretFile} can be read by every user`, "Take that away, with chmod o-r.")] : [];
}

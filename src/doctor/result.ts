import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { causesOf } from "../core/errors.js";

export interface CheckResult {
  /** The key of the configuration that it is about. */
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

/** The fix for a failure, by what its message says. The first that matches applies. */
export type Fixes = readonly (readonly [cause: RegExp, fix: string])[];

/** The results of `work`; if it throws, one finding. */
export async function attempt(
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

/** Throws unless this user could write at `path`, making its folders if need be. */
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

import { Console } from "node:console";
import { printable } from "../core/printable.js";

export const exitCode = { fine: 0, finding: 1, usage: 2 } as const;

export interface JsonFlag {
  readonly json?: boolean;
}

/** The command line was wrong. */
export class UsageError extends Error {
  override readonly name: string = "UsageError";
}

export function say(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function sayJson(value: unknown): void {
  say(JSON.stringify(value, null, 2));
}

export function warn(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** Prints `value` as JSON if `--json` is set, and otherwise as text. */
export function report<T>(flags: JsonFlag, value: T, asText: (value: T) => string): void {
  if (flags.json) sayJson(value);
  else say(asText(value));
}

/** The closing lines of a command's `--help`. */
export function example(...lines: string[]): string {
  return `\nExample:\n${lines.map((line) => `  $ ${line}`).join("\n")}`;
}

/** Sends `console` output to stderr. Call it before loading an agent, so that its logs stay out of the report. */
export function divertConsole(): void {
  globalThis.console = new Console(process.stderr);
}

/**
 * Exits once stdout is flushed. Call it after loading an agent, whose timers or connections could keep Node running.
 */
export function exitWhenWritten(): void {
  process.stdout.write("", () => process.exit());
}

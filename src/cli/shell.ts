/** Helpers for printing commands that a person can paste into a shell. */

import { existsSync } from "node:fs";
import { delimiter, dirname, relative, resolve, sep } from "node:path";

/**
 * Returns how to invoke `warden` from `folder`. It suggests npx only if the package is installed here, because npx
 * would otherwise download someone else's package.
 */
export function ownCommand(folder = "."): string {
  const isWithin = (path: string, outer: string): boolean => `${resolve(path)}${sep}`.startsWith(resolve(outer) + sep);
  if (existsSync("node_modules/.bin/warden") && isWithin(folder, ".")) return "npx warden";
  const { env, argv } = process;
  const script = argv[1] ?? "";
  // Under npm, the PATH has entries that the user's own shell does not have.
  if (!env.npm_command && env.PATH?.split(delimiter).includes(dirname(script))) return "warden";
  return `node ${shellQuote(isWithin(script, folder) ? relative(folder, script) : script)}`;
}

/** Quotes text so that a POSIX shell reads it as one word. */
export function shellQuote(text: string): string {
  return /^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

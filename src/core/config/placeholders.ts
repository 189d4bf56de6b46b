/** The placeholders in a settings file's values: `${NAME}` for a variable, and `${file:path}` for a file's content. */
import { resolve } from "node:path";
import { messageOf } from "../errors.js";
import { readText } from "./text-file.js";

/** A file's path may itself hold variables. */
const placeholder = /\$\{(?:(\w+)|file:((?:[^{}$]|\$(?:\{\w+\})?)*))\}/g;

/** Paths are resolved against `folder`. What a placeholder gives is taken as it is, and never filled in again. */
export function fillPlaceholders(
  template: string,
  folder: string,
  environment: NodeJS.ProcessEnv,
): { text: string; problems: string[] } {
  const problems: string[] = [];
  const missing = (...messages: string[]): string => {
    problems.push(...messages);
    return "";
  };
  const contentOf = (written: string): string => {
    const path = fillPlaceholders(written.trim(), folder, environment);
    if (path.problems.length > 0) return missing(...path.problems);
    try {
      // Editors and `echo` end a file with a line break, which is no part of the secret.
      return readText(resolve(folder, path.text)).replace(/[\r\n]+$/, "");
    } catch (error) {
      return missing(messageOf(error));
    }
  };
  const text = template.replace(placeholder, (_match, name: string | undefined, path: string) =>
    name === undefined
      ? contentOf(path)
      : (environment[name] ?? missing(`the environment variable ${name} is not set`)),
  );
  return { text, problems };
}

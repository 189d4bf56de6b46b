/** Options that several commands share. */

import { InvalidArgumentError, Option } from "commander";

export interface ConfigFlag {
  readonly config: string;
}

export function configOption(): Option {
  return new Option("-c, --config <file>", "the configuration").default("warden.yaml");
}

/** The parser of an option that may be repeated. */
export function collectRepeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function jsonOption(): Option {
  return new Option("--json", "print one JSON value");
}

/** Requires a complete id. A truncated id would match no record, which would look like "nothing happened". */
export function parseId(text: string): string {
  const id = text.trim().toLowerCase();
  if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id))
    throw new InvalidArgumentError("Give the whole id, such as 01a2d0f0-5269-76eb-81e6-8764e1e448f7.");
  return id;
}

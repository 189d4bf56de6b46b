/** Options that several commands share. */

import { Option } from "commander";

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

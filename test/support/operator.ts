import { asOperator, type Operator } from "../../src/operator/operator.js";
import { readStoreConfig } from "../../src/server/config.js";
import { warden } from "./command.js";

/** Runs the built command on a site's configuration. `json` is its output, if it was asked for with `--json`. */
export async function operate(site: { configFile: string }, ...args: string[]) {
  const result = await warden([...args, "--config", site.configFile]);
  return { ...result, json: args.includes("--json") && result.stdout ? JSON.parse(result.stdout) : undefined };
}

/** Does what a command does, in this process, which saves the start of another. */
export function inProcess<T>(site: { configFile: string }, work: (operator: Operator) => Promise<T>) {
  return asOperator(readStoreConfig(site.configFile), work);
}

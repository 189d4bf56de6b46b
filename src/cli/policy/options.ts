import { type Command, InvalidArgumentError, Option } from "commander";
import { defaultMaxSteps } from "../../review/access/budget.js";
import { collectRepeated, jsonOption } from "../options.js";
import type { JsonFlag } from "../output.js";

export interface SourceFlags extends JsonFlag {
  readonly config?: string;
  readonly agent?: string;
  readonly records?: string;
}

export interface RequestFlags {
  readonly tenant?: string;
  readonly workload?: string;
  readonly user?: string;
  readonly group?: readonly string[];
  readonly proof?: readonly string[];
  readonly skill?: string;
  readonly resource?: string;
  readonly action?: string;
  readonly classification?: string;
  readonly attribute?: readonly string[];
  readonly claim?: readonly string[];
  readonly holds?: readonly string[];
  readonly at?: string;
}

/** Adds a subcommand that works on one policy folder. */
export function folderCommand(policy: Command, name: string, description: string): Command {
  return policy
    .command(name)
    .description(description)
    .argument("[dir]", 'the policy folder (default: the configuration\'s, or "policies")')
    .option("-c, --config <file>", "the server's configuration")
    .addOption(jsonOption());
}

export function agentOption(): Option {
  return new Option("--agent <file>", "the agent, for its skills (default: the configuration's)");
}

export function recordsOption(): Option {
  return new Option("--records <file>", "audit records as JSON Lines, or - (default: the configuration's store)");
}

export function maxStepsOption(): Option {
  return new Option("--max-steps <number>", "give up as undecided after this much work")
    .argParser(numberWithin(1, Number.MAX_SAFE_INTEGER))
    .default(defaultMaxSteps);
}

export function numberWithin(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = Number.parseFloat(text) === Number(text) ? Number(text) : Number.NaN;
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`It must be a number from ${least} to ${most}.`);
  };
}

export function withRequestOptions(command: Command): Command {
  return command
    .option("--tenant <name>", "the caller's tenant")
    .option("--workload <name>", "the caller's workload, as spiffe://acme.test/sales")
    .option("--user <name>", "the caller's user, as corp/sam")
    .option("--group <name>", "a group in the token, as corp/sales; may be repeated", collectRepeated)
    .option(
      "--proof <proof>",
      "a scope:, acr:, approval: or confirmation that is held; may be repeated",
      collectRepeated,
    )
    .option("--skill <id>", "the skill")
    .option("--resource <id>", "the resource")
    .option("--action <name>", "the action on the resource")
    .option("--classification <name>", "the resource's classification")
    .option("--attribute <name=value>", "an attribute of the target, as amount=1200; may be repeated", collectRepeated)
    .option("--claim <name=value>", "a claim of the token; may be repeated", collectRepeated)
    .option("--holds <data>", "a resource or a classification that the task holds; may be repeated", collectRepeated)
    .option("--at <time>", "the date, or the time with its zone, that conditions see");
}

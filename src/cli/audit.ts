import { type Command, InvalidArgumentError, Option } from "commander";
import type { ChainHead } from "../store/audit/chain.js";
import { type Cursor, parseCursor } from "../store/audit/cursor.js";
import type { AuditListFlags, VerifyFlags } from "./audit-log.js";
import { configOption, jsonOption, parseId } from "./options.js";
import { example } from "./output.js";

const unitMs = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

function timeOf(text: string): number {
  const [, amount, unit] = /^(\d+)([smhd])$/.exec(text) ?? [];
  if (amount) return Math.max(0, Date.now() - Number(amount) * unitMs[unit as keyof typeof unitMs]);
  // A time with no zone would mean something else on each machine.
  const [, day = ""] = /^(\d{4}-\d\d-\d\d)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d))?$/.exec(text) ?? [];
  // `Date` accepts 30 February as a day in March, so check that the date survives a round trip.
  return new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : Number.NaN;
}

function parseTime(text: string): Date {
  const time = timeOf(text);
  if (Number.isNaN(time))
    throw new InvalidArgumentError("Give a date, a time with its zone (2027-03-01T09:00Z), or an age (90m, 12h, 7d).");
  return new Date(time);
}

function cursorOf(text: string): Cursor {
  const cursor = parseCursor(text.trim());
  if (!cursor) throw new InvalidArgumentError('Give the `cursor` field of the last record that you got, or "start".');
  return cursor;
}

function parseHeads(text: string, earlier: ChainHead[] = []): ChainHead[] {
  const heads = text.split(",").map((head) => {
    const [, chain, seq, mac] = /^(\d+):(\d+):([\w-]+)$/.exec(head.trim()) ?? [];
    if (!mac) throw new InvalidArgumentError("Give a head as an earlier `warden audit verify` printed it.");
    return { chain: Number(chain), seq: Number(seq), mac };
  });
  return [...earlier, ...heads];
}

const load = (): Promise<typeof import("./audit-log.js")> => import("./audit-log.js");

export function addAudit(program: Command): void {
  const audit = program
    .command("audit")
    .description("read and verify the audit log")
    .addHelpText("after", example("warden audit list --outcome deny"));
  const subcommand = (name: string): Command => audit.command(name).addOption(configOption());
  subcommand("list")
    .description("stream audit records as JSON Lines, oldest first")
    .option("--since <time>", "from this time or age on", parseTime)
    .option("--until <time>", "before this time or age", parseTime)
    .option("--caller <name>", "of this user or workload")
    .option("--task <id>", "of this task", parseId)
    .option("--context <id>", "of this context")
    .option("--decision <id>", "of this decision", parseId)
    .addOption(new Option("--outcome <outcome>", "with this outcome").choices(["allow", "needs", "deny"]))
    .option("--after <cursor>", 'after the record that has this cursor, or from the "start"', cursorOf)
    .addOption(new Option("--follow", "keep printing new records, each with its cursor").conflicts("json"))
    .addOption(new Option("--text", "print a line of words for each record").conflicts("json"))
    .addOption(jsonOption())
    .addHelpText(
      "after",
      example(
        "warden audit list --since 12h --caller corp/sam --outcome deny --text",
        "warden audit list --follow --after CURSOR",
      ),
    )
    .action(async (flags: AuditListFlags) => (await load()).list(flags));
  subcommand("verify")
    .description("check that no record was edited, removed or reordered")
    .option("--head <head>", "a head printed earlier, which must still be there", parseHeads)
    .addOption(jsonOption())
    .addHelpText("after", example("warden audit verify --config warden.yaml"))
    .action(async (flags: VerifyFlags) => (await load()).verify(flags));
}

/** The implementation of `warden audit list` and `warden audit verify`. */

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { AuditRecord } from "../core/audit-record.js";
import { messageOf } from "../core/errors.js";
import { printable, printableLine } from "../core/printable.js";
import { readStoreConfig, readStoreLocation } from "../server/config.js";
import { openAudit } from "../server/open-audit.js";
import type { ChainHead } from "../store/audit/chain.js";
import type { Cursor } from "../store/audit/cursor.js";
import type { AuditFollower } from "../store/audit/follower.js";
import { type AuditFilter, type AuditReader, matches } from "../store/audit/reader.js";
import type { ConfigFlag } from "./options.js";
import { exitCode, type JsonFlag, report, warn } from "./output.js";

export interface AuditListFlags extends JsonFlag, ConfigFlag, Omit<AuditFilter, "taskId" | "contextId"> {
  readonly task?: string;
  readonly context?: string;
  readonly decision?: string;
  readonly text?: boolean;
  readonly after?: Cursor;
  readonly follow?: boolean;
}

export interface VerifyFlags extends JsonFlag, ConfigFlag {
  readonly head?: ChainHead[];
}

const followMs = 250;

function asText({
  time,
  id,
  kind,
  outcome,
  tenant,
  user,
  workload,
  skill,
  checks = [],
  targets = checks.flatMap(({ target }) => target ?? []),
  connection,
  role,
  reason,
  count,
  operator,
}: AuditRecord): string {
  const fields = [
    time,
    outcome.padEnd(5),
    kind.padEnd(9),
    tenant,
    user ?? workload,
    skill,
    targets.map(({ action, resource }) => `${action} ${resource}`).join(", ") || connection,
    role && `as ${role}`,
    reason,
    operator && `by ${operator}`,
    count && `×${count}`,
    id,
  ];
  return printableLine(fields.filter(Boolean).join("  "));
}

const filterOf = (flags: AuditListFlags): AuditFilter => ({
  ...flags,
  id: flags.decision,
  taskId: flags.task,
  contextId: flags.context,
});

async function write(text: string): Promise<void> {
  if (text !== "" && !process.stdout.write(printable(text))) await once(process.stdout, "drain");
}

async function printRecords(records: AsyncIterable<AuditRecord>, flags: AuditListFlags): Promise<void> {
  let text = flags.json ? "[" : "";
  let count = 0;
  try {
    for await (const record of records) {
      const line = flags.text ? asText(record) : JSON.stringify(record);
      text += flags.json ? `${count++ > 0 ? "," : ""}\n${line}` : `${line}\n`;
      if (text.length < 65_536) continue;
      await write(text);
      text = "";
    }
    if (flags.json) text += "\n]\n";
  } finally {
    // If the store fails, a follower has already moved past these records.
    await write(text);
  }
}

async function* newRecords(
  follower: AuditFollower,
  filter: AuditFilter,
  stop?: AbortSignal,
): AsyncGenerator<AuditRecord> {
  for await (const record of follower.catchUp()) {
    if (matches(record, filter)) yield record;
    if (stop?.aborted) return;
  }
}

/** Outlasts an outage of the store. It ends at a signal, but never in the middle of a line. */
async function keepPrinting(follower: AuditFollower, flags: AuditListFlags): Promise<void> {
  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());
  let isFailing = false;
  while (!stop.signal.aborted) {
    try {
      await printRecords(newRecords(follower, filterOf(flags), stop.signal), flags);
      if (isFailing) warn("The store can be read again.");
      isFailing = false;
    } catch (error) {
      if (!isFailing) warn(`The store cannot be read, so the records wait: ${messageOf(error)}`);
      isFailing = true;
    }
    await sleep(followMs);
  }
}

function printList(audit: AuditReader, flags: AuditListFlags): Promise<void> {
  if (!flags.after && !flags.follow) return printRecords(audit.list(filterOf(flags)), flags);
  const follower = audit.follow(flags.after ?? new Map(), (gap) => {
    warn(gap);
    process.exitCode = exitCode.finding;
  });
  return flags.follow ? keepPrinting(follower, flags) : printRecords(newRecords(follower, filterOf(flags)), flags);
}

async function printVerdict(audit: AuditReader, flags: VerifyFlags): Promise<void> {
  const { records, expired, heads, problems, expiredHeads } = await audit.verify(flags.head);
  const head = heads.map(({ chain, seq, mac }) => `${chain}:${seq}:${mac}`).join();
  for (const { chain, seq } of expiredHeads)
    warn(`The kept head of chain ${chain}, record ${seq}, cannot be checked, because retention has deleted it.`);
  const intact = problems.length === 0;
  if (!intact) process.exitCode = exitCode.finding;
  report(flags, { intact, records, expired, head, problems }, () => {
    if (!intact) return ["The audit log has been changed:", ...problems.map((problem) => `  ${problem}`)].join("\n");
    if (records + expired === 0) return "The audit log is empty.";
    const older = expired > 0 ? ` Retention has deleted ${expired} older ones.` : "";
    return `All ${records} records verify.${older}\nHead: ${head}\nKeep the head elsewhere, and give it to --head next time to catch a cut tail.`;
  });
}

export async function list(flags: AuditListFlags): Promise<void> {
  const audit = await openAudit({ store: readStoreLocation(flags.config) });
  await printList(audit, flags).finally(() => audit.close());
}

export async function verify(flags: VerifyFlags): Promise<void> {
  const audit = await openAudit(readStoreConfig(flags.config));
  await printVerdict(audit, flags).finally(() => audit.close());
}

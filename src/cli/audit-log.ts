/** The implementation of `warden audit list` and `warden audit verify`. */

import { once } from "node:events";
import type { AuditRecord } from "../core/audit-record.js";
import { printable, printableLine } from "../core/printable.js";
import { readStoreConfig } from "../server/config.js";
import { openAudit } from "../server/open-audit.js";
import type { ChainHead } from "../store/audit/chain.js";
import type { AuditFilter, AuditReader } from "../store/audit/reader.js";
import type { ConfigFlag } from "./options.js";
import { exitCode, type JsonFlag, report } from "./output.js";

export interface AuditListFlags extends JsonFlag, ConfigFlag, Omit<AuditFilter, "taskId" | "contextId"> {
  readonly task?: string;
  readonly context?: string;
  readonly decision?: string;
  readonly text?: boolean;
}

export interface VerifyFlags extends JsonFlag, ConfigFlag {
  readonly head?: ChainHead[];
}

async function withAudit<Flags extends ConfigFlag>(
  flags: Flags,
  work: (audit: AuditReader, flags: Flags) => Promise<void>,
): Promise<void> {
  const audit = await openAudit(readStoreConfig(flags.config));
  try {
    await work(audit, flags);
  } finally {
    await audit.close();
  }
}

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
  role,
  reason,
  count,
}: AuditRecord): string {
  const fields = [
    time,
    outcome.padEnd(5),
    kind.padEnd(9),
    tenant,
    user ?? workload,
    skill,
    targets.map(({ action, resource }) => `${action} ${resource}`).join(", "),
    role && `as ${role}`,
    reason,
    count && `×${count}`,
    id,
  ];
  return printableLine(fields.filter(Boolean).join("  "));
}

async function printRecords(audit: AuditReader, flags: AuditListFlags): Promise<void> {
  const filter = { ...flags, id: flags.decision, taskId: flags.task, contextId: flags.context };
  let text = flags.json ? "[" : "";
  let count = 0;
  for await (const record of audit.list(filter)) {
    const line = flags.text ? asText(record) : JSON.stringify(record);
    text += flags.json ? `${count++ > 0 ? "," : ""}\n${line}` : `${line}\n`;
    if (text.length < 65_536) continue;
    if (!process.stdout.write(printable(text))) await once(process.stdout, "drain");
    text = "";
  }
  process.stdout.write(printable(flags.json ? `${text}\n]\n` : text));
}

async function printVerdict(audit: AuditReader, flags: VerifyFlags): Promise<void> {
  const { records, heads, problems } = await audit.verify(flags.head);
  const head = heads.map(({ chain, seq, mac }) => `${chain}:${seq}:${mac}`).join();
  const intact = problems.length === 0;
  if (!intact) process.exitCode = exitCode.finding;
  report(flags, { intact, records, head, problems }, () => {
    if (!intact) return ["The audit log has been changed:", ...problems.map((problem) => `  ${problem}`)].join("\n");
    if (records === 0) return "The audit log is empty.";
    return `All ${records} records verify.\nHead: ${head}\nKeep the head elsewhere, and give it to --head next time to catch a cut tail.`;
  });
}

export const list = (flags: AuditListFlags): Promise<void> => withAudit(flags, printRecords);
export const verify = (flags: VerifyFlags): Promise<void> => withAudit(flags, printVerdict);

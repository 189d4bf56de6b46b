import type { AuditRecord } from "../../core/audit-record.js";
import { inAuditRecords } from "../abbreviations.js";
import type { KeyRing } from "../keys/key-ring.js";
import { type ChainHead, chainStart, link } from "./chain.js";
import type { AuditRow, Chains } from "./chains.js";
import { type Checkpoint, sealOf } from "./checkpoint.js";

export interface Verification {
  readonly records: number;
  /** How many records retention has deleted. */
  readonly expired: number;
  readonly heads: readonly ChainHead[];
  readonly problems: readonly string[];
  /** The kept heads that could not be checked, because retention has deleted their records. */
  readonly expiredHeads: readonly ChainHead[];
}

const maxProblems = 100;

/** Says what is wrong with a record or a checkpoint that comes after `before`, if anything is. */
export function problemWith(keys: KeyRing, before: ChainHead, row: AuditRow | Checkpoint): string | undefined {
  if ("seal" in row) {
    const isSealed = keys.held.some(({ audit }) => sealOf(audit, row) === row.seal);
    return isSealed ? undefined : `the checkpoint at record ${row.seq} is forged`;
  }
  if (row.seq !== before.seq + 1) return `records ${before.seq + 1} to ${row.seq - 1} were removed`;
  const text = inAuditRecords.expand(row.body);
  const isSigned = keys.auditKeysFor(before.chain, row.seq).some((key) => link(key, before, text).mac === row.mac);
  if (!isSigned) return `record ${row.seq} was edited or moved`;
  const isRewritten = ({ chain, seq, mac }: ChainHead): boolean =>
    chain === before.chain && seq === row.seq && mac !== row.mac;
  if (keys.retired.some(({ heads }) => heads.some(isRewritten)))
    return `the records up to ${row.seq} were rewritten after their key was retired`;
  // Listing finds records by these columns, so a changed one could hide a record.
  const { id, taskId = null } = JSON.parse(text) as AuditRecord;
  return id === row.id && taskId === row.task_id ? undefined : `record ${row.seq} was filed under another id`;
}

/** No link covers a record that lies before the start of its chain, and listing would still show it. */
export async function problemBeforeStart(chains: Chains, chain: number): Promise<string | undefined> {
  const start = (await chains.checkpoint(chain))?.seq ?? 0;
  const [first] = await chains.page(chain, Number.MIN_SAFE_INTEGER, 1);
  return first && first.seq <= start ? `record ${first.seq} lies before the chain's start` : undefined;
}

/** Checks every link, and that each head in `kept` is still in its chain. */
export async function verifyChains(chains: Chains, keys: KeyRing, kept: readonly ChainHead[]): Promise<Verification> {
  const heads: ChainHead[] = [];
  const problems: string[] = [];
  const expiredHeads: ChainHead[] = [];
  const unseen = new Set(kept);
  let [records, expired] = [0, 0];
  for (const chain of await chains.numbers()) {
    let head = chainStart(chain);
    for await (const row of chains.from(chain, 0)) {
      const problem = problemWith(keys, head, row);
      if (problem && problems.length < maxProblems) problems.push(`chain ${chain}: ${problem}`);
      if ("seal" in row) expired += row.seq - head.seq;
      else records++;
      for (const each of unseen) {
        if (each.chain !== chain) continue;
        if (each.seq === row.seq && each.mac === row.mac) unseen.delete(each);
        else if ("seal" in row && each.seq > head.seq && each.seq < row.seq && unseen.delete(each))
          expiredHeads.push(each);
      }
      head = { chain, seq: row.seq, mac: row.mac };
    }
    heads.push(head);
    const stray = await problemBeforeStart(chains, chain);
    if (stray) problems.push(`chain ${chain}: ${stray}`);
  }
  for (const { chain, seq } of keys.retired.flatMap((key) => key.heads)) {
    if (!heads.some((head) => head.chain === chain && head.seq >= seq))
      problems.push(`chain ${chain}: record ${seq}, which was there when a key was retired, is gone: the tail was cut`);
  }
  for (const { chain, seq } of unseen)
    problems.push(`chain ${chain}: the kept head, record ${seq}, is gone: the tail was cut`);
  return { records, expired, heads, problems, expiredHeads };
}

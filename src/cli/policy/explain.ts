import { type Command, Option } from "commander";
import type { Attributes } from "../../core/attributes.js";
import type { AuditRecord } from "../../core/audit-record.js";
import { outcomeOf } from "../../core/decision.js";
import type { ReviewSubject } from "../../review/request.js";
import { example, exitCode, report, UsageError } from "../output.js";
import { callerFrom, circumstancesFrom } from "./caller.js";
import { folderCommand, type RequestFlags, recordsOption, type SourceFlags, withRequestOptions } from "./options.js";

interface Flags extends SourceFlags, RequestFlags {
  readonly decision?: string;
}

const requestFlags = [
  "tenant",
  "workload",
  "user",
  "group",
  "proof",
  "skill",
  "resource",
  "action",
  "classification",
  "attribute",
  "claim",
  "holds",
  "at",
];

export function addExplain(policy: Command): void {
  withRequestOptions(folderCommand(policy, "explain", "say why a request, or a recorded decision, gets its answer"))
    .addOption(new Option("--decision <id>", "a decision id, from an error or the audit log").conflicts(requestFlags))
    .addOption(recordsOption())
    .addHelpText(
      "after",
      example(
        "warden policy explain --tenant acme --workload spiffe://acme.test/sales --user corp/sam --group corp/sales --skill review-contract",
        "warden policy explain --config warden.yaml --decision 019b7a5e-3c1f-7d42-9a60-5f0e8c2b71d4",
      ),
    )
    .action(async (dir: string | undefined, flags: Flags) => {
      const { sourcesOf } = await import("./sources.js");
      const { explain } = await import("../../review/explain.js");
      const { requestsOfRecord } = await import("../../review/recorded.js");
      const { gateAsText, recordAsText } = await import("../../review/words/decision-words.js");
      const sources = await sourcesOf(dir, flags);
      const rules = await sources.policy();
      const record =
        flags.decision === undefined ? undefined : await find(sources.records(flags.decision), flags.decision);
      const { attributes, ...circumstances } = circumstancesFrom(flags, rules.classifications);
      const asked = record
        ? requestsOfRecord(record)
        : askedBy(flags, attributes).map((each) => ({
            request: { ...callerFrom(flags), ...circumstances, ...each },
            recorded: undefined,
          }));
      const gates = asked.map(({ request, recorded }) => ({ ...explain(rules, request), recorded }));
      const outcome = record?.outcome ?? outcomeOf(gates.map(({ decision }) => decision));

      report(flags, { outcome, policyHash: rules.hash, record, gates }, () => {
        const differs = record?.policyHash !== rules.hash;
        const parts = gates.map((gate) => gateAsText(gate, differs ? gate.recorded : undefined));
        return [...(record ? [recordAsText(record, rules.hash)] : []), ...parts].join("\n\n");
      });
      if (outcome !== "allow") process.exitCode = exitCode.finding;
    });
}

async function find(records: AsyncIterable<AuditRecord>, id: string): Promise<AuditRecord> {
  for await (const record of records) if (record.id === id) return record;
  throw new UsageError(`No audit record has the decision id ${id}.`);
}

function askedBy(
  { skill, resource, action, classification }: Flags,
  attributes: Attributes | undefined,
): ReviewSubject[] {
  const asked: ReviewSubject[] = skill === undefined ? [] : [{ skill }];
  if (resource !== undefined && action !== undefined && classification !== undefined) {
    asked.push({ target: { resource, action, classification, attributes } });
  } else if ((resource ?? action ?? classification) !== undefined) {
    throw new UsageError("A target needs all of --resource, --action and --classification.");
  }
  if (asked.length === 0)
    throw new UsageError("Give --skill, or --resource with --action and --classification, or --decision.");
  return asked;
}

import type { AuditRecord } from "../../core/audit-record.js";
import type { PolicyExpectations } from "../../policy/expectations.js";
import { loadPolicy } from "../../policy/load.js";
import type { Policy } from "../../policy/policy.js";
import type { AgentSummary } from "../../review/agent-summary.js";
import type { Config } from "../../server/config.js";
import { divertConsole, UsageError } from "../output.js";
import type { SourceFlags } from "./options.js";

/** The inputs of a policy command. Flags override the configuration, and each input is loaded on demand. */
export interface Sources {
  readonly folder: string;
  readonly expectations?: PolicyExpectations;
  policy(): Promise<Policy>;
  agent(): Promise<AgentSummary | undefined>;
  /** If `id` is given, the other records may be omitted, but the caller must still filter. */
  records(id?: string): AsyncIterable<AuditRecord>;
}

export async function sourcesOf(dir: string | undefined, flags: SourceFlags): Promise<Sources> {
  const { config, expectations } = flags.config === undefined ? {} : await configured(flags.config);
  const folder = dir ?? config?.policies ?? "policies";
  return {
    folder,
    expectations,
    policy: () => loadPolicy(folder, expectations),
    agent: () => summaryOf(flags.agent ?? config?.agent),
    records: (id) => recordsOf(flags.records ?? config, id),
  };
}

async function configured(file: string): Promise<{ config: Config; expectations: PolicyExpectations }> {
  const { expectationsOf, readConfig } = await import("../../server/config.js");
  const config = readConfig(file);
  return { config, expectations: expectationsOf(config) };
}

async function summaryOf(file: string | undefined): Promise<AgentSummary | undefined> {
  if (file === undefined) return undefined;
  divertConsole();
  const { loadAgent } = await import("../../server/load-agent.js");
  const { name, description, version, provider, skills } = await loadAgent(file);
  const summaries = skills.map(
    ({ id, name, description, hidden, input, inputSchema, artifactSchemas, deadlineSeconds, attributes }) => ({
      ...{ id, name, description, hidden, inputSchema, artifactSchemas, deadlineSeconds, attributes },
      input: input ? ("data" as const) : ("text" as const),
    }),
  );
  return { name, description, version, provider, skills: summaries };
}

async function* recordsOf(from: string | Config | undefined, id?: string): AsyncGenerator<AuditRecord> {
  if (from === undefined) throw new UsageError("Say where the audit records are: give --config or --records.");
  if (typeof from === "string") return yield* (await import("../../review/recorded.js")).readRecords(from);
  const audit = await (await import("../../server/open-audit.js")).openAudit(from);
  try {
    yield* audit.list({ id });
  } finally {
    await audit.close();
  }
}

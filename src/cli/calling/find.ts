import { type SearchResult, type SkillCriteria, survey } from "../../client/card/discovery.js";
import { type RegistryEntry, readRegistry } from "../../client/registry.js";
import { printableLine } from "../../core/printable.js";
import { exitCode, report, warn } from "../output.js";
import { certificatesOf } from "./caller.js";
import type { CertificateFlags } from "./flags.js";
import { hangingIndent, rows, type TableRow } from "./layout.js";

export interface FindFlags extends CertificateFlags, SkillCriteria {
  readonly registry: string;
}

const day = (date: Date | undefined): string | undefined => date?.toISOString().replace("T00:00:00.000Z", "");

function asJson({ entry, card, skills, problems }: SearchResult): object {
  const { name, url, team, contact, access, classification, serviceLevel, retires } = entry;
  return {
    ...{ name, url, description: card?.description, team, contact, access, classification, serviceLevel, retires },
    skills: skills.map(({ securityRequirements: _, ...skill }) => skill),
    problems,
  };
}

function asText({ entry, card, skills, problems }: SearchResult): string {
  const facts = rows([
    ...problems.map((problem): TableRow => ["PROBLEM", problem]),
    ...skills.map(({ id, description }): TableRow => ["skill", `${id}: ${description}`]),
    ["address", entry.url],
    ["team", `${entry.team} (${entry.contact})`],
    ["access", entry.access],
    ["data up to", entry.classification],
    ["service", entry.serviceLevel.promise],
    ["retires", day(entry.retires)],
  ]);
  return [card?.description ? `${entry.name}: ${hangingIndent(card.description)}` : entry.name, ...facts].join("\n");
}

export async function find(flags: FindFlags): Promise<void> {
  const entries = [...readRegistry(flags.registry).values()];
  const isRetired = ({ retires }: RegistryEntry): boolean => retires !== undefined && retires.getTime() <= Date.now();
  const surveys = await survey(
    entries.filter((entry) => !isRetired(entry)),
    certificatesOf(flags),
    flags,
  );
  const shown = surveys.filter(({ skills, problems }) => skills.length > 0 || problems.length > 0);
  report(flags, shown.map(asJson), () => shown.map(asText).join("\n\n") || "No agent has such a skill.");
  for (const { name, retires } of entries.filter(isRetired))
    warn(printableLine(`${name} was retired on ${day(retires)}.`));
  if (shown.length === 0 || shown.some(({ problems }) => problems.length > 0)) process.exitCode = exitCode.finding;
}

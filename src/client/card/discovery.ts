/** Searches the cards of a registry's agents for matching skills. */
import { messageOf } from "../../core/errors.js";
import type { AgentCard, AgentSkill } from "../../gen/lf/a2a/v1/a2a.js";
import { fitsModes } from "../../protocol/parts.js";
import type { TlsSource } from "../links/tls-source.js";
import { connectTo, type RegistryEntry } from "../registry.js";
import { describeGaps } from "./card-gaps.js";

/** Search criteria. A skill matches only if it meets all of them. */
export interface SkillCriteria {
  readonly input?: readonly string[];
  readonly output?: readonly string[];
  readonly tag?: readonly string[];
  readonly skill?: string;
}

export interface SearchResult {
  readonly entry: RegistryEntry;
  readonly card?: AgentCard;
  /** The skills that match the criteria. */
  readonly skills: readonly AgentSkill[];
  readonly problems: readonly string[];
}

const maxConcurrentFetches = 16;

/** Returns the card's skills, with the card's default media types filled in. */
export function skillsOf({ skills, defaultInputModes, defaultOutputModes }: AgentCard): AgentSkill[] {
  return skills.map((skill) => ({
    ...skill,
    inputModes: skill.inputModes.length > 0 ? skill.inputModes : defaultInputModes,
    outputModes: skill.outputModes.length > 0 ? skill.outputModes : defaultOutputModes,
  }));
}

function fits(
  { id, tags, inputModes, outputModes }: AgentSkill,
  { input = [], output = [], tag = [], skill = id }: SkillCriteria,
): boolean {
  return (
    id === skill &&
    input.every((type) => fitsModes(type, inputModes)) &&
    output.every((type) => fitsModes(type, outputModes)) &&
    tag.every((wanted) => tags.some((each) => each.toLowerCase() === wanted.toLowerCase()))
  );
}

async function surveyOne(entry: RegistryEntry, tls: TlsSource, wanted: SkillCriteria): Promise<SearchResult> {
  const connection = connectTo(entry, tls);
  try {
    await connection.routes();
    const { card } = await connection.describe();
    const gaps = describeGaps(card);
    const problems = gaps ? [gaps] : [];
    return { entry, card, skills: skillsOf(card).filter((skill) => fits(skill, wanted)), problems };
  } catch (error) {
    return { entry, skills: [], problems: [messageOf(error)] };
  }
}

export async function survey(
  entries: readonly RegistryEntry[],
  tls: TlsSource,
  wanted: SkillCriteria,
): Promise<SearchResult[]> {
  const surveys: SearchResult[] = [];
  const queue = entries.entries();
  const work = async (): Promise<void> => {
    for (const [index, entry] of queue) surveys[index] = await surveyOne(entry, tls, wanted);
  };
  await Promise.all(Array.from({ length: maxConcurrentFetches }, work));
  return surveys;
}

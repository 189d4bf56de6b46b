import type { AgentCard } from "../../gen/lf/a2a/v1/a2a.js";

const isEmpty = (value: unknown): boolean => value === undefined || (value as string | unknown[]).length === 0;
const emptyFields = <T>(object: T, fields: readonly (keyof T & string)[]): string[] =>
  fields.filter((field) => isEmpty(object[field]));

/** Describes the fields that A2A requires but the card leaves empty, if any. Such an agent can still be called. */
export function describeGaps(card: AgentCard): string | undefined {
  const gaps = [
    ...emptyFields(card, [
      "name",
      "description",
      "version",
      "capabilities",
      "defaultInputModes",
      "defaultOutputModes",
      "skills",
    ]),
    ...card.skills.flatMap((skill, index) =>
      emptyFields(skill, ["id", "name", "description", "tags"]).map((field) => `skills[${skill.id || index}].${field}`),
    ),
  ];
  return gaps.length > 0 ? `The card is incomplete: it lacks ${gaps.join(", ")}` : undefined;
}

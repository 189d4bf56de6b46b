/** A value that a condition can compare. Anything else counts as missing, and is recorded as `null`. */
export type AttributeValue = string | number | boolean;

/** Named facts about a target, or claims of a token, that the `when` column of a rule can test. */
export type Attributes = Readonly<Record<string, AttributeValue | null | undefined>>;

/** The type of an attribute, as a skill declares it. */
export type AttributeType = "string" | "number" | "boolean";

export const attributeName = /^[\p{L}_][\p{L}\p{M}\p{N}_.-]*$/u;
export const maxAttributes = 64;
export const maxAttributeLength = 1024;

/** Returns the value if a condition can compare it. A list, `NaN`, an infinite number and overlong text give `null`. */
export function comparable(value: unknown): AttributeValue | null {
  // Text that was cut inside a character could not be bound to an approval, so it is mended as sending it would.
  if (typeof value === "string") return value.length <= maxAttributeLength ? value.toWellFormed() : null;
  // Adding zero turns -0 into 0, as storing it in JSON would.
  if (typeof value === "number") return Number.isFinite(value) ? value + 0 : null;
  return typeof value === "boolean" ? value : null;
}

export function valueIn(attributes: Attributes | undefined, name: string): AttributeValue | null {
  return attributes && Object.hasOwn(attributes, name) ? comparable(attributes[name]) : null;
}

/** Returns a frozen copy that survives JSON unchanged, with its names in order. Returns undefined if there are none. */
export function plainAttributes(attributes: Attributes | undefined): Attributes | undefined {
  if (!attributes) return undefined;
  const given = Object.entries(attributes).filter(([, value]) => value !== undefined);
  if (given.length === 0) return undefined;
  given.sort(([one], [other]) => (one < other ? -1 : 1));
  return Object.freeze(Object.fromEntries(given.map(([name, value]) => [name, comparable(value)])));
}

import type { AttributeValue } from "../../../core/attributes.js";
import { foldText } from "../../../policy/condition.js";
import { constantText } from "../../../policy/parse-when.js";
import { runsOf } from "./dimension.js";

export type Value = AttributeValue | null;

const typeWords = { number: "a number", string: "text", boolean: "true or false" } as const;

/**
 * The classes into which constants cut the values of one attribute. In order, they are:
 *
 *   numbers   below the lowest constant, that constant, between it and the next, and so on
 *   texts     each constant, and any other text
 *   booleans  false and true
 *   the rest  a value that is missing, or of a type that no constant has
 */
export class ValueClasses {
  readonly #name: string;
  readonly #numbers: number[];
  readonly #texts: string[];
  readonly #firstText: number;
  readonly #firstBoolean: number;
  readonly #rest: number;
  readonly #byConstant = new Map<Value, number>();

  constructor(name: string, constants: readonly AttributeValue[]) {
    const distinct = [...new Set(constants)];
    this.#name = name;
    this.#numbers = distinct.filter((value) => typeof value === "number").sort((one, other) => one - other);
    this.#texts = distinct.filter((value) => typeof value === "string").sort();
    this.#firstText = this.#numbers.length > 0 ? 2 * this.#numbers.length + 1 : 0;
    this.#firstBoolean = this.#firstText + (this.#texts.length > 0 ? this.#texts.length + 1 : 0);
    this.#rest = this.#firstBoolean + (distinct.some((value) => typeof value === "boolean") ? 2 : 0);
    for (const [at, value] of this.#numbers.entries()) this.#byConstant.set(value, 2 * at + 1);
    for (const [at, value] of this.#texts.entries()) this.#byConstant.set(value, this.#firstText + at);
  }

  classOf(value: Value): number {
    if (typeof value === "number" && this.#numbers.length > 0) {
      const above = (): number => this.#numbers.findIndex((constant) => constant > value);
      return this.#byConstant.get(value) ?? 2 * (above() < 0 ? this.#numbers.length : above());
    }
    if (typeof value === "string" && this.#texts.length > 0)
      return this.#byConstant.get(foldText(value)) ?? this.#firstBoolean - 1;
    return typeof value === "boolean" && this.#rest > this.#firstBoolean
      ? this.#firstBoolean + Number(value)
      : this.#rest;
  }

  /** Describes a union of classes as alternatives, each a list of tests that all hold. */
  describe(chosen: readonly number[]): string[][] {
    const within = (from: number, to: number): number[] =>
      chosen.filter((at) => at >= from && at < to).map((at) => at - from);
    const booleans = within(this.#firstBoolean, this.#rest).map((at) => [`${this.#name} = ${at === 1}`]);
    const types = [
      this.#numbers.length > 0 && typeWords.number,
      this.#texts.length > 0 && typeWords.string,
      this.#rest > this.#firstBoolean && typeWords.boolean,
    ].filter((type) => type !== false);
    return [
      ...runsOf(within(0, this.#firstText)).map(([first, last]) => this.#describeNumbers(first, last)),
      ...this.#describeTexts(within(this.#firstText, this.#firstBoolean)),
      ...booleans,
      ...(chosen.includes(this.#rest) ? [types.map((type) => `${this.#name} is not ${type}`)] : []),
    ];
  }

  /** Odd positions are the constants, and even positions are the gaps around them. */
  #describeNumbers(first: number, last: number): string[] {
    const test = (operator: string, at: number): string[] => {
      const constant = this.#numbers[at];
      return constant === undefined ? [] : [`${this.#name} ${operator} ${constantText(constant)}`];
    };
    if (first === last && first % 2 === 1) return test("=", first >> 1);
    const bounds = [...test(first % 2 ? ">=" : ">", (first - 1) >> 1), ...test(last % 2 ? "<=" : "<", last >> 1)];
    return bounds.length > 0 ? bounds : [`${this.#name} is ${typeWords.number}`];
  }

  #describeTexts(chosen: readonly number[]): string[][] {
    const test = (operator: string, text: string): string => `${this.#name} ${operator} ${constantText(text)}`;
    const isChosen = new Set(chosen);
    if (!isChosen.has(this.#texts.length)) return chosen.map((at) => [test("=", this.#texts[at] as string)]);
    const others = this.#texts.filter((_, at) => !isChosen.has(at)).map((text) => test("!=", text));
    return [others.length > 0 ? others : [`${this.#name} is ${typeWords.string}`]];
  }
}

/** Returns each constant, and up to `spare` different values from every gap between constants of these types. */
export function valuesAround(constants: readonly AttributeValue[], types: ReadonlySet<string>, spare: number): Value[] {
  const distinct = new Set(constants);
  const numbers = [...distinct].filter((value) => typeof value === "number").sort((one, other) => one - other);
  const between = (low = Number.NEGATIVE_INFINITY, high = Number.POSITIVE_INFINITY): number[] => {
    const step = Math.min(1, (high - low) / (spare + 1));
    const nth = (n: number): number => (Number.isFinite(low) ? low + n * step : (Number.isFinite(high) ? high : 0) - n);
    return Array.from({ length: spare }, (_, at) => nth(at + 1)).filter((value) => low < value && value < high);
  };
  const unused = (text: string): string => (distinct.has(text) ? unused(`${text}-2`) : text);
  return [
    ...(types.has("number")
      ? [
          ...between(undefined, numbers[0]),
          ...numbers.flatMap((value, at) => [value, ...between(value, numbers[at + 1])]),
        ]
      : []),
    ...[...distinct].filter((value) => typeof value === "string").sort(),
    ...(types.has("string")
      ? Array.from({ length: spare }, (_, at) => unused(at === 0 ? "other" : `other${at + 1}`))
      : []),
    ...(types.has("boolean") ? [false, true] : []),
    null,
  ];
}

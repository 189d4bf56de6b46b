/** Reads a rule's `when` column. Whatever a person could read in two ways is refused. */
import { type AttributeValue, attributeName } from "../core/attributes.js";
import { type Condition, foldText, type Operator } from "./condition.js";
import { classificationsFile, type GateName } from "./rule.js";
import { valueError } from "./values.js";

const maxConditions = 32;
const maxLength = 2000;
const keywords = ["now", "holds", "user", "and", "or", "not", "true", "false"];
const operators = ["=", "!=", "<", "<=", ">", ">="];
const number = /^-?(0|[1-9]\d*)(\.\d+)?$/;
const plainWord = /^[\p{L}_][\p{L}\p{M}\p{N}_.:/@+-]*$/u;
/** Quoted text, a run of operator characters, a word, or a quote that is not closed. */
const token = /'[^']*'|"[^"]*"|[=!<>]+|[^\s=!<>'"]+|['"]/g;
const isoTime = /^(\d{4}-\d\d-\d\d)(?:T(?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,3})?)?(?:Z|[+-]\d\d:\d\d))?$/;

class Malformed extends Error {}

function refuse(cause: string): never {
  throw new Malformed(cause);
}

/** Returns the conditions, or the reason why the text is malformed. */
export function parseWhen(text: string, gate: GateName, classifications: readonly string[]): Condition[] | string {
  try {
    if (text.length > maxLength) refuse(`is longer than ${maxLength} characters`);
    const clauses: string[][] = [[]];
    for (const word of text.match(token) ?? []) {
      if (word === "and") clauses.push([]);
      else clauses.at(-1)?.push(word);
    }
    if (clauses.length > maxConditions) refuse(`has more than ${maxConditions} clauses`);
    const conditions = clauses.map((words) => conditionOf(words, classifications));
    const other = gate === "skill" && conditions.find(({ kind }) => kind !== "time");
    if (other) refuse(`can test only "now" at the skill gate, which has no target; move "${other.text}" to data.csv`);
    return conditions;
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return `when "${text.slice(0, 200)}" ${error.message}`;
  }
}

function conditionOf(words: readonly string[], classifications: readonly string[]): Condition {
  const [name, operator, value, extra] = words;
  if (name === undefined) refuse('has an "and" with no clause beside it');
  if (words.some((word) => word === "'" || word === '"')) refuse("has a quote that is not closed");
  if (words.some((word, at) => at > 1 && at < words.length - 1 && /^(or|\|\|)$/i.test(word)))
    refuse('cannot use "or"; write two rules');
  if (words.length > 3 && words.some((word) => /^(and|&&?)$/i.test(word)))
    refuse('must join its clauses with "and", in lower case');
  if (name === "holds") return holdsOf(words.slice(1), classifications);
  if (name.startsWith("claim:")) refuse(`must have an attribute on the left, as in "department = ${name}"`);
  if (operator === undefined || !operators.includes(operator))
    refuse(`needs one of ${operators.join(" ")} after "${name}"${operator ? `, not "${operator}"` : ""}`);
  if (value === undefined) refuse(`has no value after "${operator}"`);
  if (extra !== undefined)
    refuse(`has "${extra}" after its value; there is no arithmetic, and text with spaces needs 'quotes'`);
  if (name === "now") return timeOf(operator, value);
  if (!attributeName.test(name) || keywords.includes(name.toLowerCase()))
    refuse(`cannot have "${name}" as the name of an attribute`);
  return comparisonOf(name, operator as Operator, value);
}

function holdsOf(words: readonly string[], classifications: readonly string[]): Condition {
  const [word] = words;
  if (word === undefined || words.length > 1) refuse('needs one resource pattern or classification after "holds"');
  const what = unquoted(word);
  const text = `holds ${/[\s=!<>'"]/.test(what) || what === "and" ? quoted(what) : what}`;
  if (classifications.includes(what)) return { kind: "level", classification: what, text };
  // A misspelled classification must not be read as a resource, because the deny would then never apply.
  if (!what.includes("/") && what !== "*")
    refuse(
      `names "${what}", which is neither in ${classificationsFile} (${classifications.join(", ")}) nor a pattern such as ${what}/*`,
    );
  const error = valueError("resource", what);
  return error ? refuse(`is malformed: ${error}`) : { kind: "resource", pattern: what, text };
}

/** Reads a date, which is in UTC, or a time with its zone. Returns undefined for anything else. */
export function parseTime(text: string): number | undefined {
  const day = isoTime.exec(text)?.[1];
  const time = Date.parse(text);
  // `Date.parse` accepts 30 February, and moves it into March.
  return day && !Number.isNaN(time) && new Date(day).toISOString().startsWith(day) ? time : undefined;
}

export function timeText(time: number): string {
  return new Date(time).toISOString().replace(".000Z", "Z").replace("T00:00:00Z", "");
}

function timeOf(operator: string, value: string): Condition {
  if (operator !== "<" && operator !== ">=") refuse('can compare "now" only with < or >=');
  const time = parseTime(value);
  if (time === undefined)
    refuse("needs a real date such as 2027-07-01, or a time with its zone such as 2027-07-01T09:00+02:00");
  return { kind: "time", operator, time, text: `now ${operator} ${timeText(time)}` };
}

function comparisonOf(name: string, operator: Operator, word: string): Condition {
  const about = { name, operator };
  const start = `${name} ${operator}`;
  if (number.test(word)) {
    // Much of the world writes ten thousand as 10.000.
    if (/^-?[1-9]\d{0,2}\.\d\d0$/.test(word))
      refuse(`has the unclear number ${word}; write ${word.replace(".", "")} or ${Number(word)}`);
    const value = Number(word) + 0;
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER)
      refuse(`has the number ${word}, which is too large to compare exactly`);
    return { ...about, kind: "constant", value, text: `${start} ${constantText(value)}` };
  }
  if (operator !== "=" && operator !== "!=")
    refuse(`needs a plain number such as 10000 after "${operator}", not "${word}"`);
  if (word === "user") return { ...about, kind: "user", text: `${start} user` };
  if (/^claim:./.test(word)) return { ...about, kind: "claim", claim: word.slice(6), text: `${start} ${word}` };
  const value = word === "true" || word === "false" ? word === "true" : foldText(textOf(word));
  return { ...about, kind: "constant", value, text: `${start} ${constantText(value)}` };
}

function textOf(word: string): string {
  if (word !== unquoted(word)) return unquoted(word);
  if (word.includes("*")) refuse(`has a * in "${word}", but attributes take no patterns`);
  if (!isPlainWord(word)) refuse(`has the unclear value "${word}"; if it is text, write '${word}'`);
  return word;
}

const unquoted = (word: string): string => (/^['"]/.test(word) ? word.slice(1, -1) : word);
const quoted = (text: string): string => (text.includes("'") ? `"${text}"` : `'${text}'`);

function isPlainWord(text: string): boolean {
  return plainWord.test(text) && !keywords.includes(foldText(text)) && !/^claims?[:.]|\.$/.test(foldText(text));
}

/** Writes a value as it would stand in a condition. */
export function constantText(value: AttributeValue): string {
  // A condition has no form for an exponent, which `String` uses for very small numbers.
  if (typeof value === "number" && String(value).includes("e"))
    return value.toLocaleString("en", { useGrouping: false, maximumSignificantDigits: 21 });
  return typeof value === "string" && !isPlainWord(value) ? quoted(value) : String(value);
}

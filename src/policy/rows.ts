import { parse } from "csv-parse/sync";
import type { Problem } from "../core/config/file-error.js";
import { type Column, characterError, valueError } from "./values.js";

/** The format of one file's rows. */
export interface RowFormat<C extends Column> {
  readonly file: string;
  /** The first value of each row. */
  readonly marker: string;
  readonly columns: readonly C[];
  /** Whether a row may end in one more column, `when`. */
  readonly takesWhen?: boolean;
}

export interface Row<C extends Column> {
  readonly line: number;
  readonly values: Readonly<Record<C, string>>;
  readonly when?: string;
}

/** Returns the valid rows of a CSV file. Errors in the other rows are added to `problems`. */
export function readRows<C extends Column>(text: string, format: RowFormat<C>, problems: Problem[]): Row<C>[] {
  const rows: Row<C>[] = [];
  // Parse line by line, as Casbin does, so that an unclosed quote cannot consume the following rows.
  for (const [index, padded] of text
    .normalize()
    .split(/\r\n?|\n/)
    .entries()) {
    const content = padded.trim();
    if (/^"?\s*#/.test(content) || (index === 0 && /^"?sep=[,;]/.test(content))) continue;
    const cells = cellsOf(content, format);
    if (cells?.length === 0) continue;
    const line = index + 1;
    const errors = rowErrors(content, cells, format);
    for (const message of errors) problems.push({ file: format.file, line, message });
    if (!cells || errors.length > 0) continue;
    const values = {} as Record<C, string>;
    for (const [at, column] of format.columns.entries()) values[column] = cells[at + 1] as string;
    rows.push({ line, values, when: cells[format.columns.length + 1] });
  }
  return rows;
}

/**
 * Splits a line into cells and drops the empty trailing cells that spreadsheets add. Returns undefined for bad quoting.
 */
function cellsOf(content: string, { columns, takesWhen }: RowFormat<Column>): string[] | undefined {
  // Excel separates values with semicolons wherever the decimal mark is a comma.
  const delimiter = /^"?\w*"? *;/.test(content) ? ";" : ",";
  // Run the CSV parser only on lines with quotes, because running it on every line of a large file takes seconds.
  let raw = content.split(delimiter);
  const firstQuoted = content.includes('"') ? raw.findIndex((cell) => cell.includes('"')) : -1;
  // Quotes inside a condition, as in `region = "new york"`, belong to the condition.
  const isInCondition = takesWhen && firstQuoted === columns.length + 1 && !/^\s*"/.test(raw[firstQuoted] as string);
  try {
    if (firstQuoted >= 0 && !isInCondition) raw = parse(content, { trim: true, delimiter })[0] ?? [];
  } catch {
    return undefined;
  }
  const cells = raw.map((cell) => cell.trim());
  while (cells.at(-1) === "") cells.pop();
  return cells;
}

function whenError(when: string): string[] {
  if (/^[^'"]*(^|\s)#/.test(when)) return ["a comment must be on a line of its own"];
  const error = characterError(when);
  return error ? [`when "${when.slice(0, 200)}" ${error}`] : [];
}

function rowErrors(content: string, cells: string[] | undefined, format: RowFormat<Column>): string[] {
  const { marker, columns, takesWhen } = format;
  const when = takesWhen && cells?.length === columns.length + 2 ? cells.at(-1) : undefined;
  if (cells?.[0] === marker && (cells.length === columns.length + 1 || when !== undefined)) {
    const errors = columns.flatMap((column, at) => valueError(column, cells[at + 1] as string) ?? []);
    if (when !== undefined) errors.push(...whenError(when));
    // The header "g2, higher, lower" has only valid values, so it needs a check of its own.
    const allNames = columns.every((column, at) => cells[at + 1]?.toLowerCase() === column);
    return allNames || (errors.length > 0 && isHeader(cells, columns)) ? [headerError] : errors;
  }
  const separator = /^"?\w*"? *([\t|])/.exec(content)?.[1];
  if (separator && cells?.[0] !== marker) {
    return [`values are separated by ${separatorNames[separator]}; save the file with commas`];
  }
  if (!cells) return ["a quote is not closed, or stands inside a value"];
  if (isHeader(cells, columns)) return [headerError];
  const form = [marker, ...columns].join(", ");
  if (cells[0] !== marker) return [`a row starts with "${marker}", not "${cells[0]?.slice(0, 40)}": ${form}`];
  if (/[\s,]#/.test(content)) return ["a comment must be on a line of its own"];
  if (takesWhen && /[=<>]|^holds /.test(cells[columns.length + 1] ?? ""))
    return [
      'a condition holds a comma; join clauses with "and", write numbers as 10000, or put the whole column in quotes',
    ];
  return [`has ${cells.length} values, not ${columns.length + 1}: ${form}`];
}

const separatorNames: Readonly<Record<string, string>> = { "\t": "tabs", "|": "bars" };
const headerError = "looks like a header row; remove it, or start it with #";

function isHeader(cells: readonly string[], columns: readonly string[]): boolean {
  return cells.filter((cell) => columns.includes(cell.toLowerCase()) || /^v\d$/.test(cell)).length >= 2;
}

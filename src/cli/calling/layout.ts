import { printable, printableLine } from "../../core/printable.js";

export type TableRow = readonly [label: string, value: string | false | undefined];

/** Indents the continuation lines of untrusted text, so that none of them can be mistaken for this command's output. */
export function hangingIndent(text: string, margin = "    "): string {
  return printable(text.replaceAll("\r\n", "\n").trimEnd()).replaceAll("\n", `\n${margin}`);
}

/** Makes a row whose value stays on one line, even if it has line breaks. */
export function line(label: string, value: string | undefined): TableRow {
  return [label, value && printableLine(value)];
}

/** Formats label and value pairs as aligned lines, and skips the pairs that have no value. */
export function rows(all: readonly TableRow[], margin = "  "): string[] {
  const filled = all.filter((row): row is [string, string] => Boolean(row[1]));
  const width = Math.max(0, ...filled.map(([label]) => label.length)) + 2;
  const under = margin + " ".repeat(width);
  return filled.map(([label, value]) => margin + printableLine(label).padEnd(width) + hangingIndent(value, under));
}

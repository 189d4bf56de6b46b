import { printable, printableLine } from "../../core/printable.js";

export type TableRow = readonly [label: string, value: string | false | undefined];

/** Another's text under a margin, so that none of its lines can pass for one of ours. */
export function hanging(text: string, margin = "    "): string {
  return printable(text.replaceAll("\r\n", "\n").trimEnd()).replaceAll("\n", `\n${margin}`);
}

/** Labelled lines, without those that have no value. */
export function rows(all: readonly TableRow[], margin = "  "): string[] {
  const filled = all.filter((row): row is [string, string] => Boolean(row[1]));
  const width = Math.max(0, ...filled.map(([label]) => label.length)) + 2;
  const under = margin + " ".repeat(width);
  return filled.map(([label, value]) => margin + printableLine(label).padEnd(width) + hanging(value, under));
}

/** Templates that escape every string, and the form in which users' text goes into a page. */

import { html as escaping } from "hono/html";
import type { HtmlEscapedString } from "hono/utils/html";

/** Markup that a template has made. */
export type Html = HtmlEscapedString;

/** What a template takes. Objects are left out, because Hono would trust one with an `isEscaped` field. */
export type Content = Html | string | number | false | undefined | readonly Content[];

export const html = escaping as (strings: TemplateStringsArray, ...values: Content[]) => Html;

/**
 * Matches characters that show as nothing, look like a plain space, or change the direction of text. It takes a
 * limited number at a time, because a longer match could overflow the stack.
 */
const invisible =
  /(?:(?![ \n\t]|\r\n)[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC]){1,1000}/gu;

/** Returns the codes of the characters. A run of one character is named once, with its count. */
function codesOf(characters: string): string {
  const runs: { point: number; count: number }[] = [];
  for (const character of characters) {
    const [point, last] = [character.codePointAt(0) ?? 0, runs.at(-1)];
    if (last?.point === point) last.count++;
    else runs.push({ point, count: 1 });
  }
  return runs
    .map(({ point, count }) => `U+${point.toString(16).toUpperCase().padStart(4, "0")}${count > 1 ? `×${count}` : ""}`)
    .join(" ");
}

/** Splits a text into what can be seen and, passed through `mark`, the codes of each stretch that cannot. */
function withCodes<Marked>(text: string, mark: (codes: string) => Marked): (string | Marked)[] {
  const stretches: { start: number; end: number }[] = [];
  for (const { 0: found, index } of text.matchAll(invisible)) {
    const last = stretches.at(-1);
    if (last?.end === index) last.end += found.length;
    else stretches.push({ start: index, end: index + found.length });
  }
  const pieces = stretches.flatMap(({ start, end }, at) => [
    text.slice(stretches[at - 1]?.end, start),
    mark(codesOf(text.slice(start, end))),
  ]);
  return [...pieces, text.slice(stretches.at(-1)?.end)];
}

/** Shows users' text whole, with each invisible character as its code. It cannot reorder the words around it. */
export function visible(text: string): Html {
  return html`<bdi>${withCodes(text, (codes) => html`<mark>${codes}</mark>`)}</bdi>`;
}

/** Like `visible`, for a place that takes no markup, such as a title or a file's name. */
export function visibleText(text: string): string {
  return withCodes(text, (codes) => `[${codes}]`).join("");
}

export function joined(items: readonly Content[], separator: string): Content {
  return items.map((item, index) => [index > 0 && separator, item]);
}

/** Builds an address on the console. Empty parameters are left out. */
export function href(path: string, parameters: Readonly<Record<string, string | undefined>>): string {
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

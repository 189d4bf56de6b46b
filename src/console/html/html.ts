/** Templates that escape every string, and the form in which users' text goes into a page. */

import { html as escaping } from "hono/html";
import type { HtmlEscapedString } from "hono/utils/html";

/** Markup that a template has made. */
export type Html = HtmlEscapedString;

/** What a template takes. Objects are left out, because Hono would trust one with an `isEscaped` field. */
export type Content = Html | string | number | false | undefined | readonly Content[];

export const html = escaping as (strings: TemplateStringsArray, ...values: Content[]) => Html;

/** Matches a run of one character that shows as nothing, looks like a plain space, or changes the direction of text. */
const invisible =
  /(?![ \n\t]|\r\n)([\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC])\1{0,999}/gu;

function codeOf(run: string, character: string): string {
  const code = `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
  return run === character ? code : `${code}×${run.length / character.length}`;
}

/** Shows users' text whole, with each invisible character as its code. It cannot reorder the words around it. */
export function visible(text: string): Html {
  const pieces: Content[] = [];
  let end = 0;
  for (const { 0: run, 1: character = "", index } of text.matchAll(invisible)) {
    pieces.push(text.slice(end, index), html`<mark>${codeOf(run, character)}</mark>`);
    end = index + run.length;
  }
  return html`<bdi>${pieces}${text.slice(end)}</bdi>`;
}

/** Like `visible`, for a place that takes no markup, such as a title or a file's name. */
export function visibleText(text: string): string {
  return text.replace(invisible, (run, character: string) => `[${codeOf(run, character)}]`);
}

export function joined(items: readonly Content[], separator: string): Content {
  return items.map((item, index) => [index > 0 && separator, item]);
}

/** Builds an address on the console. Empty parameters are left out. */
export function href(path: string, parameters: Readonly<Record<string, string | undefined>>): string {
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

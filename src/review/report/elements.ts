/**
 * HTML building blocks. Most take HTML, so pass text from a policy or an agent through `escapeMarkup` or `code` first.
 */
import { escapeMarkup } from "../words/markup.js";

export function code(text: string): string {
  // A long name may break after a slash or a dot, so that it does not widen its column.
  return `<code>${escapeMarkup(text).replace(/[/.](?=[^/*])/g, "$&<wbr>")}</code>`;
}

/** Escapes text and collapses its line breaks and other white space. */
export function prose(text: string): string {
  return escapeMarkup(text.replace(/\s+/g, " "));
}

export function cell(html: string, kind?: string): string {
  return kind ? `<td class="${kind}">${html}</td>` : `<td>${html}</td>`;
}

/** Each row is a list of cells. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const head = headings.map((heading) => `<th scope="col">${heading}</th>`).join("");
  const body = rows.map((cells) => `<tr>${cells.join("")}</tr>`).join("\n");
  return `<div class="scroll"><table><thead><tr>${head}</tr></thead><tbody>\n${body}\n</tbody></table></div>`;
}

export function bulletList(items: readonly string[]): string {
  return `<ul>${items.map((item) => `<li>${item}</li>`).join("\n")}</ul>`;
}

export function facts(entries: Readonly<Record<string, string>>, kind = "facts"): string {
  const pairs = Object.entries(entries).map(([name, html]) => `<dt>${name}</dt><dd>${html}</dd>`);
  return `<dl class="${kind}">${pairs.join("\n")}</dl>`;
}

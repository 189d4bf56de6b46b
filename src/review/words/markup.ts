import { printableLine } from "../../core/printable.js";

/** Escapes text for HTML and XML, for use between tags or in a quoted attribute. */
export function escapeMarkup(text: string): string {
  return printableLine(text)
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
    .replace(/[\uFFFE\uFFFF\p{Cs}]/gu, "\uFFFD");
}

/** Wraps text in a Markdown code span, so that it cannot become a link, a mention or a tag. */
export function codeSpan(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 0);
  const fence = "`".repeat(longest + 1);
  const pad = longest > 0 ? " " : "";
  return fence + pad + printableLine(text) + pad + fence;
}

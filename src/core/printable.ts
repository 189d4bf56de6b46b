/** Control and text direction characters, which could send commands to a terminal or disguise a line. */
const unsafe = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Escapes the characters that a terminal would interpret. Applied to JSON, it returns JSON with the same value. */
export function printable(text: string): string {
  return text.replace(unsafe, escaped);
}

/** Like `printable`, for a value that must not start a line of its own. */
export function printableLine(text: string): string {
  return printable(text).replace(/[\n\t]/g, escaped);
}

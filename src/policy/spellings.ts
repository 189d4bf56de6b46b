/**
 * Many stores read several spellings as one resource: `HR/pay` and `hr/pay`, `042` and `42`, `report.` and `report`.
 * A deny must hold for all of them, so denies are also compared in a folded form that these spellings share.
 */

import { covers } from "./rule.js";

/**
 * Matches text that folding could change: any character outside a safe subset of lower-case ASCII, or a segment that a
 * store might trim or read as a number.
 */
const mayFold = /[^a-z\d/_:@=,*.-]|\.0*(\/|$)|(^|\/)0\d/;

/**
 * Normalizing a long run of marks takes quadratic time. The limit of 30 comes from Unicode's Stream-Safe Text Format.
 */
const longRunOfMarks = /[\p{M}\p{Grapheme_Extend}\p{Default_Ignorable_Code_Point}\p{Cf}]{31}/u;
const maxCuts = 16;

function foldCharacters(text: string): string {
  const visible = text.normalize("NFKD").replace(/[\p{Default_Ignorable_Code_Point}\p{Cf}]/gu, "");
  // Converting to upper case and back unifies letters that lower-casing alone leaves different, such as ß and ss.
  return visible
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replaceAll("i\u0307", "i")
    .replaceAll("ς", "σ")
    .normalize("NFKD");
}

function foldSegment(segment: string): string {
  let end = segment.length;
  while (end > 0 && /[\s.]/.test(segment.charAt(end - 1))) end--;
  const trimmed = segment.slice(0, end).trimStart();
  return /^\+?\d+(\.0+)?$/.test(trimmed) ? trimmed.replace(/^\+?0*(?=\d)/, "").replace(/\.0+$/, "") : trimmed;
}

function foldPath(path: string): string {
  return path.split(/[/\\]/).map(foldSegment).filter(Boolean).join("/");
}

/** The folded form of a rule's resource. A `?` or `#` in it is kept, because `channels/#hr` is not `channels/#sales`. */
export function foldPattern(pattern: string): string {
  return mayFold.test(pattern) ? foldPath(foldCharacters(pattern)) : pattern;
}

/** Returns the paths that a store could read a resource as: the whole text, and the text before each `?` or `#`. */
function pathsOf(resource: string): string[] {
  const text = foldCharacters(resource);
  const paths = [text];
  for (const { index } of text.matchAll(/[?#]/g)) if (paths.push(text.slice(0, index)) > maxCuts + 1) break;
  return paths;
}

/** Every folded form of a requested resource. */
export function foldResource(resource: string): string[] {
  if (!mayFold.test(resource)) return [resource];
  return pathsOf(resource).flatMap((path) => {
    const folded = foldPath(path);
    // A last segment that folds to nothing, as in `HR/...`, may still name something inside the folder.
    return foldSegment(path.split(/[/\\]/).at(-1) ?? "") === "" ? [folded, `${folded}/`] : [folded];
  });
}

/** Whether a pattern matches a resource as a deny does: as it is written, or in any other spelling. */
export function coversAnySpelling(pattern: string, resource: string): boolean {
  return covers(pattern, resource) || foldResource(resource).some((form) => covers(foldPattern(pattern), form));
}

/** Returns an error message if the spellings of a resource cannot be checked safely. */
export function spellingError(resource: string): string | undefined {
  if (!mayFold.test(resource)) return undefined;
  if (longRunOfMarks.test(resource)) return "has more than 30 combining or invisible characters in a row";
  const paths = pathsOf(resource);
  if (paths.length > maxCuts + 1) return `has more than ${maxCuts} of the characters ? and #`;
  // A ".." segment could escape from the subtree that an allow names.
  const hasParent = paths.some((path) => path.split(/[/\\]/).some((segment) => segment.trim() === ".."));
  return hasParent ? 'has a segment that a store could read as ".."' : undefined;
}

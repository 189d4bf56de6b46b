/**
 * Many stores read several spellings as one resource: `HR/pay` and `hr/pay`, `042` and `42`, `report.` and `report`.
 * A deny must hold for all of them, so denies are also compared in a folded form that these spellings share.
 */

/** Text that folding could change: anything but lower-case ASCII, or a segment that a store might trim or read as a number. */
const mayFold = /[^a-z\d/_:@=,*.-]|\.0*(\/|$)|(^|\/)0\d/;

function foldCharacters(text: string): string {
  const visible = text.normalize("NFKD").replace(/[\p{Default_Ignorable_Code_Point}\p{Cf}]/gu, "");
  // Going through upper case joins the letters that lower case alone keeps apart, such as ß and ss.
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

/** The paths that a store could take a resource for: all of it, and what comes before a query or a fragment. */
function pathsOf(resource: string): string[] {
  const text = foldCharacters(resource);
  return [text, ...["?", "#"].filter((mark) => text.includes(mark)).map((mark) => text.slice(0, text.indexOf(mark)))];
}

/** Every folded form of a requested resource. */
export function foldResource(resource: string): string[] {
  return mayFold.test(resource) ? pathsOf(resource).map(foldPath) : [resource];
}

/** Whether a store could read a segment as `..`, and so leave the part of the tree that an allow names. */
export function hidesParentSegment(resource: string): boolean {
  return (
    mayFold.test(resource) &&
    pathsOf(resource).some((path) => path.split(/[/\\]/).some((segment) => segment.trim() === ".."))
  );
}

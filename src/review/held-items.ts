import type { HeldItem } from "../core/decision.js";
import { resourceError } from "../policy/values.js";

/**
 * Reads held data as a person writes it: each entry is a resource or a classification. Returns the reason as a string if
 * an entry is neither.
 */
export function heldItemsOf(entries: readonly string[], classifications: readonly string[]): HeldItem[] | string {
  const unclear = entries.find(
    (entry) => !classifications.includes(entry) && (!entry.includes("/") || resourceError(entry)),
  );
  if (unclear !== undefined)
    return `"${unclear}" is neither one resource, such as web/page, nor one of ${classifications.join(", ")}`;
  return entries.map((entry) =>
    classifications.includes(entry)
      ? { resource: "other", classification: entry }
      : { resource: entry, classification: classifications[0] ?? "" },
  );
}

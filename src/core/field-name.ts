/**
 * Normalizes a field name as a lenient JSON parser would. Go and .NET match keys in any case, and Python models often
 * accept `document_id` for `documentId`. Another agent may treat two names with the same result as one field.
 */
export function looseName(field: string): string {
  return field.replace(/[_-]/g, "").toUpperCase().toLowerCase();
}

/** Turns a snake_case name into camelCase, and leaves any other name as it is. */
export function camelCase(field: string): string {
  return field.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

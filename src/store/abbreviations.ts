/**
 * Shortens the JSON that every call stores, by writing each of its usual phrases as one control character.
 *
 * JSON text never holds a control character, so the text always comes back exactly, and a text that was stored whole
 * reads as itself. Compression would save a little more, but costs a tenth of a call and hides the values from SQL.
 *
 * The lists below are part of the store's format. A phrase may be added at the end, but none may change or move.
 */

/** The control characters but for NUL, which PostgreSQL refuses, and white space, which a dump may rewrite. */
const codes = Array.from({ length: 31 }, (_, index) => String.fromCharCode(index + 1)).filter((code) => code.trim());

export class Abbreviations {
  readonly phrases: readonly string[];
  readonly #codeOf: ReadonlyMap<string, string | undefined>;
  readonly #phraseOf: ReadonlyMap<string | undefined, string>;
  readonly #anyPhrase: RegExp;
  readonly #anyCode = new RegExp(`[${codes.join("")}]`, "g");

  constructor(phrases: readonly string[]) {
    if (phrases.length > codes.length) throw new RangeError(`There are codes for only ${codes.length} phrases`);
    this.phrases = phrases;
    this.#codeOf = new Map(phrases.map((phrase, index) => [phrase, codes[index]]));
    this.#phraseOf = new Map(phrases.map((phrase, index) => [codes[index], phrase]));
    const longestFirst = phrases.toSorted((one, other) => other.length - one.length);
    this.#anyPhrase = new RegExp(longestFirst.map((phrase) => phrase.replace(/\W/g, "\\$&")).join("|"), "g");
  }

  shorten(json: string): string {
    return json.replace(this.#anyPhrase, (phrase) => this.#codeOf.get(phrase) as string);
  }

  expand(stored: string): string {
    return stored.replace(this.#anyCode, (code) => this.#phraseOf.get(code) ?? code);
  }
}

/**
 * The audit log is searched in SQL for names, for a tenant in its quotes, and for a record's `"outcome":"…"`. So no phrase
 * holds any part of those.
 */
export const inAuditRecords = new Abbreviations([
  '{"id":"',
  '","time":"',
  'Z","kind":"invoke",',
  'Z","kind":"authorize",',
  ',"tenant":',
  ',"user":"',
  ',"groups":[',
  '],"proofs":[],"actors":[],"workload":"',
  '],"proofs":[',
  '],"actors":[',
  '],"workload":"',
  ',"client":"',
  ',"emailDigest":"',
  ',"taskId":"',
  ',"contextId":"',
  ',"skill":"',
  ',"checks":[{"gate":"skill","outcome":"allow","needs":[],"rules":["skills.csv:',
  ',"checks":[{"gate":"data","target":{"resource":"',
  '"]},{"gate":"data","target":{"resource":"',
  '","action":"read","classification":"',
  '","classification":"',
  '"},"outcome":"allow","needs":[],"rules":["data.csv:',
  '"]}],"policyHash":"',
  ',"traceId":"',
]);

export const inEntries = new Abbreviations([
  '{"kind":"opened","format":2,"skill":"',
  '","contextId":"',
  '","owner":{"tenant":"',
  '","user":"user:',
  '","groups":["group:',
  '"],"proofs":[],"actors":[],"workload":"workload:',
  '],"actors":[],"workload":"workload:',
  "spiffe://",
  '"},"at":',
  ',"code":"',
  '","direct":false,"accepts":[],"extensions":[],"trace":"00-',
  '{"kind":"granted","grants":[{"resource":"',
  '","action":"read","classification":"',
  '","classification":"',
  '","proofs":[]}]}',
  '{"kind":"run","worker":"',
  '","targets":[{"resource":"',
  '{"kind":"step","name":"',
  '","repeatable":true,"progress":0,"at":',
  '","repeatable":false,"progress":0,"at":',
  '{"kind":"call","name":"',
  '","state":{"agent":"',
]);

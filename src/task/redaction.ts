/** Keeps the access tokens that a run was given out of all that it stores or logs, in case its code lets one slip. */

const placeholder = "[token]";
/** A shorter token would match ordinary text. */
const minLength = 8;
const maxErrorDepth = 5;

export class Redaction {
  /** Each token as it is, and as it looks in JSON and in a URL. */
  readonly #forms = new Set<string>();

  add(token: string): void {
    if (token.length < minLength) return;
    for (const form of [token, JSON.stringify(token).slice(1, -1), encodeURIComponent(token)]) this.#forms.add(form);
  }

  isIn(text: string): boolean {
    return [...this.#forms].some((form) => text.includes(form));
  }

  /** Returns plain data with each token replaced. What holds no token is returned itself, and not as a copy. */
  apply<Value>(value: Value): Value {
    return this.#apply(value) as Value;
  }

  /** Changes an error and its causes in place, because others may hold them too. */
  scrub(error: unknown, depth = 0): unknown {
    if (typeof error !== "object" || error === null || depth > maxErrorDepth) return this.#apply(error);
    const fields = error as Record<string, unknown>;
    for (const key of ["name", "message", "code", "stack"]) {
      const text = fields[key];
      if (typeof text === "string" && this.isIn(text))
        Reflect.defineProperty(error, key, { value: this.#apply(text), writable: true, configurable: true });
    }
    for (const cause of [fields.cause, fields.errors].flat()) this.scrub(cause, depth + 1);
    return error;
  }

  #apply(value: unknown): unknown {
    if (typeof value === "string")
      return [...this.#forms].reduce((text, form) => text.replaceAll(form, placeholder), value);
    if (value instanceof Uint8Array) {
      const text = Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("latin1");
      return this.isIn(text) ? Buffer.from(this.apply(text), "latin1") : value;
    }
    if (typeof value !== "object" || value === null) return value;
    const before = Object.entries(value);
    const after = before.map(([key, each]) => [this.apply(key), this.#apply(each)] as const);
    if (after.every(([key, each], at) => key === before[at]?.[0] && Object.is(each, before[at]?.[1]))) return value;
    return Array.isArray(value) ? after.map(([, each]) => each) : Object.fromEntries(after);
  }
}

import type { Context } from "@opentelemetry/api";

/**
 * An OpenTelemetry context that holds one value and points to the context that it was made from. A call makes several
 * contexts, and the API's own class copies a Map and creates three functions for each.
 */
export class LinkedContext implements Context {
  readonly #key: symbol;
  readonly #value: unknown;
  readonly #rest: LinkedContext | undefined;

  constructor(key: symbol, value: unknown, rest?: LinkedContext) {
    this.#key = key;
    this.#value = value;
    this.#rest = rest;
  }

  getValue(key: symbol): unknown {
    return key === this.#key ? this.#value : this.#rest?.getValue(key);
  }

  /** The old value is dropped, so that a long series of nested spans does not keep all its ancestors in memory. */
  setValue(key: symbol, value: unknown): Context {
    return new LinkedContext(key, value, this.#without(key));
  }

  deleteValue(key: symbol): Context {
    return this.setValue(key, undefined);
  }

  #without(key: symbol): LinkedContext | undefined {
    if (key === this.#key) return this.#rest;
    const rest = this.#rest ? this.#rest.#without(key) : undefined;
    return rest === this.#rest ? this : new LinkedContext(this.#key, this.#value, rest);
  }
}

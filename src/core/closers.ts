/** Collects cleanup functions, and runs them in reverse order. */
export class Closers {
  readonly #closers: (() => unknown)[] = [];
  #closing: Promise<void> | undefined;

  readonly defer = (close: () => unknown): void => void this.#closers.push(close);

  /** Closes everything once, however often it is called. */
  readonly close = (): Promise<void> => {
    this.#closing ??= this.#closeAll();
    return this.#closing;
  };

  async #closeAll(): Promise<void> {
    for (const close of this.#closers.toReversed()) await close();
  }
}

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

  /** A cleanup function that fails does not keep the others from running. The first error is thrown at the end. */
  async #closeAll(): Promise<void> {
    const errors: unknown[] = [];
    for (const close of this.#closers.toReversed()) {
      try {
        await close();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}

/** A promise that knows whether anyone has awaited it. */
class Watched<T> extends Promise<T> {
  awaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.awaited = true;
    return super.then(fulfilled, rejected);
  }
}

const ignore = (): void => {};

/**
 * Tracks the failures of operations that a skill has started. A skill may start several before it awaits any, so a
 * rejection must not end the process as an unhandled one. But a failure that the skill never awaits must keep the task
 * from completing.
 */
export class Failures {
  readonly #all: { readonly promise: Watched<unknown>; readonly error: unknown }[] = [];

  /**
   * Returns a tracked promise for `work`. If `work` fails, the rejection is delayed until the promise from `held`
   * resolves.
   */
  watch(work: Promise<unknown>, held: () => Promise<void> | undefined): Promise<unknown> {
    const promise: Watched<unknown> = new Watched((resolve, reject) => {
      work.then(resolve, (error) => {
        this.#all.push({ promise, error });
        Promise.prototype.then.call(promise, undefined, ignore);
        const hold = held();
        if (hold) void hold.then(() => reject(error));
        else reject(error);
      });
    });
    return promise;
  }

  unawaited(): { readonly error: unknown } | undefined {
    return this.#all.find(({ promise }) => !promise.awaited);
  }
}

export type MaybePromise<T> = T | Promise<T>;

/**
 * Like `then`, but it creates no promise for a value that is already available. Most schemas validate synchronously.
 */
export function andThen<T extends object, Next>(value: MaybePromise<T>, next: (value: T) => Next): MaybePromise<Next> {
  return "then" in value ? Promise.resolve(value).then(next) : next(value);
}

import { messageOf, unavailable } from "../core/errors.js";
import { ConnectionLost } from "./driver.js";

/**
 * Returns a copy of a driver's error that is safe to log. The original may contain the failed row or the connection
 * settings.
 */
export function plainFault(error: unknown): Error & { code?: string } {
  const { code } = Object(error) as { code?: string };
  return Object.assign(new Error(messageOf(error) || code), { code });
}

/**
 * Whether PostgreSQL rejected a value (SQLSTATE class 22 or 54). The other writes in the transaction may still be
 * valid.
 */
export function isDataError(error: unknown): boolean {
  return /^(22|54)\w{3}$/.test(plainFault(error).code ?? "");
}

/**
 * Runs a read, and retries once if the connection is lost. Any failure becomes UNAVAILABLE, which the caller may retry.
 */
export async function read<Row>(query: { execute(): Promise<Row[]> }): Promise<Row[]> {
  try {
    return await query
      .execute()
      .catch((error) => (error instanceof ConnectionLost ? query.execute() : Promise.reject(error)));
  } catch (error) {
    throw unavailable("The store cannot be read; try again", plainFault(error));
  }
}

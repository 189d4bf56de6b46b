import { messageOf, unavailable } from "../core/errors.js";
import { ConnectionLost } from "./driver.js";

/** A driver's error, fit for a log. The original can carry the row that failed, or its connection's settings. */
export function plainFault(error: unknown): Error & { code?: string } {
  const { code } = Object(error) as { code?: string };
  return Object.assign(new Error(messageOf(error) || code), { code });
}

/** Whether PostgreSQL refused a value, which says nothing about the rest of its transaction. */
export function blamesData(error: unknown): boolean {
  return /^(22|54)\w{3}$/.test(plainFault(error).code ?? "");
}

/** Runs a read, and once more if its connection fails. A store that cannot answer is a refusal that the caller may retry. */
export async function read<Row>(query: { execute(): Promise<Row[]> }): Promise<Row[]> {
  try {
    return await query
      .execute()
      .catch((error) => (error instanceof ConnectionLost ? query.execute() : Promise.reject(error)));
  } catch (error) {
    throw unavailable("The store cannot be read; try again", plainFault(error));
  }
}

import type { Replica, Rows } from "./driver.js";

/** The audit chain that the operator's commands share. No server's slot is this high. */
const operatorSlot = 1_000_000;

/**
 * How an operator's command writes beside the servers. It holds no lease and runs no task. Its worker is the empty
 * string, so work that it leaves counts as handed over, and a server takes it up at once.
 */
export const operatorReplica: Replica = {
  worker: "",
  slot: operatorSlot,
  gone: async () => [],
  notify: () => {},
  leave: async () => {},
};

/**
 * A rotation waits for the servers, but knows nothing of a command, which keeps the key that it began with. So each of a
 * command's transactions has this guard. It locks the row, so the key cannot change before the commit either.
 */
export function whileKeyIs(id: string): Rows {
  const head = "update meta set value = value where name = 'keys' and value in";
  return { head, tail: "", rows: [[id]], guard: { columns: ["value"], at: 0 } };
}

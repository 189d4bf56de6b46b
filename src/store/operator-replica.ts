import type { Replica } from "./driver.js";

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

/** The daily budgets of language model tokens. They are counted in the store, so they hold across replicas. */
import { clock } from "../../core/clock.js";
import type { WardenError } from "../../core/errors.js";
import { exhausted, type Limits } from "../../core/limits.js";
import type { TaskLog } from "../../task/log.js";
import type { Host } from "../host.js";

type Parts = Pick<Host, "limits" | "store">;

const dayMs = 86_400_000;
const today = (): number => Math.floor(clock.now() / dayMs);

export function hasBudget({ tokensPerDay, tenantTokensPerDay }: Limits): boolean {
  return tokensPerDay !== undefined || tenantTokensPerDay !== undefined;
}

/** Counts tokens in the same transaction as the log's next write, so that a crash counts them exactly once. */
export function countTokens({ store }: Parts, log: TaskLog, tokens: number): void {
  const holder = { tenant: log.record.owner.tenant, owner: log.owner, day: today() };
  log.alongside(store.tokens.add(holder, tokens, store.replica.slot));
}

/** Returns the error for a caller who has used up their own budget for today, or whose tenant has. */
export async function budgetRefusal(
  { limits, store }: Parts,
  tenant: string,
  owner: string,
): Promise<WardenError | undefined> {
  const day = today();
  const { byOwner, byTenant } = await store.tokens.used({ tenant, owner, day });
  const untilTomorrow = Math.max(1, Math.ceil((day + 1) * dayMs - clock.now()));
  if (byOwner >= (limits.tokensPerDay ?? Infinity))
    return exhausted("This caller has used up today's model tokens", "tokensPerDay", untilTomorrow);
  if (byTenant >= (limits.tenantTokensPerDay ?? Infinity))
    return exhausted("This tenant has used up today's model tokens", "tenantTokensPerDay", untilTomorrow);
  return undefined;
}

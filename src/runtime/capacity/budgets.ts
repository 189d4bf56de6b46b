/** The daily budgets of language model tokens. They are counted in the store, so they hold across replicas. */

import type { WardenError } from "../../core/errors.js";
import { exhausted, type Limits } from "../../core/limits.js";
import { clock } from "../../core/time/clock.js";
import { asModelText } from "../../skill/model-text.js";
import type { Query } from "../../store/driver.js";
import type { TaskLog } from "../../task/log.js";
import type { Host } from "../host.js";

type Parts = Pick<Host, "limits" | "store">;

const charactersPerToken = 4;
const dayMs = 86_400_000;
const today = (): number => Math.floor(clock.now() / dayMs);

export function hasBudget({ tokensPerDay, tenantTokensPerDay }: Limits): boolean {
  return tokensPerDay !== undefined || tenantTokensPerDay !== undefined;
}

function countingQueries({ store }: Parts, { record, owner }: TaskLog, tokens: number): Query[] {
  return store.tokens.add({ tenant: record.owner.tenant, owner, day: today() }, tokens, store.replica.slot);
}

/** Counts tokens in the same transaction as the log's next write, so that a crash counts them exactly once. */
export function countTokens(parts: Parts, log: TaskLog, tokens: number): void {
  log.alongside(countingQueries(parts, log, tokens));
}

/** Counts tokens that the task's log has no report of, and may no longer be able to take. It never rejects. */
export async function countApart(parts: Parts & Pick<Host, "telemetry">, log: TaskLog, tokens: number): Promise<void> {
  try {
    await parts.store.commit({ queries: countingQueries(parts, log, tokens) });
  } catch (err) {
    parts.telemetry.log.warn({ ...log.trace.ids, err }, "The tokens of a model's call could not be counted");
  }
}

/** Estimates the tokens of a call from the text of its prompt, and the number of characters that it has answered. */
export function estimateTokens(prompt: readonly { readonly content: unknown }[], answered: number): number {
  const isText = (part: unknown): boolean => !/^(file|image)/.test(Object(part).type);
  const parts = prompt.flatMap(({ content }) => content).filter(isText);
  return Math.ceil(parts.reduce<number>((sum, part) => sum + asModelText(part).length, answered) / charactersPerToken);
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

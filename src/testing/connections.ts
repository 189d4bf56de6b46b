/** The test kit's stand-in providers, and what a test's caller does at them and at the console. */

import { Accounts, type AccountsParts } from "../connections/accounts.js";
import { StandInProvider } from "../connections/stand-in.js";
import { WardenError } from "../core/errors.js";
import type { Runtime } from "../runtime/runtime.js";
import type { Call } from "../service/call.js";
import { connect, decline, ownTask, providerOf } from "../service/connections.js";
import type { AccountTokens } from "../store/tables/connection-table.js";
import type { TaskId, TestOptions } from "./types.js";

/** The tokens expire at once, so that every use asks the provider, and a revocation is noticed. */
export function standInAccounts(
  parts: Pick<AccountsParts, "store" | "telemetry">,
  connections: TestOptions["connections"] = {},
): Accounts | undefined {
  const providers = Object.entries(connections).map(
    ([name, { token }]) => [name, new StandInProvider(name, { token, seconds: 0 })] as const,
  );
  return providers.length > 0 ? new Accounts({ ...parts, providers: new Map(providers) }) : undefined;
}

export function standInOf({ host }: Runtime, name: string): StandInProvider {
  return providerOf(host, name) as StandInProvider;
}

export async function consentTo(runtime: Runtime, call: Call, name: string): Promise<void> {
  const tokens = await standInOf(runtime, name).finish({ person: call.caller }, new URLSearchParams());
  await connect(runtime.host, call, name, tokens as AccountTokens);
}

/** Consents to each connection that the caller's task waits for, or declines. */
export async function answerConsent(runtime: Runtime, call: Call, { id }: TaskId, isGiven: boolean): Promise<void> {
  const names = (await ownTask(runtime.host, call, "", id)).wait?.connections ?? [];
  if (names.length === 0) throw new WardenError("NOT_FOUND", "The task waits for no connection");
  for (const name of names) await (isGiven ? consentTo(runtime, call, name) : decline(runtime, call, name, id));
}

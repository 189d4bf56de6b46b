/** What a person does with their own connections: consent, decline, list and disconnect. Each change is audited. */

import type { Accounts } from "../connections/accounts.js";
import type { Provider } from "../connections/provider.js";
import type { AuditRecord } from "../core/audit-record.js";
import type { Outcome } from "../core/decision.js";
import { WardenError } from "../core/errors.js";
import { isId } from "../core/id.js";
import { personKey } from "../core/owner.js";
import { type AuditFacts, aboutTask, auditRecord } from "../gates/audit.js";
import { notice } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import type { Host } from "../runtime/host.js";
import type { Runtime } from "../runtime/runtime.js";
import { retryOnConflict } from "../store/conflict.js";
import type { AccountTokens } from "../store/tables/connection-table.js";
import { changeState } from "../task/lifecycle.js";
import { accessDetail, loadTask } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import type { Call } from "./call.js";

type Person = Pick<Call, "caller" | "context">;

export interface ConnectionOutline {
  readonly name: string;
  /** Absent for a connection that is no longer configured. It can still be disconnected. */
  readonly provider?: Provider;
  /** Absent if no tokens are stored. */
  readonly connectedAt?: number;
  /** False too if the consent was given on other terms. */
  readonly isUsable: boolean;
}

function decision({ caller, context }: Person, outcome: Outcome, connection: string, facts: AuditFacts): AuditRecord {
  return auditRecord("connection", outcome, caller, context, { connection, ...facts });
}

export function providerOf({ accounts }: Host, name: string): Provider {
  const provider = accounts?.providers.get(name);
  if (!provider) throw new WardenError("NOT_FOUND", "There is no such connection");
  return provider;
}

export async function listConnections({ accounts, store }: Host, { caller }: Person): Promise<ConnectionOutline[]> {
  const rows = await store.connections.of(personKey(caller));
  const names = new Set([...(accounts?.providers.keys() ?? []), ...rows.map(({ name }) => name)]);
  return Array.from(names, (name) => {
    const [provider, row] = [accounts?.providers.get(name), rows.find((each) => each.name === name)];
    return {
      name,
      provider,
      connectedAt: row?.connected_at,
      isUsable: row !== undefined && row.terms === provider?.terms,
    };
  });
}

/** Loads the task that a link names, if it is the caller's own. Any other gets the same error as one that does not exist. */
export async function ownTask(host: Host, call: Person, name: string, id: string): Promise<TaskRecord> {
  const record = isId(id) ? await loadTask(host, id, accessDetail) : undefined;
  if (record && personKey(record.owner) === personKey(call.caller)) return record;
  // The caller's tenant can read its audit records at the console, so they must say nothing of another tenant's task.
  const about = record?.owner.tenant === call.caller.tenant ? aboutTask(record) : undefined;
  const facts = { ...about, reason: "the link is for a task that is not the caller's own" };
  await host.store.commit({ audit: [decision(call, "deny", name, facts)] });
  throw new WardenError("NOT_FOUND", "This link is not for one of your tasks, so nothing was connected");
}

/** Stores a consent. The sweeper then resumes every task that waits for it. */
export async function connect(host: Host, call: Person, name: string, tokens: AccountTokens): Promise<void> {
  const { store, accounts } = host;
  const { terms, isOwnIssuer } = providerOf(host, name);
  const objection = isOwnIssuer && (await objectionToOwnToken(accounts as Accounts, call, tokens));
  if (objection) {
    await store.commit({ audit: [decision(call, "deny", name, { reason: objection })] });
    throw new WardenError("INVALID_ARGUMENT", `Nothing was connected, because ${objection}`);
  }
  await store.commit({
    audit: [decision(call, "allow", name, { reason: "the account was connected" })],
    queries: [store.connections.put(call.caller, name, terms, tokens)],
  });
}

/** The own issuer's tokens will stand in for the person, so they must be that person's. */
async function objectionToOwnToken(
  { signIn }: Accounts,
  { caller }: Person,
  tokens: AccountTokens,
): Promise<string | undefined> {
  const session = await signIn?.authenticate(tokens.access).catch((error: Error) => error);
  if (session instanceof Error) return `this server does not accept the issuer's token (${session.message})`;
  if (!session || personKey(session.caller) !== personKey(caller)) return "another person signed in at the issuer";
  return tokens.refresh ? undefined : "the issuer gave no refresh token";
}

export async function disconnect(host: Host, call: Person, name: string): Promise<{ isRevoked: boolean }> {
  const { store, accounts } = host;
  const row = await store.connections.find({ person: personKey(call.caller), name });
  if (!row) throw new WardenError("NOT_FOUND", "You have no such connection");
  // The tokens go first, so that their use ends even if the provider does not answer.
  await store.commit({
    audit: [decision(call, "allow", name, { reason: "the account was disconnected" })],
    queries: [store.connections.remove(row)],
  });
  return { isRevoked: (await accounts?.revoke(row, store.connections.tokensIn(row))) ?? false };
}

/** Records that the person declined, and rejects their task if it cannot go on without the account. */
export async function decline(runtime: Runtime, call: Person, name: string, taskId: string | undefined): Promise<void> {
  const { host } = runtime;
  const reason = "the consent was declined";
  if (taskId === undefined) return host.store.commit({ audit: [decision(call, "deny", name, { reason })] });
  await ownTask(host, call, name, taskId);
  await retryOnConflict(() =>
    runtime.change(taskId, call.context, (log) => {
      const refusal = decision(call, "deny", name, { ...aboutTask(log.record), reason });
      log.audit(refusal);
      if (log.record.wait?.connections?.includes(name))
        changeState(log, State.rejected, notice(`The user declined to connect "${name}"`, { decisionId: refusal.id }));
      return log.commit();
    }),
  );
}

/** Acts for an owner whose own token has expired, through their connection to the server's own issuer. */

import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Caller } from "../../core/caller.js";
import type { Outcome } from "../../core/decision.js";
import { personKey } from "../../core/owner.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import { checkUse } from "../../gates/connections.js";
import type { Session } from "../../identity/session.js";
import type { TaskRecord } from "../../task/record.js";
import type { Host } from "../host.js";

export type AbsentOwnerHost = Pick<Host, "accounts" | "policies" | "store" | "telemetry">;

export interface Renewal {
  /** Stands in for a call by the owner. */
  readonly session?: Session;
  /** The proofs of the connection's token that the task's owner did not bring. They must not reach a callee. */
  readonly surplus?: readonly string[];
  /**
   * The connection with which the task could go on, if it has to park. It is left out when the connection exists but
   * gives no token, because the task would then be resumed over and over.
   */
  readonly offered?: string;
}

/** These come with a login, and open nothing. In OpenID Connect, the level 0 means no assurance. */
const loginProofs = ["scope:openid", "scope:profile", "scope:email", "scope:offline_access", "acr:0"];

/** Returns the name of the connection to the own issuer, if this task may use it. */
export function offerFor({ accounts, policies }: AbsentOwnerHost, record: TaskRecord): string | undefined {
  const name = accounts?.canConsent(record.owner) ? accounts.ownIssuer : undefined;
  return name !== undefined && checkUse(policies.current, record, name).outcome === "allow" ? name : undefined;
}

/** The owner as the issuer describes them now. The workload and the actors stay, and the task gains no proof. */
function renewed(owner: Caller, { groups, groupsUnknownAt, claims, emailDigest, proofs }: Caller): Caller {
  return {
    ...owner,
    groups,
    groupsUnknownAt,
    claims,
    emailDigest,
    proofs: owner.proofs.filter((each) => proofs.includes(each)),
  };
}

/**
 * Gets a token for the task's owner, and passes it through gate 1. Each use is audited. With `mustBeNew`, a stored token
 * does not serve, because its groups are as old as it is.
 */
export async function renewOwner(
  host: AbsentOwnerHost,
  record: TaskRecord,
  context: Context,
  { mustBeNew = false } = {},
): Promise<Renewal> {
  const { accounts, policies, store, telemetry } = host;
  const name = accounts?.ownIssuer;
  const { owner } = record;
  if (!accounts?.signIn || name === undefined || !accounts.canConsent(owner)) return {};
  const { authenticate } = accounts.signIn;
  const [check, policyHash] = [checkUse(policies.current, record, name), policies.current.hash];
  const decision = (outcome: Outcome, reason: string): AuditRecord =>
    auditRecord("connection", outcome, owner, context, { ...aboutTask(record), connection: name, reason });
  const commit = (audit: AuditRecord): Promise<void> =>
    store.commit({ audit: [{ ...audit, checks: [check], policyHash }] });
  if (check.outcome !== "allow") {
    await commit(decision("deny", "the task may not go on without its owner"));
    return {};
  }
  const request = { caller: owner, name, ended: (why: string) => decision("deny", `the connection ended: ${why}`) };
  try {
    const token = await accounts.token({ ...request, mustBeNew });
    if (token === undefined) return { offered: name };
    // The stored token may fail where a new one passes, for example after the issuer has changed its keys.
    const session = await authenticate(token).catch(async () => {
      const next = await accounts.token({ ...request, rejected: token });
      return next === undefined ? undefined : authenticate(next);
    });
    if (!session) return { offered: name };
    if (personKey(session.caller) !== personKey(owner)) throw new Error("The issuer's token names another person");
    await commit(decision("allow", "a token was used in place of the owner's own"));
    const surplus = session.caller.proofs.filter((each) => !owner.proofs.includes(each) && !loginProofs.includes(each));
    return { offered: name, surplus, session: { ...session, caller: renewed(owner, session.caller) } };
  } catch (err) {
    telemetry.log.warn({ err, taskId: record.id, connection: name }, "A task cannot go on without its owner");
    return {};
  }
}

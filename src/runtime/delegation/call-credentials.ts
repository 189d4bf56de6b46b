/**
 * Finds the token for one call to another agent. It comes from the owner's latest call or, once that has expired, from
 * their connection to the server's own issuer. With neither, the task parks until the owner comes back.
 */

import type { CallOptions } from "../../client/connection.js";
import type { TokenSource } from "../../client/tokens/tokens.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import { offerFor, type Renewal, renewOwner } from "./absent-owner.js";
import type { CallParts } from "./parts.js";
import type { RegisteredAgent } from "./registered-agents.js";

/** Audits why the task is about to park, and returns the decision's id. */
export function auditShortfall({ record, log, context }: CallParts["run"], reason: string): string {
  const decision = auditRecord("authorize", "needs", record.owner, context, { ...aboutTask(record), reason });
  log.audit(decision);
  return decision.id;
}

export class CallCredentials {
  readonly #parts: CallParts;
  readonly #callee: RegisteredAgent;
  /** Returns the scopes that the callee has asked for so far. */
  readonly #scopes: () => readonly string[];
  /** Set once the owner's own token was found missing or expired. */
  #renewal: Renewal | undefined;

  constructor(parts: CallParts, callee: RegisteredAgent, scopes: () => readonly string[]) {
    this.#parts = parts;
    this.#callee = callee;
    this.#scopes = scopes;
  }

  /** Whether the call needs a token for the user, and there is none. */
  get areMissing(): boolean {
    return this.#available() === undefined;
  }

  /** Tries to get a token through the owner's connection to the server's own issuer. */
  async renew(): Promise<void> {
    const { run } = this.#parts;
    // The decision that allows the call must be stored before the owner's connection is used for it.
    await run.journal.commit();
    this.#renewal = await renewOwner(run, run.record, run.context);
  }

  /**
   * Returns the credentials for the call. If the user's token is needed but not available, parks the task and throws.
   */
  require(): CallOptions {
    const { run, steps } = this.#parts;
    const credentials = this.#available();
    if (credentials) return credentials;
    run.control.throwIfOver();
    const decisionId = auditShortfall(run, "the user's token is not at hand");
    // If the token expired during the call and the owner has this connection, the task is resumed at once.
    const offered = this.#renewal ? this.#renewal.offered : offerFor(run, run.record);
    throw steps.park({
      kind: "proofs",
      shortfall: { decisionId, pending: [], inputComplete: true, freshToken: true, offered },
    });
  }

  #available(): { token?: TokenSource } | undefined {
    const { run, delegations } = this.#parts;
    const session = this.#renewal?.session ?? delegations.sessionOf(run.record.id);
    // An exchange that names no scope may get all of the connection's, so name those that the task has.
    const own = this.#renewal?.surplus?.length ? this.#callee.entry.scopes : [];
    const scopes = own.filter((scope) => session?.caller.proofs.includes(`scope:${scope}`));
    return run.callees?.credentials(this.#callee, session, [...new Set([...this.#scopes(), ...scopes])]);
  }

  /** The issuer decides what an exchanged token holds. If it would give the task a new proof, the task waits for its owner. */
  async dropStrongerRenewal(): Promise<void> {
    const { accounts, control, log, record, context } = this.#parts.run;
    const { baseScopes } = this.#callee.entry;
    const surplus = this.#renewal?.surplus?.filter((proof) => !baseScopes.some((scope) => proof === `scope:${scope}`));
    const source = surplus?.length ? this.#available()?.token : undefined;
    if (!surplus || !source) return;
    const token = await source.get();
    control.throwIfOver();
    const proofs = accounts?.signIn?.proofsIn(token) ?? surplus;
    const gained = surplus.filter((proof) => proofs.includes(proof));
    if (gained.length === 0) return;
    this.#renewal = {};
    const reason = `the connection would give the callee ${gained.join(" and ")}, which the task does not have`;
    const facts = { ...aboutTask(record), connection: accounts?.ownIssuer, reason };
    log.audit(auditRecord("connection", "deny", record.owner, context, facts));
  }
}

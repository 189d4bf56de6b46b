/** `task.connection`: gives a skill its owner's account at another service. */

import { context } from "@opentelemetry/api";
import type { Accounts } from "../../connections/accounts.js";
import { ProviderError } from "../../connections/provider.js";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Outcome } from "../../core/decision.js";
import { type AuditFacts, aboutTask, auditRecord } from "../../gates/audit.js";
import { checkUse, connectionTarget } from "../../gates/connections.js";
import { denialNotice } from "../../task/notices.js";
import { Redaction } from "../../task/redaction.js";
import type { RunParts } from "./parts.js";
import type { Permissions } from "./permissions.js";
import type { Steps } from "./steps.js";

type Parts = Pick<RunParts, "accounts" | "control" | "journal" | "log" | "policies" | "record">;

export class RunConnections {
  readonly #run: Parts;
  readonly #steps: Steps;
  readonly #permissions: Permissions;

  constructor(run: Parts, steps: Steps, permissions: Permissions) {
    this.#run = run;
    this.#steps = steps;
    this.#permissions = permissions;
  }

  /**
   * Passes gate 3, and makes sure of a current token. A revoked grant then parks the task here, and not in a step that
   * cannot wait.
   */
  async open(name: string): Promise<void> {
    const { accounts, policies, record } = this.#run;
    const target = connectionTarget(policies.current, name);
    const provider = accounts?.providers.get(name);
    const refuse = (cause: string): Error => this.#permissions.refuse(target, cause);
    if (!provider) throw refuse("the connection is not configured");
    if (provider.isOwnIssuer) throw refuse("a skill is never given the user's token for this server");
    if (!accounts?.canConsent(record.owner)) throw refuse("the task's owner cannot sign in to the console");
    await this.#permissions.require(target, () => undefined, this.#steps.frame?.name ?? "");
    await this.#currentToken(name);
  }

  /** Each call is a decision of its own, which is stored before the skill gets the token. */
  async token(name: string, rejected: string | undefined): Promise<string> {
    const { control, journal, log, policies, record } = this.#run;
    const { frame } = this.#steps;
    control.checkMayBegin(frame);
    // What the task has come to hold since it was given the connection may call for another proof.
    const { target, outcome } = checkUse(policies.current, record, name);
    if (target && outcome === "needs") await this.#permissions.require(target, () => undefined, frame?.name ?? "");
    this.#requireAllowed(name);
    const token = await this.#currentToken(name, rejected);
    // A refresh takes time, so the policy is asked again.
    log.audit(this.#requireAllowed(name));
    log.redaction ??= new Redaction();
    log.redaction.add(token);
    await journal.commit();
    control.checkMayContinue(frame);
    return token;
  }

  /** Returns the record of a use that the policy allows. Otherwise it rejects the task. */
  #requireAllowed(name: string): AuditRecord {
    const { log, policies, record } = this.#run;
    const check = checkUse(policies.current, record, name);
    const facts = { checks: [check], policyHash: policies.current.hash };
    if (check.outcome === "allow") return this.#decision("allow", name, { ...facts, reason: "a token was used" });
    const refusal = this.#decision("deny", name, facts);
    log.audit(refusal);
    throw this.#steps.deny(denialNotice(refusal.id));
  }

  async #currentToken(name: string, rejected?: string): Promise<string> {
    const { accounts, control, journal, log, record } = this.#run;
    const ended = (reason: string): AuditRecord =>
      this.#decision("deny", name, { reason: `the connection ended: ${reason}` });
    const token = await journal
      .read(() => (accounts as Accounts).token({ caller: record.owner, name, rejected, ended }))
      .catch((error) => {
        if (!(error instanceof ProviderError)) throw error;
        throw control.fail(`The provider of the connection "${name}" gave no token`, error);
      });
    control.checkMayContinue(this.#steps.frame);
    if (token !== undefined) return token;
    const decision = this.#decision("needs", name, { reason: "the owner has not connected the account" });
    log.audit(decision);
    const shortfall = { decisionId: decision.id, pending: [], inputComplete: true, connections: [name] };
    throw this.#steps.park({ kind: "proofs", shortfall });
  }

  #decision(outcome: Outcome, connection: string, facts: AuditFacts): AuditRecord {
    const { record } = this.#run;
    return auditRecord("connection", outcome, record.owner, context.active(), {
      ...aboutTask(record),
      connection,
      ...facts,
    });
  }
}

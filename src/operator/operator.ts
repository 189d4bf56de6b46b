/** What the operator's commands write through. They work on the store itself, whether or not servers are running. */

import { hostname, userInfo } from "node:os";
import { ROOT_CONTEXT } from "@opentelemetry/api";
import type { AuditKind, AuditRecord } from "../core/audit-record.js";
import type { Outcome } from "../core/decision.js";
import { type AuditFacts, aboutTask, auditRecord } from "../gates/audit.js";
import type { Config } from "../server/config.js";
import { readKeys } from "../store/keys/keys.js";
import { Store } from "../store/store.js";
import type { TaskRecord } from "../task/record.js";
import { Metrics } from "../telemetry/metrics.js";
import type { Reporter } from "../telemetry/reporter.js";
import { silentTelemetry } from "../telemetry/telemetry.js";

export type Operator = Reporter & { readonly store: Store };

export async function asOperator<T>(
  config: Pick<Config, "store" | "keys" | "files">,
  work: (operator: Operator) => Promise<T>,
): Promise<T> {
  const telemetry = silentTelemetry();
  const store = await Store.openBeside(config.store, { keys: readKeys(config.keys), files: config.files, telemetry });
  try {
    return await work({ agent: { name: "operator" }, store, telemetry, metrics: new Metrics(telemetry.meter, []) });
  } finally {
    await store.close();
  }
}

function accountName(): string {
  try {
    return userInfo().username;
  } catch {
    // In a container, the process may run under a user id that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

/** The account and the machine that run the command. */
export function operatorName(): string {
  return `${accountName()}@${hostname()}`;
}

/** The audit record of what an operator did to a task. It names the task's owner, and the account that ran the command. */
export function operatorRecord(
  kind: AuditKind,
  outcome: Outcome,
  task: Pick<TaskRecord, "id" | "contextId" | "skill" | "owner">,
  facts: AuditFacts,
): AuditRecord {
  return auditRecord(kind, outcome, task.owner, ROOT_CONTEXT, {
    ...aboutTask(task),
    ...facts,
    operator: operatorName(),
  });
}

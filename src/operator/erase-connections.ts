/** The part of `warden erase --user` that is about the user's connected accounts. */

import { ROOT_CONTEXT } from "@opentelemetry/api";
import { auditRecord } from "../gates/audit.js";
import type { ConnectionRow } from "../store/tables/connection-table.js";
import { type Operator, operatorName } from "./operator.js";
import type { Subject } from "./select.js";

export type FoundConnection = Pick<ConnectionRow, "tenant" | "name">;

async function rowsOf({ store }: Operator, { user, tenant }: Subject): Promise<ConnectionRow[]> {
  const rows = user === undefined ? [] : await store.connections.ofUser(user);
  return rows.filter((row) => (tenant ?? row.tenant) === row.tenant);
}

const summarize = ({ tenant, name }: ConnectionRow): FoundConnection => ({ tenant, name });

export async function selectConnections(operator: Operator, subject: Subject): Promise<FoundConnection[]> {
  return (await rowsOf(operator, subject)).map(summarize);
}

export async function eraseConnections(operator: Operator, subject: Subject): Promise<FoundConnection[]> {
  const { store } = operator;
  const rows = await rowsOf(operator, subject);
  const audit = rows.map(({ tenant, name }) => {
    const owner = { tenant, user: subject.user, groups: [], proofs: [], actors: [] };
    const facts = {
      connection: name,
      reason: `the connections of ${subject.user} were erased`,
      operator: operatorName(),
    };
    return auditRecord("erase", "allow", owner, ROOT_CONTEXT, facts);
  });
  if (rows.length > 0) await store.commit({ audit, queries: rows.map((row) => store.connections.remove(row)) });
  return rows.map(summarize);
}

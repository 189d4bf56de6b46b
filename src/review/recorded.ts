/** Reads audit records and turns them back into requests, for `explain` and `replay`. */

import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { z } from "zod";
import type { AuditRecord } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import { FileError, unusableFile } from "../core/config/file-error.js";
import { type Check, isReserved } from "../core/decision.js";
import { messageOf } from "../core/errors.js";
import type { ReviewRequest } from "./request.js";

export function callerOfRecord(record: AuditRecord): Caller | undefined {
  const { tenant, workload, user, groups = [], proofs = [], actors = [], groupsUnknownAt, claims } = record;
  return tenant === undefined
    ? undefined
    : { tenant, workload, user, groups, proofs, actors, groupsUnknownAt, ...(claims && { claims }) };
}

/** Returns the requests in a record that the policy decided, each with its recorded decision. */
export function requestsOfRecord(record: AuditRecord): { request: ReviewRequest; recorded: Check }[] {
  const caller = callerOfRecord(record);
  const { skill, checks = [] } = record;
  if (!caller) return [];
  return checks.flatMap((recorded): { request: ReviewRequest; recorded: Check }[] => {
    const { gate, target, approvals, cause, deniesOnly, holds } = recorded;
    const asker = { caller, approvals, time: record.time, ...(holds && { holds }), ...(deniesOnly && { deniesOnly }) };
    const asked = recorded.skill ?? skill;
    if (gate === "skill") return asked === undefined ? [] : [{ request: { ...asker, skill: asked }, recorded }];
    // Skip the denials that no policy could change: a missing target, or one of the server's reserved resources.
    if (!target || (cause && isReserved(target))) return [];
    return [{ request: { ...asker, target }, recorded }];
  });
}

const names = z.array(z.string());
const outcome = z.enum(["allow", "needs", "deny"]);
const optionalText = z.string().optional();
const attributes = z.record(z.string(), z.unknown()).optional();
const heldItem = z.object({ resource: z.string(), classification: z.string() });
const holds = z.union([z.array(heldItem), z.literal("settled")]).optional();
const target = z.object({ resource: z.string(), action: z.string(), classification: z.string(), attributes });
const recordSchema = z.looseObject({
  id: z.string(),
  time: z.string().refine((text) => !Number.isNaN(Date.parse(text)), "must be a time in ISO 8601"),
  kind: z.string(),
  outcome,
  tenant: optionalText,
  workload: optionalText,
  user: optionalText,
  skill: optionalText,
  role: optionalText,
  reason: optionalText,
  policyHash: optionalText,
  groups: names.optional(),
  proofs: names.optional(),
  claims: attributes,
  targets: z.array(target).optional(),
  holds,
  count: z.number().optional(),
  checks: z
    .array(
      z.looseObject({
        gate: z.enum(["skill", "data"]),
        outcome,
        needs: names,
        rules: names,
        cause: optionalText,
        approvals: names.optional(),
        target: target.optional(),
        holds,
      }),
    )
    .optional(),
});

/** Reads the records of a JSON Lines file one at a time. `-` means standard input. */
export async function* readRecords(file: string): AsyncGenerator<AuditRecord> {
  const input = file === "-" ? process.stdin : createReadStream(file);
  let line = 0;
  let records = 0;
  try {
    for await (const text of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      line++;
      if (text.trim() === "") continue;
      records++;
      yield recordSchema.parse(JSON.parse(text.trim())) as AuditRecord;
    }
  } catch (error) {
    if (line === 0) throw unusableFile(file, `cannot be read (${messageOf(error)})`);
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const why = issue
      ? `${issue.path.join(".") || "record"}: ${issue.message}`
      : "each line must be one JSON object, in UTF-8";
    throw new FileError([{ file, line, message: `is not an audit record (${why})` }]);
  } finally {
    input.destroy();
  }
  // Empty input is an error. Otherwise, a failed command earlier in a pipe would look like "nothing would change".
  if (records === 0) throw unusableFile(file, "holds no audit records");
}

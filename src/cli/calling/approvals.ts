import { listApprovals } from "../../client/pages.js";
import { printableLine } from "../../core/printable.js";
import type { Message } from "../../gen/lf/a2a/v1/a2a.js";
import type { Approval } from "../../gen/warden/v1/approvals.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { report } from "../output.js";
import { withConnection } from "./caller.js";
import type { CallerFlags } from "./flags.js";
import { line, rows } from "./layout.js";
import { messageCodec } from "./outcome.js";

const codec = jsonCodec<Approval>("warden.v1.Approval");

/** Escapes invisible characters, so that the approver sees exactly what they approve. */
function escapeInvisible(text: string): string {
  return text.replace(/\p{Default_Ignorable_Code_Point}/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

const json = (value: unknown): string | undefined => JSON.stringify(value, null, 2);

/**
 * The skill can read the whole message, so the approver sees all of it, except the role and the ids shown in other
 * rows.
 */
function restOf(message: Message): object {
  const { role, contextId, taskId, ...rest } = messageCodec.toJson(message);
  return rest;
}

function asText(heading: string, approval: Approval): string {
  const { id, requester, targets, attachments, message, needs, answers = {} } = approval;
  const lines = rows([
    line("role", approval.role),
    line("quorum", approval.quorum > 1 ? `${approval.quorum} different people` : undefined),
    line("approved", approval.approvedBy.join(", ")),
    line("user", requester?.user),
    line("workload", requester?.workload),
    line("through", requester?.actors.join(", ")),
    line("tenant", requester?.tenant),
    line("skill", approval.skill),
    ...targets.map(({ action, resource, classification, attributes }) =>
      line("target", `${action} ${resource} (${classification})${attributes ? ` ${JSON.stringify(attributes)}` : ""}`),
    ),
    ["input", json(approval.input)],
    ["answers", Object.keys(answers).length > 0 && json(answers)],
    ["details", json(approval.details)],
    ...attachments.map(({ filename, mediaType, url, sha256, size }) =>
      line("file", `${JSON.stringify(filename)} (${mediaType}) ${sha256 ? `SHA-256 ${sha256}, ${size} bytes` : url}`),
    ),
    ["message", message && json(restOf(message))],
    line("extensions", approval.extensions.join(", ")),
    line("accepts", approval.acceptedOutputModes.join(", ")),
    line(
      "needs",
      needs.length > 0 ? `${needs.join(" and ")} on your token, to see and decide this request` : undefined,
    ),
    line("task", approval.taskId),
    line("context", approval.contextId),
    line("decision", approval.decisionId),
    line("requested", approval.requestedAt?.toISOString()),
    line("expires", approval.expiresAt?.toISOString()),
  ]);
  return escapeInvisible([printableLine(`${heading} ${id}`), ...lines].join("\n"));
}

export function list(flags: CallerFlags): Promise<void> {
  return withConnection(flags, async ({ connection, options }) => {
    const open: Approval[] = [];
    for await (const approval of listApprovals(connection, options)) open.push(approval);
    const words = (): string => open.map((approval) => asText("Request", approval)).join("\n\n");
    report(flags, open.map(codec.toJson), () => words() || "No request waits for this caller.");
  });
}

export function decide(
  verdict: "approve" | "reject",
  id: string,
  flags: CallerFlags & { reason?: string },
): Promise<void> {
  return withConnection(flags, async ({ connection, options }) => {
    const approval = await connection.decide(verdict, { id, reason: flags.reason ?? "" }, options);
    report(flags, codec.toJson(approval), () => asText(verdict === "approve" ? "Approved" : "Rejected", approval));
  });
}

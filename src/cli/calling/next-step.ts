/** Suggests the command to run next when a task is waiting. */
import type { KnownTask } from "../../client/task-fold.js";
import { awaitsApproval, type Needs, questionOf, statusNeeds, withheldNeeds } from "../../client/waits.js";
import { isTokenProof } from "../../core/decision.js";
import { printableLine } from "../../core/printable.js";
import { State } from "../../protocol/states.js";
import { ownCommand, shellQuote } from "../shell.js";
import { answerOf, fieldsOf } from "./answers.js";
import { scopesOf } from "./caller.js";
import type { CallerFlags } from "./flags.js";

const connectionFlags = ["as", "url", "ca", "cert", "key", "workload", "signer"] as const;

/** Formats a command for the same agent and caller as the current one. It never includes a token. */
export function commandLine(flags: CallerFlags, words: readonly string[], moreScopes: readonly string[] = []): string {
  const same = connectionFlags.flatMap((name) => (flags[name] === undefined ? [] : [`--${name}`, flags[name]]));
  const scopes = flags.as ? [...new Set([...scopesOf(flags), ...moreScopes])] : [];
  const extensions = (flags.extension ?? []).flatMap((uri) => ["--extension", uri]);
  const all = [...words, ...same, ...extensions, ...scopes.flatMap((scope) => ["--scope", scope])];
  return `  ${ownCommand()} ${printableLine(all.map(shellQuote).join(" "))}`;
}

function howToAnswer(task: KnownTask, flags: CallerFlags): string[] {
  const question = questionOf(task);
  const named = fieldsOf(question);
  const fields = named.length === 0 && question.schema?.type === "object" ? ["FIELD"] : named;
  const content =
    fields.length > 0 ? ["--data", JSON.stringify(answerOf(fields.map((field) => [field, "…"])))] : ["ANSWER"];
  return ["To answer:", commandLine(flags, ["send", "--task", task.id, ...content])];
}

/** An approval request that comes from a called agent must be decided at that agent, not at this one. */
function howToApprove({ id, role, url, agent: callee }: Needs["approvals"][number], { as }: CallerFlags): string[] {
  const where = callee ? `, at ${callee} or at an agent that it calls` : "";
  const agent = callee ?? as?.split("@")[1];
  const approver = agent ? `APPROVER@${agent}` : "APPROVER";
  const connection = as ? ["--as", approver] : callee ? ["--url", "URL"] : [];
  return [
    `Someone else with the role ${role} decides${where}:`,
    `  ${ownCommand()} approvals approve ${[id, ...connection].map(shellQuote).join(" ")}`,
    ...(url ? [`Or in a browser: ${url}`] : []),
  ].map(printableLine);
}

function howToAuthorize(task: KnownTask, flags: CallerFlags): string[] {
  const { proofs, scopes, approvals, freshToken, connectUrl } = statusNeeds(task);
  const approving = approvals.flatMap((request) => howToApprove(request, flags));
  const awaitsConsent = connectUrl !== undefined && !freshToken && !proofs.some(isTokenProof);
  if (awaitsApproval(task) || awaitsConsent)
    return [
      ...(connectUrl ? ["To connect the account, open this in a browser:", `  ${printableLine(connectUrl)}`] : []),
      ...approving,
      "The task then goes on by itself. To see it:",
      commandLine(flags, ["tasks", "watch", task.id]),
    ];
  const how = flags.as ? "To go on:" : "To go on, put such a token in WARDEN_TOKEN and run:";
  return [how, commandLine(flags, ["send", "--task", task.id], scopes), ...approving];
}

function howToRead(task: KnownTask, flags: CallerFlags): string[] {
  const { proofs, scopes } = withheldNeeds(task);
  const how = flags.as ? "To read it:" : "To read it, put such a token in WARDEN_TOKEN and run:";
  return [
    printableLine(`The content needs ${proofs.join(" and ")}. ${how}`),
    commandLine(flags, ["tasks", "get", task.id], scopes),
  ];
}

export function nextStep(task: KnownTask, flags: CallerFlags): string[] {
  if (task.status.state !== State.authRequired && withheldNeeds(task).proofs.length > 0) return howToRead(task, flags);
  if (task.status.state === State.inputRequired) return howToAnswer(task, flags);
  return task.status.state === State.authRequired ? howToAuthorize(task, flags) : [];
}

/** Every attribute of a span or metric. Those outside `warden.` are OpenTelemetry's semantic conventions. */
export const attribute = {
  rpcSystem: "rpc.system.name",
  rpcMethod: "rpc.method",
  rpcStatus: "rpc.status_code",
  errorType: "error.type",
  userId: "user.id",
  serverAddress: "server.address",
  httpStatus: "http.response.status_code",

  method: "a2a.method.name",
  protocolVersion: "a2a.protocol.version",
  tenant: "a2a.tenant",
  messageId: "a2a.message.id",
  taskId: "a2a.task.id",
  taskState: "a2a.task.state",

  operation: "gen_ai.operation.name",
  agentName: "gen_ai.agent.name",
  contextId: "gen_ai.conversation.id",
  model: "gen_ai.request.model",
  provider: "gen_ai.provider.name",
  finishReasons: "gen_ai.response.finish_reasons",
  toolName: "gen_ai.tool.name",
  toolCallId: "gen_ai.tool.call.id",
  toolType: "gen_ai.tool.type",
  tokenType: "gen_ai.token.type",
  inputTokens: "gen_ai.usage.input_tokens",
  outputTokens: "gen_ai.usage.output_tokens",

  workload: "warden.workload",
  skill: "warden.skill.id",
  step: "warden.step.name",
  gate: "warden.gate",
  outcome: "warden.outcome",
  decisionId: "warden.decision.id",
  decisionOutcome: "warden.decision.outcome",
  rules: "warden.decision.rules",
  needs: "warden.decision.needs",
  cause: "warden.decision.cause",
  policyHash: "warden.policy.hash",
  errorId: "warden.error.id",
  resumeCause: "warden.resume.cause",
  interrupted: "warden.interrupted",
  waitsFor: "warden.wait.agents",
  freshToken: "warden.wait.fresh_token",
  approvalId: "warden.approval.id",
  approvalRole: "warden.approval.role",
  calleeTaskId: "warden.callee.task.id",
  calleeInputTokens: "warden.callee.input_tokens",
  calleeOutputTokens: "warden.callee.output_tokens",
  webhookAttempt: "warden.webhook.attempt",
  issuer: "warden.issuer",
  certificateKind: "warden.certificate.kind",
} as const;

export const stateEvent = "warden.task.state";

/** Truncates a name or an id that comes from a skill or another agent, so that spans stay small. */
export function short(text: string): string {
  return text.slice(0, 200);
}

/** The semantic conventions' placeholder for a value that is not in the known set. */
export const other = "_OTHER";

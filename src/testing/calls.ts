/** Builds the callers, calls and requests that a transport and the identity gate (gate 1) would normally produce. */

import { context } from "@opentelemetry/api";
import { z } from "zod";
import { inputPart, userMessage } from "../client/messages.js";
import { type Caller, emailDigest } from "../core/caller.js";
import { deepFreeze } from "../core/json.js";
import { ownerKey } from "../core/owner.js";
import type { SendMessageRequest } from "../gen/lf/a2a/v1/a2a.js";
import { claimsNamed } from "../identity/claims.js";
import { type Kind, ofKind } from "../policy/values.js";
import { Reservation } from "../runtime/capacity/memory.js";
import { Shares } from "../runtime/capacity/shares.js";
import type { Call, Incoming } from "../service/call.js";
import { checkShape } from "../skill/shape.js";
import { attachmentPart } from "../task/content.js";
import { CallSpan } from "../telemetry/call-span.js";
import type { Reporter } from "../telemetry/reporter.js";
import type { Claims, SendOptions } from "./types.js";

/**
 * Names are validated because the policy denies a misspelt name everything, so a test that expects a refusal would
 * pass.
 */
const nameOfKind = (...kinds: Kind[]): z.ZodType<string> => z.string().superRefine(ofKind(...kinds));

const claimsShape = z
  .strictObject({
    tenant: z.string().min(1),
    workload: nameOfKind("workload").optional(),
    user: nameOfKind("user").optional(),
    groups: z.array(nameOfKind("group")).optional(),
    proofs: z.array(nameOfKind("scope", "acr")).optional(),
    email: z.string().optional(),
    actors: z.array(nameOfKind("user")).optional(),
    claims: z.record(z.string(), z.json()).optional(),
  })
  .refine(({ workload, user }) => workload ?? user, "needs a workload, a user or both");

/** `claimNames` are the claims that the policy names. */
export function callerWithClaims(claims: Claims, claimNames: readonly string[]): Caller {
  checkShape("The caller", claimsShape, claims);
  const { groups = [], proofs = [], actors = [], email, claims: others, ...names } = claims;
  const kept = claimNames.length > 0 && { claims: claimsNamed({ ...(email && { email }), ...others }, claimNames) };
  return deepFreeze({
    ...names,
    groups: [...groups],
    proofs: [...proofs],
    actors: [...actors],
    ...emailDigest(email),
    ...kept,
  });
}

export function callBy(host: Reporter, caller: Caller, extensions: readonly string[] = []): Call {
  const incoming: Incoming = {
    binding: "GRPC",
    peer: undefined,
    header: () => undefined,
    setHeader: () => {},
    onClose: () => {},
  };
  return {
    incoming,
    session: { caller, owner: ownerKey(caller), bearer: () => undefined, watch: () => () => {} },
    caller,
    extensions,
    span: new CallSpan(host, incoming, undefined),
    context: context.active(),
    // A test sends nothing over the network, so its calls do not count against the memory limit.
    memory: new Reservation(new Shares(Infinity, 1), { tenant: caller.tenant, owner: "" }),
  };
}

export function requestOf(
  to: { readonly skill?: string; readonly taskId?: string },
  input: unknown,
  { messageId, contextId, references = [], files = [], accepts = [], wait = true }: SendOptions = {},
): SendMessageRequest {
  const attached = files.map(attachmentPart);
  const parts = input === undefined && files.length > 0 ? attached : [inputPart(input ?? ""), ...attached];
  const envelope = { skill: to.skill, messageId, contextId, referenceTaskIds: references.map(({ id }) => id) };
  return {
    tenant: "",
    message: { ...userMessage(parts, envelope), taskId: to.taskId ?? "" },
    configuration: { acceptedOutputModes: [...accepts], returnImmediately: !wait },
  };
}

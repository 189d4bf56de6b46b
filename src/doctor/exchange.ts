/** Checks token exchange: from each issuer's discovery document, and with a user's token by trying it. */
import { decodeJwt } from "jose";
import type { ServerMetadata } from "openid-client";
import type { RegistryEntry } from "../client/registry.js";
import { tokenExchangeGrant } from "../client/tokens/token-grants.js";
import type { TokenSource } from "../client/tokens/tokens.js";
import type { Session } from "../identity/session.js";
import { TokenVerifier } from "../identity/token-verifier.js";
import type { Policy } from "../policy/policy.js";
import type { Exchanges, RegisteredAgent, RegisteredAgents } from "../runtime/delegation/registered-agents.js";
import type { Config } from "../server/config.js";
import { silentTelemetry } from "../telemetry/telemetry.js";
import { proxyFixes } from "./network.js";
import { type CheckResult, type Fixes, note, ok, problem, runCheck } from "./result.js";

/** A user whose token has passed the token checks of gate 1. */
export interface User extends Pick<Session, "bearer" | "caller"> {
  readonly isBound: boolean;
}

/** Verifies a user's token as the server would, except for the certificate that it may be bound to. */
export async function checkToken(
  text: string,
  config: Config,
  policy: Policy | undefined,
): Promise<{ results: CheckResult[]; user?: User }> {
  let user: User | undefined;
  const work = async (): Promise<CheckResult[]> => {
    const verifier = await TokenVerifier.open(config, silentTelemetry());
    const verify = async () => verifier.verify(`Bearer ${text.trim().replace(/^bearer +/i, "")}`);
    const { caller, issuer, text: token, expiresAt, boundTo } = await verify().finally(() => verifier.close());
    if (expiresAt <= Date.now()) throw new Error("The token has expired");
    user = { caller, bearer: () => ({ issuer, token, expiresAt }), isBound: boundTo !== undefined };
    const fine = ok("token", `Names ${caller.user} in the tenant ${caller.tenant}. Groups: ${caller.groups.length}`);
    if (caller.groupsUnknownAt === undefined || !policy?.deniesByGroupOf(issuer)) return [fine];
    const fix = `If the user is in no group, set issuers.${issuer}.omitsEmptyGroups. Otherwise have the issuer add the claim.`;
    return [fine, problem("token", "It has no groups claim, so it meets every deny that depends on groups", fix)];
  };
  const results = await runCheck("token", work, "Give a current access token for this agent, or correct `issuers`.");
  return { results, user };
}

function judgeMetadata(name: string, metadata: ServerMetadata, { calls }: Config): CheckResult {
  const check = `calls.clients.${name}`;
  const { exchange = "rfc8693", secret } = calls.clients[name] ?? {};
  const { issuer, grant_types_supported: grants, token_endpoint_auth_methods_supported: methods } = metadata;
  // Only Entra ID publishes this field.
  if ("cloud_instance_name" in metadata && exchange === "rfc8693")
    return problem(
      check,
      `${issuer} is Entra ID, which has no RFC 8693 exchange`,
      `Set ${check}.exchange: on-behalf-of.`,
    );
  if (exchange === "rfc8693" && !secret && methods?.every((method) => !method.endsWith("tls_client_auth")))
    return problem(check, `${issuer} does not authenticate clients by their TLS certificate`, `Set ${check}.secret.`);
  if (exchange === "rfc8693" && grants?.includes(tokenExchangeGrant) === false)
    return note(check, `${issuer} does not list token exchange among its grants`, "Try one, with --token-file.");
  return ok(check, `${issuer} has a token endpoint. To try an exchange, give --token-file`);
}

/** Checks each token endpoint that the registry's entries would use. */
export async function checkTokenEndpoints(
  config: Config,
  entries: readonly RegistryEntry[],
  exchanges: Exchanges,
): Promise<CheckResult[]> {
  const checks = Object.keys(config.issuers).flatMap((name) => {
    const clients = new Set(entries.flatMap((entry) => (entry.audience && exchanges.tokensFor(name, entry)) || []));
    return Array.from(clients, (tokens) =>
      runCheck(
        `calls.clients.${name}`,
        async () => [judgeMetadata(name, await tokens.metadata(), config)],
        "An exchange needs the issuer's discovery document. Check its url, and any `issuer` in the registry.",
        proxyFixes,
      ),
    );
  });
  return (await Promise.all(checks)).flat();
}

function exchangeFixes(client: string, { isBound }: User): Fixes {
  const bound =
    "Keycloak exchanges a certificate-bound token only for the client that it was issued to. Use unbound ones.";
  return [
    ...proxyFixes,
    [
      /unsupported_grant_type/,
      `Set ${client}.exchange to on-behalf-of for Entra ID, and to rfc8693 for other issuers.`,
    ],
    [/invalid_client|needs a client secret/, `Check ${client}.id and its secret or certificate.`],
    [/unauthorized_client|not enabled/, "At the issuer, allow this client to exchange tokens."],
    [/AADSTS65001|consent/, "At the issuer, give this client consent to call the agent."],
    [
      /interaction_required/,
      "A Conditional Access policy on the callee asks for a stronger sign-in than this token has.",
    ],
    [/invalid_scope/, "Give the entry `baseScopes` that the issuer lets this client ask for. Okta needs at least one."],
    ...(isBound ? [[/invalid_request|invalid_grant/, bound] as const] : []),
    [
      /invalid_target|invalid_resource|audience/i,
      "Check the entry's `audience`. At Okta, give it its own `issuer` too.",
    ],
  ];
}

/** Exchanges the user's token for one callee, as a task's first call would. The new token is not sent anywhere. */
export function tryExchange(callee: RegisteredAgent, callees: RegisteredAgents, user: User): Promise<CheckResult[]> {
  const { name, audience } = callee.entry;
  const check = `exchange.${name}`;
  const client = `calls.clients.${user.bearer()?.issuer}`;
  const work = async (): Promise<CheckResult[]> => {
    if (audience === undefined) return [];
    const source: TokenSource | undefined = callees.credentials(callee, user, [])?.token;
    if (!source) throw new Error("The token has expired");
    const token = await source.get();
    if (token.split(".").length !== 3) return [ok(check, `The issuer gave an opaque token for ${audience}`)];
    const { aud, act, azp, cid, appid, client_id: id = azp ?? cid ?? appid } = decodeJwt(token);
    const fine = ok(check, `The issuer gave a token for ${[aud].flat().join(", ")}`);
    const fix = `At ${name}, list ${id ?? "this client"} in the issuer's agentClients, so that it counts as the actor.`;
    return act === undefined ? [fine, note(check, "The token has no act claim", fix)] : [fine];
  };
  return runCheck(check, work, `Check ${client}, and what the issuer lets it exchange.`, exchangeFixes(client, user));
}

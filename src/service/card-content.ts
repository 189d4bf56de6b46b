/** What the agent's card says, derived from its skills and the configuration. Nothing in it comes from a request. */

import type { Limits } from "../core/limits.js";
import type { AgentCard, AgentExtension, AgentInterface, AgentSkill, SecurityScheme } from "../gen/lf/a2a/v1/a2a.js";
import { type IdentitySettings, issuerKey } from "../identity/settings.js";
import { conventionsExtension, type FileConventions } from "../protocol/conventions.js";
import { filesPath } from "../protocol/files.js";
import type { Agent } from "../skill/agent.js";
import type { Skill } from "../skill/skill.js";
import { protocolVersion } from "./negotiation.js";
import { skillPath } from "./skill-address.js";

export const jsonRpcPath = "/jsonrpc";

/** Where callers reach the server: `host:port`, and an https URL. */
export interface Addresses {
  readonly grpc: string;
  readonly https: string;
}

export interface CardSettings extends IdentitySettings {
  readonly push?: unknown;
  readonly limits: Limits;
}

function interfacesOf({ grpc, https }: Addresses, skill: string | undefined): AgentInterface[] {
  const base = skill === undefined ? https : https + skillPath(skill);
  // A gRPC address has no path, so it cannot imply a skill.
  const urls = { ...(skill === undefined && { GRPC: grpc }), JSONRPC: base + jsonRpcPath, "HTTP+JSON": base };
  return Object.entries(urls).map(([protocolBinding, url]) => ({ url, protocolBinding, protocolVersion, tenant: "" }));
}

function skillEntry({ id, name, description, tags, examples, inputModes, outputModes }: Skill): AgentSkill {
  return {
    id,
    name,
    description,
    tags: [...tags],
    examples: examples.filter((example) => example !== ""),
    inputModes: [...inputModes],
    outputModes: [...outputModes],
    securityRequirements: [],
  };
}

/**
 * Builds the card's security schemes and requirements. Every requirement has a non-empty list, because the official
 * SDKs drop a requirement with an empty list before they verify the signature. The signature would then either fail in
 * those SDKs or not cover that requirement.
 */
function security({
  identity,
  issuers,
}: IdentitySettings): Pick<AgentCard, "securitySchemes" | "securityRequirements"> {
  const securitySchemes: Record<string, SecurityScheme> = {};
  const certificate = identity.require === "token" ? undefined : { mtls: { list: ["workload"] } };
  if (certificate) {
    const description = "A client certificate from a CA that this server trusts, naming the calling workload.";
    securitySchemes.mtls = { scheme: { $case: "mtlsSecurityScheme", value: { description } } };
  }
  const requirements = Object.entries(issuers).map(([name, { url, audience }]) => {
    const description =
      `A bearer access token from this issuer, for the audience ${audience.join(" or ")}. ` +
      "It is taken whatever its scopes; a task that needs one asks for it.";
    const openIdConnectUrl = `${issuerKey(url)}/.well-known/openid-configuration`;
    securitySchemes[`oidc-${name}`] = {
      scheme: { $case: "openIdConnectSecurityScheme", value: { description, openIdConnectUrl } },
    };
    return { schemes: { ...certificate, [`oidc-${name}`]: { list: ["openid"] } } };
  });
  return {
    securitySchemes,
    securityRequirements: requirements.length > 0 ? requirements : [{ schemes: { ...certificate } }],
  };
}

function fileConventions({ limits }: CardSettings, { https }: Addresses): FileConventions {
  return { url: https + filesPath, messageBytes: Math.floor(Math.min(limits.messageBytes, limits.taskBytes)) };
}

function extensionsOf({ extensions = [] }: Agent, skills: readonly Skill[], files: FileConventions): AgentExtension[] {
  const schemas = skills.map(({ id, inputSchema, artifactSchemas }) => [
    id,
    { input: inputSchema, artifacts: artifactSchemas },
  ]);
  const own = extensions.map(({ uri, description = "", required = false, params }) => ({
    uri,
    description,
    required,
    params: params && Object.keys(params).length > 0 ? params : undefined,
  }));
  return [...own, conventionsExtension(Object.fromEntries(schemas), files)];
}

/** Builds an unsigned card that lists `skills` and reveals nothing about the agent's other skills. */
export function cardOf(
  agent: Agent,
  skills: readonly Skill[],
  settings: CardSettings,
  addresses: Addresses,
  impliedSkill?: string,
): AgentCard {
  const { name, description, version, provider, documentationUrl, iconUrl } = agent;
  const modes = (side: "inputModes" | "outputModes"): string[] =>
    skills.length > 0 ? [...new Set(skills.flatMap((skill) => skill[side]))] : ["text/plain"];
  return {
    name,
    description,
    version,
    provider,
    documentationUrl,
    iconUrl,
    supportedInterfaces: interfacesOf(addresses, impliedSkill),
    capabilities: {
      streaming: true,
      pushNotifications: settings.push !== undefined,
      extendedAgentCard: true,
      extensions: extensionsOf(agent, skills, fileConventions(settings, addresses)),
    },
    ...security(settings),
    defaultInputModes: modes("inputModes"),
    defaultOutputModes: modes("outputModes"),
    skills: skills.map(skillEntry),
    signatures: [],
  };
}

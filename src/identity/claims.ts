/** Maps the claims of a verified token to a `Caller`. */

import { decodeJwt } from "jose";
import { type Attributes, comparable } from "../core/attributes.js";
import { type Caller, emailDigest } from "../core/caller.js";
import { unauthenticated } from "../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import { isName, isTenant, maxNameLength } from "./names.js";
import type { IssuerSettings } from "./settings.js";

const maxActors = 16;
/** The claims in which different issuers name the client that a token was issued to. */
const clientClaims = ["client_id", "azp", "cid", "appid"];

/** Looks up a claim by name, or by a dotted path into nested claims. A name may itself contain dots, as a URL does. */
function claimAt(claims: Json | undefined, path: string): Json | undefined {
  if (!isJsonObject(claims)) return undefined;
  if (Object.hasOwn(claims, path)) return claims[path] ?? undefined;
  for (let dot = path.indexOf("."); dot >= 0; dot = path.indexOf(".", dot + 1)) {
    const outer = path.slice(0, dot);
    if (Object.hasOwn(claims, outer)) return claimAt(claims[outer], path.slice(dot + 1));
  }
  return undefined;
}

/** Picks the claims that the policy's conditions name. */
export function claimsNamed(claims: JsonObject, names: readonly string[]): Attributes {
  return Object.fromEntries(names.map((name) => [name, comparable(claimAt(claims, name))]));
}

function nameIn(value: Json | undefined, claim: string): string {
  if (value === undefined) throw unauthenticated(`The token has no "${claim}" claim`);
  const name = Number.isSafeInteger(value) ? String(value) : value;
  if (typeof name === "string" && isName(name)) return name;
  throw unauthenticated(
    `The token's "${claim}" claim must hold text of 1 to ${maxNameLength} characters, with no control characters`,
  );
}

/** Some issuers write a list of one as a bare value. */
const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : value ? [value] : []);

export function audiencesOf(claims: JsonObject, settings: IssuerSettings): Json[] {
  return listOf(claimAt(claims, settings.claims.audience));
}

function tenantOf(claims: JsonObject, issuer: string, settings: IssuerSettings): string {
  const claim = settings.claims.tenant;
  const tenant = nameIn(claimAt(claims, claim) ?? settings.tenant, claim);
  if (!isTenant(tenant)) throw unauthenticated(`The token's "${claim}" claim holds a *, a comma or outer space`);
  const allowed = settings.tenant === undefined ? settings.tenants : [settings.tenant];
  if (allowed && !allowed.includes(tenant)) {
    throw unauthenticated(`The issuer ${issuer} may not speak for the token's tenant`);
  }
  return tenant;
}

function groupsOf(
  claims: JsonObject,
  issuer: string,
  settings: IssuerSettings,
): Pick<Caller, "groups" | "groupsUnknownAt"> {
  const claim = settings.claims.groups;
  const value = claimAt(claims, claim);
  const listedElsewhere = claimAt(claims._claim_names, claim) !== undefined || (claim === "groups" && claims.hasgroups);
  if (listedElsewhere)
    throw unauthenticated("The token points to its groups in place of listing them; there are too many");
  if (value === undefined) return settings.omitsEmptyGroups ? { groups: [] } : { groups: [], groupsUnknownAt: issuer };
  const groups = value === "" ? [] : [value].flat();
  return { groups: groups.map((group) => `group:${issuer}/${nameIn(group, claim)}`) };
}

function proofsOf(claims: JsonObject, names: IssuerSettings["claims"]): string[] {
  const scopes = names.scopes.flatMap((claim) => {
    const value = claimAt(claims, claim);
    const list = typeof value === "string" ? value.split(" ").filter(Boolean) : listOf(value);
    return list.map((scope) => `scope:${nameIn(scope, claim)}`);
  });
  const levels = names.acr.flatMap((claim) => listOf(claimAt(claims, claim)).map((acr) => `acr:${nameIn(acr, claim)}`));
  return [...new Set([...scopes, ...levels])];
}

/** Reads a token's proofs without verifying it. Returns undefined if they cannot be read, as in an opaque token. */
export function unverifiedProofs(token: string, { claims }: IssuerSettings): string[] | undefined {
  try {
    return proofsOf(decodeJwt<JsonObject>(token), claims);
  } catch {
    return undefined;
  }
}

/** RFC 8693 nests each earlier actor inside the later one. */
function actorsOf(claims: JsonObject, issuer: string): string[] {
  const actors: string[] = [];
  for (let act = claimAt(claims, "act"); act !== undefined; act = claimAt(act, "act")) {
    if (actors.length === maxActors) throw unauthenticated(`The token names more than ${maxActors} actors`);
    const actor = nameIn(claimAt(act, "sub") ?? claimAt(act, "client_id"), "act.sub");
    // An actor from another issuer gets a prefix, so that it cannot be mistaken for this issuer's user of the same
    // name.
    const actorIssuer = claimAt(act, "iss") ?? claims.iss;
    actors.push(`user:${issuer}/${actorIssuer === claims.iss ? "" : `${nameIn(actorIssuer, "act.iss")}#`}${actor}`);
  }
  return actors;
}

/**
 * Okta, Keycloak and Entra ID put no `act` claim in an exchanged token. For them, the token's client counts as the
 * actor if it is listed in `agentClients`.
 */
function agentClientOf(claims: JsonObject, issuer: string, { agentClients }: IssuerSettings): string[] {
  const client = agentClients?.find((id) => clientClaims.some((claim) => claims[claim] === id));
  return client === undefined ? [] : [`user:${issuer}/${client}`];
}

/** Those three issuers name the client in these claims. It is recorded, as it may be the only trace of an exchange. */
function clientOf({ azp, cid, appid }: JsonObject): Pick<Caller, "client"> {
  const client = azp ?? cid ?? appid;
  return typeof client === "string" && isName(client) ? { client } : {};
}

/** Builds the caller from a verified token's claims. `issuer` is the issuer's name in the configuration. */
export function callerOf(claims: JsonObject, issuer: string, settings: IssuerSettings): Caller {
  const names = settings.claims;
  const actors = actorsOf(claims, issuer);
  return {
    tenant: tenantOf(claims, issuer, settings),
    user: `user:${issuer}/${nameIn(claimAt(claims, names.user), names.user)}`,
    ...groupsOf(claims, issuer, settings),
    proofs: proofsOf(claims, names),
    actors: actors.length > 0 ? actors : agentClientOf(claims, issuer, settings),
    ...clientOf(claims),
    ...emailDigest(claimAt(claims, names.email)),
  };
}

import { decodeJwt, decodeProtectedHeader, type ProtectedHeaderParameters } from "jose";
import type { Caller } from "../core/caller.js";
import { unauthenticated } from "../core/errors.js";
import { deepFreeze, isJsonObject, type JsonObject } from "../core/json.js";
import { clock } from "../core/time/clock.js";
import { audiencesOf, callerOf } from "./claims.js";
import type { IssuerKeys, SigningKey } from "./issuer-keys.js";
import { type IssuerSettings, issuerKey } from "./settings.js";

/** Long enough for a token with 200 groups, which is the most that Entra ID lists. */
const maxLength = 16_000;
/** The issuer's clock may be this far ahead when `nbf` is checked. The expiry has no such tolerance. */
const clockSkewSeconds = 60;
const asymmetric = /^((RS|PS|ES)(256|384|512)|EdDSA|Ed25519)$/;

const matches = (value: unknown, pattern: RegExp): boolean => typeof value === "string" && pattern.test(value);

export interface Issuer {
  readonly name: string;
  readonly settings: IssuerSettings;
  readonly keys: IssuerKeys;
}

/** A verified bearer token. The checks that depend on the time or the connection are made later, on each call. */
export interface AccessToken {
  readonly text: string;
  /** The issuer's name in the configuration. */
  readonly issuer: string;
  readonly caller: Caller;
  readonly key: SigningKey;
  readonly expiresAt: number;
  /** The thumbprint of the only certificate that may present it (RFC 8705). */
  readonly boundTo: string | undefined;
}

function decode(authorization: string): { text: string; header: ProtectedHeaderParameters; claims: JsonObject } {
  if (authorization.length > maxLength) throw unauthenticated(`The token is longer than ${maxLength} characters`);
  const text = /^bearer +(\S+)$/i.exec(authorization)?.[1];
  if (!text) throw unauthenticated('The authorization must be "Bearer", a space and the token');
  try {
    return { text, header: decodeProtectedHeader(text), claims: decodeJwt<JsonObject>(text) as JsonObject };
  } catch {
    throw unauthenticated("The token is not a signed JWT");
  }
}

/**
 * Refuses ID tokens and other tokens that are not access tokens. Few issuers set the `at+jwt` type of RFC 9068, so this
 * also looks for claims that identify the other kinds.
 */
function requireAccessToken(header: ProtectedHeaderParameters, claims: JsonObject, settings: IssuerSettings): void {
  const type = header.typ ?? "jwt";
  if (matches(type, /^(application\/)?at\+jwt$/i)) return;
  if (settings.requireTypedTokens) throw unauthenticated("The token's type must be at+jwt");
  // Cognito and Keycloak state the kind in a claim. That claim takes priority, because some versions of Keycloak copy
  // the nonce into an access token.
  const kind = claims.token_use ?? claims.typ;
  const isAccess =
    kind === undefined
      ? !["nonce", "at_hash", "c_hash", "s_hash", "events"].some((claim) => claim in claims)
      : matches(kind, /^(access|bearer)$/i);
  if (!isAccess || !matches(type, /^(application\/)?(jwt|jose)$/i)) {
    throw unauthenticated("The token is an ID token or of another kind; send an access token");
  }
}

function expiryOf({ exp, nbf = 0 }: JsonObject): number {
  if (typeof exp !== "number" || !Number.isFinite(exp)) throw unauthenticated("The token has no expiry");
  if (typeof nbf !== "number" || nbf > clock.now() / 1000 + clockSkewSeconds) {
    throw unauthenticated("The token is not valid yet");
  }
  return exp * 1000;
}

function bindingOf({ cnf }: JsonObject, settings: IssuerSettings): string | undefined {
  if (cnf === undefined) {
    if (settings.requireBoundTokens) throw unauthenticated("The token must be bound to the client certificate");
    return undefined;
  }
  const thumbprint = isJsonObject(cnf) && Object.keys(cnf).length === 1 ? cnf["x5t#S256"] : undefined;
  if (typeof thumbprint === "string") return thumbprint;
  throw unauthenticated("The token is bound to something other than a certificate, which cannot be checked here");
}

/**
 * `issuers` is keyed by `issuerKey`. Until the signature is verified, the claims are used only to select the issuer.
 */
export async function verifyToken(authorization: string, issuers: ReadonlyMap<string, Issuer>): Promise<AccessToken> {
  const { text, header, claims } = decode(authorization);
  if (!matches(header.alg, asymmetric) || header.crit !== undefined) {
    throw unauthenticated("The token must be signed with an asymmetric algorithm, and no critical extension");
  }
  const issuer = typeof claims.iss === "string" ? issuers.get(issuerKey(claims.iss)) : undefined;
  if (!issuer) throw unauthenticated("The token's issuer is not trusted");
  const { name, settings, keys } = issuer;
  const key = await keys.signerOf(text, header);

  if (claims.iss !== keys.issuer) throw unauthenticated(`The token's issuer must be exactly ${keys.issuer}`);
  requireAccessToken(header, claims, settings);
  const audiences = audiencesOf(claims, settings);
  if (!settings.audience.some((audience) => audiences.includes(audience))) {
    throw unauthenticated(`The token's audience must be ${settings.audience.join(" or ")}`);
  }
  return {
    text,
    issuer: name,
    key,
    expiresAt: expiryOf(claims),
    boundTo: bindingOf(claims, settings),
    caller: deepFreeze(callerOf(claims, name, settings)),
  };
}

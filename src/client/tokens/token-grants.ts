/** The requests that ask an issuer for a token, in the standard form and in Entra ID's. */
import { createPrivateKey, hash, randomUUID, X509Certificate } from "node:crypto";
import { SignJWT } from "jose";
import type { ClientAuth } from "openid-client";
import type { TlsCredentials } from "../../identity/tls-fetch.js";
import { accessTokenType } from "../../identity/token-types.js";
import { Undelivered } from "../call-error.js";

export interface GrantSettings {
  /**
   * How the issuer is asked. Use `on-behalf-of` for Entra ID, which takes the audience as the scope
   * `<audience>/.default` and gives every scope that the client has consent for.
   * @defaultValue `"rfc8693"`
   */
  readonly exchange?: "rfc8693" | "on-behalf-of";
  /**
   * The request parameter that carries the audience. Use `resource` for issuers that follow RFC 8707.
   * @defaultValue `"audience"`
   */
  readonly audienceParameter?: "audience" | "resource";
}

export interface TokenRequest {
  readonly audience?: string;
  readonly scopes?: readonly string[];
}

export interface Grant {
  readonly type: string;
  readonly form: Record<string, string>;
}

export const tokenExchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange";

function targetOf(settings: GrantSettings, { audience, scopes = [] }: TokenRequest): Grant["form"] {
  // Entra ID refuses `.default` together with other scopes.
  if (settings.exchange === "on-behalf-of" && audience) return { scope: `${audience}/.default` };
  return {
    ...(audience && { [settings.audienceParameter ?? "audience"]: audience }),
    ...(scopes.length > 0 && { scope: [...new Set(scopes)].sort().join(" ") }),
  };
}

export function ownGrant(settings: GrantSettings, request: TokenRequest): Grant {
  return { type: "client_credentials", form: targetOf(settings, request) };
}

export function exchangeGrant(settings: GrantSettings, token: string, request: TokenRequest): Grant {
  const target = targetOf(settings, request);
  if (settings.exchange === "on-behalf-of") {
    const form = { assertion: token, requested_token_use: "on_behalf_of", ...target };
    return { type: "urn:ietf:params:oauth:grant-type:jwt-bearer", form };
  }
  const types = { subject_token_type: accessTokenType, requested_token_type: accessTokenType };
  return { type: tokenExchangeGrant, form: { subject_token: token, ...types, ...target } };
}

/** Entra ID knows a certificate by its thumbprint, in a JWT that the client signs with the certificate's key. */
export function certificateAssertion({ cert, key }: TlsCredentials): ClientAuth {
  return async ({ token_endpoint: aud }, { client_id: id }, body) => {
    const privateKey = key ? createPrivateKey(key) : undefined;
    if (!cert || privateKey?.asymmetricKeyType !== "rsa")
      throw new Undelivered("UNAUTHENTICATED", "on-behalf-of needs a client secret, or a certificate with an RSA key");
    const assertion = await new SignJWT({ aud, iss: id, sub: id, jti: randomUUID() })
      .setProtectedHeader({ alg: "RS256", typ: "JWT", x5t: hash("sha1", new X509Certificate(cert).raw, "base64url") })
      .setIssuedAt()
      .setNotBefore("0s")
      .setExpirationTime("5m")
      .sign(privateKey);
    body.set("client_id", id);
    body.set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
    body.set("client_assertion", assertion);
  };
}

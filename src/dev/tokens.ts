import { randomUUID } from "node:crypto";
import { exportJWK, generateKeyPair, type JWK, type JWTPayload, jwtVerify, SignJWT } from "jose";
import { accessTokenType } from "../identity/token-types.js";

export interface DevUser {
  readonly tenant: string;
  readonly groups: readonly string[];
  /** The scopes that this user may request at the token endpoint. */
  readonly scopes?: readonly string[];
}

export interface MintOptions {
  readonly audience: string;
  /** Separated by spaces. */
  readonly scope?: string;
  readonly acr?: string;
  /** An hour by default. */
  readonly seconds?: number;
}

const alg = "ES256";
const defaultSeconds = 3600;
export const grantTypes = ["client_credentials", "urn:ietf:params:oauth:grant-type:token-exchange"];

/** An OAuth error response, with an error code from RFC 6749. */
export class OAuthError extends Error {
  readonly code: string;

  constructor(code: string, description: string) {
    super(description);
    this.code = code;
  }
}

export type SigningKeys = Awaited<ReturnType<typeof generateKeyPair>> & { readonly jwk: JWK };

export async function createSigningKeys(): Promise<SigningKeys> {
  const pair = await generateKeyPair(alg);
  return { ...pair, jwk: { ...(await exportJWK(pair.publicKey)), kid: randomUUID(), alg, use: "sig" } };
}

const nowSeconds = (): number => Math.floor(Date.now() / 1000);

function requireWithin(scope: string | undefined, allowed: readonly string[]): void {
  const beyond = scope?.split(" ").find((name) => name && !allowed.includes(name));
  if (beyond) throw new OAuthError("invalid_scope", `The scope ${beyond} may not be asked for`);
}

/** Creates the tokens of the development issuer. */
export class DevTokens {
  readonly #url: string;
  readonly #keys: SigningKeys;
  readonly #users: ReadonlyMap<string, DevUser>;

  constructor(url: string, keys: SigningKeys, users: Readonly<Record<string, DevUser>>) {
    this.#url = url;
    this.#keys = keys;
    this.#users = new Map(Object.entries(users));
  }

  async mint(user: string, { audience, scope, acr, seconds = defaultSeconds }: MintOptions): Promise<string> {
    const { tenant, groups } = this.#user(user);
    const exp = nowSeconds() + seconds;
    return this.#sign({ sub: user, client_id: user, tenant, groups, aud: audience, scope, acr, exp });
  }

  /** Handles a request to the token endpoint. `client_id` names the user, or the actor in a token exchange. */
  async grant(form: URLSearchParams): Promise<object> {
    const type = form.get("grant_type") ?? "";
    if (!grantTypes.includes(type)) throw new OAuthError("unsupported_grant_type", `Use ${grantTypes.join(" or ")}`);
    const client = form.get("client_id") ?? "";
    const audience = form.get("audience") || form.get("resource");
    if (!audience) throw new OAuthError("invalid_target", "Name the agent in audience or resource");
    const scope = form.get("scope") || undefined;
    if (type !== "client_credentials") return this.#exchange(form.get("subject_token") ?? "", client, audience, scope);
    requireWithin(scope, this.#user(client).scopes ?? []);
    const token = await this.mint(client, { audience, scope });
    return { access_token: token, token_type: "Bearer", expires_in: defaultSeconds, scope };
  }

  /**
   * Token exchange (RFC 8693): issues a token for the same user and another audience, with the client as the actor. The
   * new token has no more scopes and no later expiry.
   */
  async #exchange(subjectToken: string, client: string, aud: string, asked: string | undefined): Promise<object> {
    const { payload } = await jwtVerify<{ scope?: string; exp: number }>(subjectToken, this.#keys.publicKey).catch(
      () => {
        throw new OAuthError("invalid_request", "The subject_token is not a current token of this issuer");
      },
    );
    requireWithin(asked, payload.scope?.split(" ") ?? []);
    const scope = asked ?? payload.scope;
    return {
      access_token: await this.#sign({
        ...payload,
        aud,
        scope,
        client_id: client,
        act: { sub: client, act: payload.act },
      }),
      issued_token_type: accessTokenType,
      token_type: "Bearer",
      expires_in: payload.exp - nowSeconds(),
      scope,
    };
  }

  #user(name: string): DevUser {
    const user = this.#users.get(name);
    if (user) return user;
    throw new OAuthError("invalid_client", `No such user; there are ${[...this.#users.keys()].join(", ")}`);
  }

  #sign(claims: JWTPayload): Promise<string> {
    return new SignJWT({ ...claims, iss: this.#url, iat: nowSeconds(), jti: randomUUID() })
      .setProtectedHeader({ alg, typ: "at+jwt", kid: this.#keys.jwk.kid })
      .sign(this.#keys.privateKey);
  }
}

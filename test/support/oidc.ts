import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { decodeJwt, exportJWK, generateKeyPair, jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";
import { clock } from "../../src/core/time/clock.js";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { interact, type Login, loginClaims, loginClient, loginScopes, loginSettings } from "./oidc-login.js";
import type { Pki } from "./pki.js";

export interface TokenOptions {
  /** `sam` by default. */
  user?: string;
  /** `acme` by default; null leaves the claim out. */
  tenant?: string | null;
  /** Empty by default; null leaves the claim out. */
  groups?: string[] | null;
  scope?: string;
  acr?: string;
  /** The provider's own by default. */
  audience?: string | string[];
  /** An hour by default; negative for a token that has expired. */
  seconds?: number;
  /** Binds the token to this client certificate. */
  boundTo?: { cert: string; key: string };
  /** Set last. One set to undefined is left out. */
  claims?: Record<string, unknown>;
  header?: Record<string, unknown>;
}

/** A service that gets tokens for itself and exchanges its callers'. It is the user and the actor, by its id. */
export interface ProviderClient {
  /** It authenticates by this secret, in the form or by Basic, or else by a certificate with this URI. */
  secret?: string;
  uri?: string;
  /** Whether its tokens are bound to its certificate. */
  bound?: boolean;
  tenant?: string;
  groups?: string[];
  /** Those that it may ask for. */
  scopes?: string[];
  seconds?: number;
}

export type TestProvider = Awaited<ReturnType<typeof startProvider>>;

const exchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange";
const namedGrant = "urn:test:named-claims";

/** A real oidc-provider on loopback, whose tokens expire by the server's clock. A request names its audience in `audience` or `resource`. */
export async function startProvider(
  pki: Pki,
  { audience = "legal", clients = {} as Record<string, ProviderClient>, login = undefined as Login | undefined } = {},
) {
  const server = createServer({ ...pki.server, requestCert: true, rejectUnauthorized: false });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://localhost:${(server.address() as any).port}`;
  const { privateKey, publicKey } = await generateKeyPair("ES256", { extractable: true });
  const certificateOf = (ctx) => ctx.socket.getPeerX509Certificate();
  const resourceServer = (aud: string, scope = "") => ({ audience: aud, scope, accessTokenFormat: "jwt" });
  const machine = { response_types: [], redirect_uris: [] };

  const provider = new Provider(url, {
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    clientDefaults: { id_token_signed_response_alg: "ES256" },
    clientAuthMethods: ["client_secret_basic", "client_secret_post", "tls_client_auth"],
    ...(login && loginSettings(login)),
    clients: [
      ...(login ? [loginClient(login)] : []),
      { ...machine, client_id: "tests", client_secret: "tests", grant_types: [namedGrant] },
      ...Object.entries(clients).map(([id, { secret, uri, bound = false }]) => ({
        ...machine,
        client_id: id,
        grant_types: ["client_credentials", exchangeGrant],
        tls_client_certificate_bound_access_tokens: bound,
        ...(secret
          ? { client_secret: secret }
          : { token_endpoint_auth_method: "tls_client_auth", tls_client_auth_san_uri: uri }),
      })),
    ],
    ttl: { ClientCredentials: (_ctx, _token, client) => clients[client.clientId]?.seconds ?? 3600 },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      mTLS: {
        enabled: true,
        certificateBoundAccessTokens: true,
        tlsClientAuth: true,
        getCertificate: certificateOf,
        certificateAuthorized: (ctx) => ctx.socket.authorized,
        certificateSubjectMatches: (ctx, _property, uri) =>
          certificateOf(ctx).subjectAltName.split(", ").includes(`URI:${uri}`),
      },
      resourceIndicators: {
        enabled: true,
        defaultResource: () => "urn:test:audience",
        useGrantedResource: () => true,
        getResourceServerInfo(ctx, resource, client) {
          if (login && client.clientId === "console") return resourceServer(audience, loginScopes(login));
          const { scopes = [] } = clients[client.clientId];
          const beyond = ctx.oidc.params.scope?.split(" ").find((scope) => !scopes.includes(scope));
          if (beyond) throw new errors.InvalidScope("requested scope is not allowed", beyond);
          const aud = ctx.oidc.body.audience ?? (resource === "urn:test:audience" ? audience : resource);
          return resourceServer(aud, scopes.join(" "));
        },
      },
    },
    formats: {
      customizers: {
        jwt(ctx, token, jwt) {
          const { tenant = "acme", groups = [] } = clients[token.clientId] ?? {};
          Object.assign(jwt.payload, { tenant, groups }, ctx.state.claims);
          if (login && token.accountId) Object.assign(jwt.payload, loginClaims(login, ctx, token));
          jwt.header = ctx.state.header;
        },
      },
    },
  } as any);

  async function issue(ctx, claims, bound: boolean) {
    const token = new provider.ClientCredentials({ client: ctx.oidc.client, resourceServer: resourceServer(audience) });
    if (bound) token.setThumbprint("x5t", certificateOf(ctx));
    ctx.state.claims = claims;
    const expires_in = Math.max(0, claims.exp - Math.floor(clock.now() / 1000)) || 0;
    ctx.body = { access_token: await token.save(), token_type: "Bearer", expires_in, scope: claims.scope };
  }

  /** What `token` has asked for, by the id that it sends along. */
  const orders = new Map<string, TokenOptions>();
  provider.registerGrantType(
    namedGrant,
    async (ctx) => {
      const order = orders.get(ctx.oidc.params.order) as TokenOptions;
      const { user = "sam", tenant = "acme", groups = [], scope, acr, seconds = 3600 } = order;
      const exp = Math.ceil(clock.now() / 1000) + seconds;
      const claims = { sub: user, tenant: tenant ?? undefined, groups: groups ?? undefined, scope, acr, exp };
      ctx.state.header = order.header;
      await issue(ctx, { ...claims, aud: order.audience ?? audience, ...order.claims }, Boolean(order.boundTo));
    },
    ["order"],
  );
  provider.registerGrantType(
    exchangeGrant,
    async (ctx) => {
      const { params, client } = ctx.oidc;
      await jwtVerify(params.subject_token, publicKey, { currentDate: new Date(clock.now()) }).catch(() => {
        throw new errors.InvalidRequest("subject_token is not a current token of this provider");
      });
      const { sub, tenant, groups, scope, acr, exp, act } = decodeJwt<any>(params.subject_token);
      const beyond = params.scope?.split(" ").find((name) => !scope?.split(" ").includes(name));
      if (beyond) throw new errors.InvalidScope("the subject token lacks the scope", beyond);
      const aud = params.audience ?? params.resource ?? audience;
      const claims = { sub, tenant, groups, acr, exp, aud, scope: params.scope ?? scope };
      await issue(ctx, { ...claims, act: { sub: client.clientId, act } }, Boolean(clients[client.clientId].bound));
      ctx.body.issued_token_type = "urn:ietf:params:oauth:token-type:access_token";
    },
    ["subject_token", "subject_token_type", "requested_token_type", "audience", "resource", "scope"],
  );

  /** The form of every request that got a token, but for those of `token`. */
  const grants: Record<string, string>[] = [];
  provider.on("grant.success", (ctx) => ctx.oidc.params.grant_type === namedGrant || grants.push({ ...ctx.oidc.body }));
  const serveProvider = provider.callback();
  server.on("request", (request, response) =>
    login && request.url?.startsWith("/interaction/")
      ? interact(provider, login, request, response)
      : serveProvider(request, response),
  );
  const plain = tlsFetch({ ca: pki.ca });

  return {
    url,
    grants,
    /** A token from the token endpoint, for whatever user and claims a test names. */
    async token(options: TokenOptions = {}): Promise<string> {
      const order = randomUUID();
      orders.set(order, options);
      const connection = options.boundTo ? tlsFetch({ ...options.boundTo, ca: pki.ca }) : plain;
      const body = new URLSearchParams({ grant_type: namedGrant, order, client_id: "tests", client_secret: "tests" });
      const answer: any = await (await connection.fetch(`${url}/token`, { method: "POST", body })).json();
      orders.delete(order);
      if (connection !== plain) await connection.close();
      if (!answer.access_token) throw new Error(`The provider gave no token: ${JSON.stringify(answer)}`);
      return answer.access_token;
    },
    async close() {
      await plain.close();
      await new Promise((resolve) => server.close(resolve).closeAllConnections());
    },
  };
}

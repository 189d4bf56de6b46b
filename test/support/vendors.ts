/**
 * Stand-ins for Entra ID, Okta and Keycloak. Each token endpoint takes the requests that its vendor documents, and
 * answers others with that vendor's error code. None of them writes an `act` claim.
 */
import { hash, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { decodeProtectedHeader, exportJWK, generateKeyPair, jwtVerify, SignJWT } from "jose";
import { afterAll } from "vitest";
import type { Pki } from "./pki.js";

export const clientSecret = "s3-cr_et~+/";
const exchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange";
const accessToken = "urn:ietf:params:oauth:token-type:access_token";

function refuse(error: string, error_description: string, status = 400): never {
  throw { status, body: { error, error_description } };
}

/** `entraCertificate` is the one that is registered for the client at Entra ID. */
export async function startVendors(pki: Pki, entraCertificate = "") {
  const { privateKey, publicKey } = await generateKeyPair("RS256");
  const keys = [{ ...(await exportJWK(publicKey)), kid: "one", use: "sig" }];
  const server = createServer({ ...pki.server, requestCert: true, rejectUnauthorized: false });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  const origin = `https://localhost:${(server.address() as any).port}`;
  const urls = {
    entra: `${origin}/tenant-id/v2.0`,
    okta: `${origin}/oauth2/front`,
    oktaLegal: `${origin}/oauth2/legal`,
    keycloak: `${origin}/realms/acme`,
  };
  const sign = (iss: string, claims: object) =>
    new SignJWT({ iss, ...claims })
      .setProtectedHeader({ alg: "RS256", kid: "one" })
      .setExpirationTime("1h")
      .sign(privateKey);
  const claimsOf = (token: string, issuer: string | string[]): Promise<any> =>
    jwtVerify(token, publicKey, { issuer }).then(
      ({ payload }) => payload,
      () => undefined,
    );

  async function isEntraAssertion({ client_assertion: jwt, client_assertion_type: type, client_id: id }, audience) {
    if (type !== "urn:ietf:params:oauth:client-assertion-type:jwt-bearer") return false;
    const { raw, publicKey: key } = new X509Certificate(entraCertificate);
    const expected = {
      algorithms: ["RS256"],
      audience,
      issuer: id,
      subject: id,
      requiredClaims: ["jti", "nbf", "exp"],
    };
    const isSigned = await jwtVerify(jwt, key, expected).then(Boolean, () => false);
    return isSigned && decodeProtectedHeader(jwt).x5t === hash("sha1", raw, "base64url");
  }

  async function entra({ form, client, endpoint }) {
    if (form.grant_type !== "urn:ietf:params:oauth:grant-type:jwt-bearer")
      refuse("unsupported_grant_type", "AADSTS70003: The app requested an unsupported grant type.");
    if (client.secret !== clientSecret && !(await isEntraAssertion(form, endpoint)))
      refuse("invalid_client", "AADSTS7000215: Invalid client secret provided.", 401);
    if (form.requested_token_use !== "on_behalf_of" || !form.scope)
      refuse("invalid_request", "AADSTS900144: The request body lacks a parameter.");
    const user = await claimsOf(form.assertion, urls.entra);
    if (user?.aud !== client.id) refuse("invalid_grant", "AADSTS500131: Assertion audience does not match the client.");
    const [, aud] = /^(\S+)\/\.default$/.exec(form.scope) ?? refuse("invalid_scope", "AADSTS70011: Not a valid scope.");
    if (aud !== "legal-app") refuse("invalid_grant", "AADSTS65001: Nobody has consented to use the application.");
    // `sub` differs for each application, and `oid` does not.
    return sign(urls.entra, { aud, sub: `${aud}-sub`, oid: user.oid, azp: client.id, scp: "access_as_user" });
  }

  /** An authorization server has one audience, and takes the tokens of the servers that it trusts. */
  const okta = (issuer: string, aud: string, allowed: string[]) =>
    async function exchange({ form, client }) {
      if (client.secret !== clientSecret) refuse("invalid_client", "The client secret is invalid.", 401);
      if (form.grant_type !== exchangeGrant) refuse("unsupported_grant_type", "The grant type is not supported.");
      const user = form.subject_token_type === accessToken && (await claimsOf(form.subject_token, [issuer, urls.okta]));
      if (!user) refuse("invalid_grant", "subject token is invalid");
      if (form.audience !== aud) refuse("invalid_target", "The audience is not that of this server.");
      const scp = form.scope?.split(" ") ?? refuse("invalid_scope", "There are no default scopes.");
      if (!scp.every((scope) => allowed.includes(scope))) refuse("invalid_scope", "A scope is not configured.");
      return sign(issuer, { ver: 1, aud, sub: user.sub, cid: client.id, scp });
    };

  /** A client authenticates by its secret at the plain endpoint, and by its certificate at the mTLS alias. */
  async function keycloak({ form, client, endpoint }) {
    if (endpoint.endsWith("/mtls") ? client.secret || !client.isCertified : client.secret !== clientSecret)
      refuse("invalid_client", "Invalid client or Invalid client credentials", 401);
    if (form.grant_type !== exchangeGrant) refuse("unsupported_grant_type", "Unsupported grant_type");
    const user = form.subject_token_type === accessToken && (await claimsOf(form.subject_token, urls.keycloak));
    if (!user) refuse("invalid_request", "Invalid token");
    if (user.cnf && user.azp !== client.id) refuse("invalid_request", "The subject token is sender-constrained.");
    if (![user.aud].flat().includes(client.id)) refuse("access_denied", "Client is not within the token audience", 403);
    if (form.audience !== "legal") refuse("invalid_request", "Requested audience not available");
    return sign(urls.keycloak, { typ: "Bearer", aud: ["legal"], sub: user.sub, azp: client.id });
  }

  const bySecret = { token_endpoint_auth_methods_supported: ["client_secret_basic", "client_secret_post"] };
  const issuers: [string, (request: any) => Promise<string>, object][] = [
    [urls.entra, entra, { ...bySecret, cloud_instance_name: "microsoftonline.com" }],
    [urls.okta, okta(urls.okta, "api://front", ["front.use"]), bySecret],
    [urls.oktaLegal, okta(urls.oktaLegal, "api://legal", ["legal.use", "legal.read"]), bySecret],
    [urls.keycloak, keycloak, { mtls_endpoint_aliases: { token_endpoint: `${urls.keycloak}/token/mtls` } }],
  ];
  /** Each request to a token endpoint. */
  const requests: { endpoint: string; form: Record<string, string> }[] = [];

  async function answer(request): Promise<object> {
    const endpoint = origin + request.url;
    const [issuer, exchange, metadata] =
      issuers.find(([url]) => endpoint.startsWith(`${url}/`)) ?? refuse("not_found", "No such issuer", 404);
    if (endpoint.endsWith("/keys")) return { keys };
    if (endpoint.endsWith("/openid-configuration"))
      return { issuer, jwks_uri: `${issuer}/keys`, token_endpoint: `${issuer}/token`, ...metadata };
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    requests.push({ endpoint, form });
    const basic = request.headers.authorization && atob(request.headers.authorization.slice("Basic ".length));
    const [id, secret] = basic ? basic.split(":").map(decodeURIComponent) : [form.client_id, form.client_secret];
    const client = { id, secret, isCertified: request.socket.authorized };
    return { token_type: "Bearer", expires_in: 3600, access_token: await exchange({ form, client, endpoint }) };
  }
  server.on("request", async (request, response) => {
    const { status, body } = await answer(request).then(
      (json) => ({ status: 200, body: json }),
      (refusal) => refusal,
    );
    response.writeHead(status ?? 500, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  return { urls, sign, requests };
}

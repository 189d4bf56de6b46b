import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import type { TLSSocket } from "node:tls";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import { createSigningKeys, DevTokens, type DevUser, grantTypes, type MintOptions, OAuthError } from "./tokens.js";

export interface IssuerOptions {
  /** All values are PEM. The token endpoint requires a client certificate issued by `ca`. */
  readonly tls: { readonly cert: string; readonly key: string; readonly ca: string };
  readonly port?: number;
  readonly users: Readonly<Record<string, DevUser>>;
}

export interface DevIssuer {
  readonly url: string;
  /** Creates a token with any scope, bypassing the token endpoint and its checks. */
  mint(user: string, options: MintOptions): Promise<string>;
  close(): Promise<void>;
}

/** An OIDC issuer on loopback, for development: whoever holds a certificate of its CA can be any of its users. */
export async function startIssuer({ tls, port = 0, users }: IssuerOptions): Promise<DevIssuer> {
  const keys = await createSigningKeys();
  const server = createServer({ ...tls, requestCert: true, rejectUnauthorized: false });
  await once(server.listen(port, "127.0.0.1"), "listening");
  const url = `https://localhost:${(server.address() as AddressInfo).port}`;
  const tokens = new DevTokens(url, keys, users);

  const app = new Hono<{ Bindings: HttpBindings }>()
    .get("/.well-known/openid-configuration", (context) =>
      context.json({
        issuer: url,
        jwks_uri: `${url}/jwks`,
        token_endpoint: `${url}/token`,
        grant_types_supported: grantTypes,
        token_endpoint_auth_methods_supported: ["tls_client_auth"],
      }),
    )
    .get("/jwks", (context) => context.json({ keys: [keys.jwk] }))
    .post("/token", async (context) => {
      const socket = context.env.incoming.socket as TLSSocket;
      // A resumed session counts as authorized even if it never had a certificate.
      if (!socket.authorized || !socket.getPeerCertificate().raw) {
        throw new OAuthError("invalid_client", "A client certificate of the development CA is required");
      }
      context.header("cache-control", "no-store");
      return context.json(await tokens.grant(new URLSearchParams(await context.req.text())));
    })
    .onError((error, context) => {
      const code = error instanceof OAuthError ? error.code : "invalid_request";
      return context.json({ error: code, error_description: error.message }, code === "invalid_client" ? 401 : 400);
    });
  server.on("request", getRequestListener(app.fetch, { overrideGlobalObjects: false }));

  return {
    url,
    mint: (user, options) => tokens.mint(user, options),
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}

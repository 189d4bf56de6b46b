/** Another service's oidc-provider. It rotates refresh tokens, and ends a grant whose old refresh token comes back. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import { afterAll } from "vitest";
import type { Pki } from "./pki.js";

export async function startDrive(pki: Pki, redirectUris: string[]) {
  const server = createServer(pki.server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => new Promise((resolve) => server.close(resolve).closeAllConnections()));
  const url = `https://localhost:${(server.address() as any).port}`;
  const { privateKey } = await generateKeyPair("ES256", { extractable: true });
  const provider = new Provider(url, {
    jwks: { keys: [await exportJWK(privateKey)] },
    // Cookies ignore the port, so these must differ from those of the company's issuer.
    cookies: { keys: [randomUUID()], names: { session: "drive", interaction: "drive_ask", resume: "drive_resume" } },
    clients: [
      {
        client_id: "legal",
        client_secret: "drive-secret",
        redirect_uris: redirectUris,
        grant_types: ["authorization_code", "refresh_token"],
        id_token_signed_response_alg: "ES256",
      },
    ],
    scopes: ["openid", "offline_access", "files.read"],
    pkce: { required: () => true },
    rotateRefreshToken: true,
    ttl: { AccessToken: 600, IdToken: 600, RefreshToken: 86_400, Grant: 86_400, Session: 86_400, Interaction: 3600 },
    findAccount: (_ctx, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    features: { devInteractions: { enabled: false }, revocation: { enabled: true } },
  } as any);

  const grants = new Map<string, string>();
  const drive = {
    url,
    settings: {
      url,
      ca: pki.caFile,
      client: { id: "legal", secret: "drive-secret" },
      scopes: ["openid", "offline_access", "files.read"],
    },
    /** Every token that it has issued, and the account of each refresh. */
    issued: [] as string[],
    refreshes: [] as string[],
    /** The `expires_in` of the token that a consent gives. */
    firstSeconds: 600,
    /** False makes it publish its metadata at RFC 8414's address alone. */
    isOpenId: true,
    /** These hold a token request before it is read, and a refresh's answer before it is sent. */
    beforeRequest: undefined as ((ctx) => unknown) | undefined,
    beforeAnswer: undefined as (() => unknown) | undefined,
    /** Whose account an access token opens, if it is still good. */
    accountOf: async (token: string) => (await provider.AccessToken.find(token))?.accountId,
    async revoke(account: string) {
      for (const model of [provider.AccessToken, provider.RefreshToken])
        await model.revokeByGrantId(grants.get(account));
    },
  };
  provider.use(async (ctx, next) => {
    if (ctx.path === "/token" && (await drive.beforeRequest?.(ctx)) === "answered") return;
    if (!drive.isOpenId && ctx.path.endsWith("/openid-configuration")) return;
    await next();
    if (!ctx.body?.access_token) return;
    drive.issued.push(ctx.body.access_token, ctx.body.refresh_token);
    if (ctx.oidc.params.grant_type !== "refresh_token") ctx.body.expires_in = drive.firstSeconds;
    else {
      drive.refreshes.push(ctx.oidc.account.accountId);
      await drive.beforeAnswer?.();
    }
  });

  async function interact(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    if (request.method === "GET") {
      response.setHeader("content-type", "text/html");
      return response.end(`<form method="post"><input name="account" aria-label="Account">
        <button>Allow</button><button name="deny" value="1">Deny</button></form>`);
    }
    const form = new URLSearchParams(await text(request));
    if (form.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
    const accountId = form.get("account") as string;
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grants.set(accountId, await grant.save());
    return provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: grants.get(accountId) },
    });
  }
  const serve = provider.callback();
  server.on("request", (request, response) =>
    (request.url?.startsWith("/interaction/") ? interact : serve)(request, response),
  );
  return drive;
}

/** The part of the test provider at which people log in with a browser. */
import { text } from "node:stream/consumers";
import { clock } from "../../src/core/time/clock.js";

export interface Person {
  name?: string;
  tenant?: string;
  groups?: string[];
  /** The scopes and the kinds of login that they get if the client asks. */
  scopes?: string[];
  acrs?: string[];
  /** Set last in the access token. */
  claims?: Record<string, unknown>;
}

export interface Login {
  people: Record<string, Person>;
  redirectUris: string[];
}

export const loginClient = ({ redirectUris }: Login) => ({
  client_id: "console",
  client_secret: "console-secret",
  redirect_uris: redirectUris,
  grant_types: ["authorization_code", "refresh_token"],
  response_types: ["code"],
});

const scopesOf = ({ people }: Login) => Object.values(people).flatMap(({ scopes = [] }) => scopes);

export const loginSettings = (login: Login) => ({
  acrValues: Object.values(login.people).flatMap(({ acrs = [] }) => acrs),
  claims: { openid: ["sub"], profile: ["name"], email: ["email"] },
  pkce: { required: () => true },
  findAccount: (_ctx, sub) => ({ accountId: sub, claims: () => ({ sub, name: login.people[sub]?.name }) }),
});

/** The provider gives a token for the agent only with one of its scopes, so `profile` is one that everybody has. */
export const loginScopes = (login: Login) => ["profile", ...scopesOf(login)].join(" ");

export function loginClaims({ people }: Login, ctx, token) {
  const { tenant = "acme", groups = [], claims } = people[token.accountId] as Person;
  const exp = Math.ceil(clock.now() / 1000) + 3600;
  return { tenant, groups, exp, acr: ctx.oidc.entities.AuthorizationCode?.acr, ...claims };
}

/** Serves the login form. Consent is given without a form, for the scopes that the person may have. */
export async function interact(provider, { people }: Login, request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  const finish = (result) => provider.interactionFinished(request, response, result);
  if (prompt.name === "consent") {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    const { scopes = [] } = people[session.accountId] as Person;
    grant.addOIDCScope("openid profile email offline_access");
    for (const scope of params.scope.split(" "))
      grant[["profile", ...scopes].includes(scope) ? "addResourceScope" : "rejectResourceScope"](
        "urn:test:audience",
        scope,
      );
    return finish({ consent: { grantId: await grant.save() } });
  }
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end('<form method="post"><input name="user" aria-label="User"><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("user") ?? "";
  if (!people[accountId]) return finish({ error: "access_denied" });
  const acr = people[accountId].acrs?.find((each) => params.acr_values?.split(" ").includes(each));
  return finish({ login: { accountId, acr } });
}

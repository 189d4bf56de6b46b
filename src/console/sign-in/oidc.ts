/** Sign-in at the issuer: the authorization code flow with PKCE. */

import * as oidc from "openid-client";
import { causesOf, unavailable } from "../../core/errors.js";
import { digest } from "../../core/id.js";
import { clock } from "../../core/time/clock.js";
import { clientSecretAuth } from "../../identity/client-secret.js";
import { readCas } from "../../identity/pem-file.js";
import type { IssuerSettings } from "../../identity/settings.js";
import { type TlsFetch, tlsFetch } from "../../identity/tls-fetch.js";
import { problemPage } from "../pages/errors.js";
import type { ConsoleSettings } from "../settings.js";
import { localPath, type Site, type WebContext } from "../site.js";
import { askedProofs, type SignInMethod, valuesOf } from "./step-up.js";

/** A sign-in that has begun. It waits in a cookie, so it ends only in the same browser, and on any replica. */
interface Attempt {
  readonly verifier: string;
  readonly nonce: string;
  readonly next: string;
  readonly asked: readonly string[];
}

const attemptMs = 15 * 60_000;
const timeoutSeconds = 10;
/** Any site can send a browser here again and again. Without a limit, its cookies would make every request too large. */
const earlierAttemptsBytes = 4000;
const cookieStart = "sign-in-";
/** Each attempt has a cookie of its own, so that several tabs can sign in at once. */
const cookieOf = (state: string): string => cookieStart + digest(state).slice(0, 12);

export class OidcSignIn implements SignInMethod {
  readonly #settings: ConsoleSettings;
  readonly #issuer: IssuerSettings;
  readonly #https: TlsFetch;
  #discovered: Promise<oidc.Configuration> | undefined;

  constructor(settings: ConsoleSettings, issuer: IssuerSettings) {
    this.#settings = settings;
    this.#issuer = issuer;
    this.#https = tlsFetch({ ca: issuer.ca && readCas(issuer.ca) }, { maxResponseSize: 1024 * 1024 });
  }

  addPages(site: Site): void {
    site.app.get("/sign-in", (context) => this.#begin(site, context));
    site.app.get("/callback", (context) => this.#finish(site, context));
  }

  close(): Promise<void> {
    return this.#https.close();
  }

  async #begin(site: Site, context: WebContext): Promise<Response> {
    const configuration = await this.#configuration(site);
    const [state, nonce, verifier] = [oidc.randomState(), oidc.randomNonce(), oidc.randomPKCECodeVerifier()];
    const attempt: Attempt = {
      verifier,
      nonce,
      next: localPath(context.req.query("next")),
      asked: askedProofs(context),
    };
    const levels = valuesOf("acr", attempt.asked);
    const url = oidc.buildAuthorizationUrl(configuration, {
      redirect_uri: `${this.#settings.url}/callback`,
      scope: [...new Set(["openid", ...this.#settings.scopes, ...valuesOf("scope", attempt.asked)])].join(" "),
      state,
      nonce,
      code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
      ...this.#audience,
      ...(levels.length > 0 && { acr_values: levels.join(" ") }),
      // Otherwise the issuer may answer from the login that it remembers.
      ...((levels.length > 0 || context.req.query("again")) && { prompt: "login" }),
    });
    site.parts.cookies.keepLatest(context, cookieStart, earlierAttemptsBytes);
    await site.parts.cookies.set(context, cookieOf(state), attempt, clock.now() + attemptMs);
    return context.redirect(url.href, 303);
  }

  async #finish(site: Site, context: WebContext): Promise<Response> {
    const { cookies } = site.parts;
    const state = context.req.query("state") ?? "";
    const attempt = await cookies.get<Attempt>(context, cookieOf(state));
    const retry = { label: "Try again", path: attempt?.next ?? "/sign-in" };
    const failed = (status: number, advice: string): Response =>
      site.show(context, problemPage(status, "The sign-in did not finish", advice, retry));
    if (!attempt) return failed(400, "It took too long, began in another browser, or this browser blocks cookies.");
    cookies.delete(context, cookieOf(state));

    const configuration = await this.#configuration(site);
    const answer = new URL(`${this.#settings.url}/callback${new URL(context.req.url).search}`);
    const checks = { pkceCodeVerifier: attempt.verifier, expectedState: state, expectedNonce: attempt.nonce };
    const tokens = await oidc.authorizationCodeGrant(configuration, answer, checks, this.#audience).catch((error) => {
      const details = {
        issuer: this.#settings.issuer,
        code: error.error,
        cause: error.error_description ?? causesOf(error),
      };
      site.host.telemetry.log.warn(details, "A sign-in at the console failed");
      return error instanceof oidc.AuthorizationResponseError && error.error === "access_denied"
        ? failed(403, "It was canceled, or your account may not use this console.")
        : failed(502, "The sign-in service refused it or did not answer. The server's log has the cause.");
    });
    if (!("access_token" in tokens)) return tokens;
    const { name, email } = tokens.claims() ?? ({} as Partial<oidc.IDToken>);
    const shownName = [name, email].find((claim): claim is string => typeof claim === "string" && claim !== "");
    const signedIn = { token: tokens.access_token, name: shownName?.slice(0, 100), asked: attempt.asked };
    return site.signIn(context, signedIn, attempt.next);
  }

  get #audience(): Record<string, string> {
    const { audienceParameter } = this.#settings.client;
    return audienceParameter ? { [audienceParameter]: this.#issuer.audience[0] ?? "" } : {};
  }

  /** Discovers the issuer at the first sign-in, so that the server starts while the issuer is down. */
  #configuration({ host }: Site): Promise<oidc.Configuration> {
    const { id, secret } = this.#settings.client;
    const authenticate = secret === undefined ? oidc.None() : clientSecretAuth(secret);
    const options = { timeout: timeoutSeconds, [oidc.customFetch]: this.#https.fetch };
    this.#discovered ??= oidc.discovery(new URL(this.#issuer.url), id, {}, authenticate, options).catch((error) => {
      this.#discovered = undefined;
      const details = { issuer: this.#settings.issuer, cause: causesOf(error) };
      host.telemetry.log.error(details, "The console cannot discover its issuer");
      throw unavailable("The issuer cannot be reached");
    });
    return this.#discovered;
  }
}

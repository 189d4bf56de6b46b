/** Puts the console together: its defences, its sign-in, its sections and its port. */

import { bodyLimit } from "hono/body-limit";
import { secureHeaders } from "hono/secure-headers";
import { WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import type { Identity } from "../identity/identity.js";
import type { IssuerSettings } from "../identity/settings.js";
import { OwnerIndex } from "../service/console/owner-index.js";
import type { Listener } from "../transport/listener.js";
import { assets } from "./assets.js";
import { SealedCookies } from "./cookies.js";
import { addDownloads } from "./download.js";
import { type Content, html } from "./html/html.js";
import { message } from "./html/layout.js";
import { listenForBrowsers } from "./listener.js";
import { approvalsSection } from "./pages/approvals.js";
import { connectionsSection } from "./pages/connections.js";
import { decisionsSection } from "./pages/decisions.js";
import { errorPage, foreignFormPage, noSuchPage, signInAgain, tooLargePage } from "./pages/errors.js";
import type { TaskExtra } from "./pages/task.js";
import { tasksSection } from "./pages/tasks.js";
import { OidcSignIn } from "./sign-in/oidc.js";
import type { SignInMethod } from "./sign-in/step-up.js";
import { type Section, Site, type SiteParts, type WebContext } from "./site.js";

/** What `warden dev` changes in the console. */
export interface ConsoleAdditions {
  readonly signIn?: SignInMethod;
  readonly sections?: readonly Section[];
  readonly taskExtra?: TaskExtra;
  readonly banner?: Content;
}

export interface ConsoleParts extends Pick<SiteParts, "settings" | "runtime" | "streams" | "gateway"> {
  readonly identity: Identity;
  readonly issuers: Readonly<Record<string, IssuerSettings>>;
  readonly additions?: ConsoleAdditions;
}

const maxFormBytes = 256 * 1024;
const [none, self] = [["'none'"], ["'self'"]];

/** Browsers say where a request comes from. Another port or subdomain of our own site is foreign too. */
function isForeign({ req }: WebContext, url: string): boolean {
  return (req.header("origin") ?? url) !== url || (req.header("sec-fetch-site") ?? "same-origin") !== "same-origin";
}

function addDefences(site: Site): void {
  const { app, parts } = site;
  app.use(
    secureHeaders({
      contentSecurityPolicy: {
        defaultSrc: none,
        scriptSrc: self,
        styleSrc: self,
        imgSrc: self,
        connectSrc: self,
        formAction: self,
        baseUri: none,
        frameAncestors: none,
      },
      xFrameOptions: "DENY",
      // With `no-referrer`, browsers would send `Origin: null` with our own forms.
      referrerPolicy: "same-origin",
      strictTransportSecurity: "max-age=31536000",
    }),
  );
  app.use(async (context, next) => {
    context.header("cache-control", "no-store");
    if (context.req.method === "POST" && isForeign(context, parts.settings.url))
      return site.show(context, foreignFormPage);
    return next();
  });
  const onError = (context: WebContext): Response => {
    // The rest of the body is not read, so an HTTP/1.1 connection cannot carry another request.
    if (context.env.incoming.httpVersionMajor === 1) context.header("connection", "close");
    return site.show(context, tooLargePage);
  };
  app.post("*", bodyLimit({ maxSize: maxFormBytes, onError }));
}

function addCommonPages(site: Site): void {
  const { app, host } = site;
  app.get("/", (context) => context.redirect("/approvals", 303));
  app.get("/assets/:name", (context) => {
    const asset = assets.get(context.req.param("name"));
    if (!asset) return context.notFound();
    // During an upgrade, an old replica must not have its file kept under the new address.
    if (context.req.query("v") === asset.version) context.header("cache-control", "max-age=31536000, immutable");
    return context.body(asset.text, 200, { "content-type": asset.type });
  });
  site.post("/sign-out", "read", async ({ context, session }) => {
    await site.sessions.end(context, session);
    return context.redirect("/signed-out", 303);
  });
  app.get("/signed-out", (context) => {
    const body = message("You are signed out", html`<p>Your session at this console has ended.</p>`, signInAgain);
    return site.show(context, { title: "Signed out", body });
  });
  app.notFound((context) => site.show(context, noSuchPage));
  app.onError((err, context) => {
    if (err instanceof WardenError) return site.show(context, errorPage(err));
    // The browser went away while it was sending a form.
    if (context.req.method === "POST" && err.name === "AbortError") return context.body(null, 400);
    const errorId = newId();
    host.telemetry.log.error({ err, errorId }, "A page of the console failed unexpectedly");
    return site.show(context, errorPage(new WardenError("INTERNAL", "Internal error", { metadata: { errorId } })));
  });
}

/** Serves the console. `defer` takes what must be closed with the server. */
export function listenConsole(
  { identity, issuers, additions = {}, ...parts }: ConsoleParts,
  defer: (close: () => unknown) => void,
): Promise<Listener> {
  const { settings, runtime } = parts;
  const owners = new OwnerIndex(runtime.host);
  defer(() => owners.close());
  const signIn = additions.signIn ?? new OidcSignIn(settings, issuers[settings.issuer] as IssuerSettings);
  defer(() => signIn.close?.());
  const sections = [
    approvalsSection,
    tasksSection(owners, additions.taskExtra),
    connectionsSection,
    decisionsSection,
    ...(additions.sections ?? []),
  ];
  const site = new Site({
    ...parts,
    sections,
    banner: additions.banner,
    cookies: new SealedCookies(runtime.host.store.keys, settings.url),
  });
  addDefences(site);
  addCommonPages(site);
  addDownloads(site);
  for (const part of [signIn, ...sections]) part.addPages(site);
  return listenForBrowsers(site, identity);
}

/**
 * What every page of the console stands on. A handler that is added with `get` or `post` runs only for a person who is
 * signed in, has passed gate 1 and the limits, and is not banned. A `post` has also proved that it is from our own form.
 */

import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { AuditKind } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import { WardenError } from "../core/errors.js";
import { digest } from "../core/id.js";
import { personKey } from "../core/owner.js";
import { checkBan } from "../gates/access.js";
import type { Host } from "../runtime/host.js";
import type { Runtime } from "../runtime/runtime.js";
import type { Call, Incoming } from "../service/call.js";
import type { Gateway } from "../service/gateway.js";
import type { Streams } from "../service/streams.js";
import { refuseIfBanned } from "../service/task-access.js";
import type { SealedCookies } from "./cookies.js";
import { type Content, type Html, href, html } from "./html/html.js";
import { document, type Frame } from "./html/layout.js";
import { shortName } from "./html/words.js";
import { bannedPage, errorPage, foreignFormPage, type Page, sessionEndedPage } from "./pages/errors.js";
import { type BrowserSession, Sessions, type SignedIn } from "./sessions.js";
import type { ConsoleSettings } from "./settings.js";

export type WebContext = Context<{ Bindings: HttpBindings }>;

export interface SiteParts {
  readonly settings: ConsoleSettings;
  readonly runtime: Runtime;
  readonly streams: Streams;
  readonly gateway: Gateway;
  readonly cookies: SealedCookies;
  readonly sections: readonly Section[];
  readonly banner?: Content;
}

/** A part of the console, with its entry in the navigation. */
export interface Section {
  readonly label: string;
  readonly path: string;
  /** Whether the navigation shows it. Its pages must still check for themselves. */
  isFor?(host: Host, caller: Caller): boolean;
  addPages(site: Site): void;
}

/** One request by a person who is signed in. */
export interface Visit {
  readonly context: WebContext;
  readonly call: Call;
  readonly session: BrowserSession;
  /** The fields of a `post`. */
  readonly form: URLSearchParams;
  /** The hidden field that every form must hold. */
  readonly formToken: Html;
  /** A parameter of the path or the query, or an empty string. */
  parameter(name: string): string;
  show(title: string, body: Content, status?: number): Response;
}

type Handler = (visit: Visit) => Response | Promise<Response>;

function incomingOf({ env: { outgoing } }: WebContext, token: string): Incoming {
  const closed = new Promise((resolve) => {
    if (!outgoing.socket || outgoing.socket.destroyed) resolve(undefined);
    else outgoing.once("close", resolve);
  });
  return {
    binding: "CONSOLE",
    peer: undefined,
    header: (name) => (name === "authorization" ? `Bearer ${token}` : undefined),
    setHeader: () => {},
    onClose: (listener) => void closed.then(listener),
  };
}

/** Returns `path` if it is a page of this console, so that a link cannot send a person elsewhere after sign-in. */
export function localPath(path: string | null | undefined): string {
  return path && /^\/(?![/\\])[!-~]{0,2000}$/.test(path) ? path : "/";
}

export class Site {
  /** Routes that are added here directly need no session. */
  readonly app = new Hono<{ Bindings: HttpBindings }>();
  readonly parts: SiteParts;
  readonly host: Host;
  readonly sessions: Sessions;

  constructor(parts: SiteParts) {
    this.parts = parts;
    this.host = parts.runtime.host;
    this.sessions = new Sessions(this.host.store, parts.cookies, parts.settings.sessionHours);
  }

  get(path: string, handler: Handler): void {
    this.app.get(path, (context) => this.#visit(context, "read", handler));
  }

  /** `kind` is how a banned caller's attempt is audited. */
  post(path: string, kind: AuditKind, handler: Handler): void {
    this.app.post(path, (context) => this.#visit(context, kind, handler));
  }

  /** Shows a page to someone who need not be signed in. */
  show(context: WebContext, { title, body, status = 200 }: Page, person?: Frame["person"]): Response {
    const frame = { agentName: this.host.agent.name, banner: this.parts.banner, person };
    return context.html(document(frame, title, body).toString(), status as ContentfulStatusCode);
  }

  /** Begins a session and goes on to `next`, if the token passes gate 1 and its user is not banned. */
  signIn(context: WebContext, signedIn: SignedIn, next: string | null | undefined): Promise<Response> {
    return this.#admit(context, signedIn.token, "read", async ({ session, caller }) => {
      await this.sessions.begin(context, signedIn, personKey(caller), session.bearer()?.expiresAt ?? 0);
      return context.redirect(localPath(next), 303);
    });
  }

  async #visit(context: WebContext, kind: AuditKind, handler: Handler): Promise<Response> {
    const isPost = context.req.method === "POST";
    const session = await this.sessions.find(context);
    const form = new URLSearchParams(isPost ? await context.req.text() : "");
    if (!session) return this.#askToSignIn(context, form);
    if (isPost && digest(form.get("formToken") ?? "") !== digest(session.formToken))
      return this.show(context, foreignFormPage);

    let visit: Visit | undefined;
    try {
      return await this.#admit(context, session.token, kind, async (call) => {
        visit = this.#visitOf(context, call, session, form);
        return handler(visit);
      });
    } catch (error) {
      if (!(error instanceof WardenError)) throw error;
      if (visit) {
        const { title, body, status } = errorPage(error);
        return visit.show(title, body, status);
      }
      if (error.reason !== "UNAUTHENTICATED") throw error;
      await this.sessions.end(context, session);
      return this.#askToSignIn(context, form);
    }
  }

  #admit(
    context: WebContext,
    token: string,
    kind: AuditKind,
    work: (call: Call) => Promise<Response>,
  ): Promise<Response> {
    return this.parts.gateway.admit(incomingOf(context, token), undefined, async (call) => {
      call.span.aboutPage(`${context.req.method} ${context.req.routePath}`);
      if (!checkBan(this.host.policies.current, call.caller)) return work(call);
      const refusal = await refuseIfBanned(this.host, call, kind)?.catch((error: WardenError) => error);
      const session = await this.sessions.find(context);
      if (session) await this.sessions.end(context, session);
      return this.show(context, bannedPage(refusal?.details.metadata?.decisionId));
    });
  }

  #askToSignIn(context: WebContext, form: URLSearchParams): Response {
    const { pathname, search } = new URL(context.req.url);
    // A page's own script cannot follow a redirect to the issuer.
    if (context.req.header("accept") === "text/event-stream") return context.body(null, 401);
    if (context.req.method !== "POST") return context.redirect(href("/sign-in", { next: pathname + search }), 303);
    if (pathname === "/sign-out") return context.redirect("/signed-out", 303);
    const from = URL.parse(context.req.header("referer") ?? "");
    return this.show(context, sessionEndedPage(href("/sign-in", { next: from?.pathname }), form.get("reason")));
  }

  #visitOf(context: WebContext, call: Call, session: BrowserSession, form: URLSearchParams): Visit {
    const formToken = html`<input type="hidden" name="formToken" value="${session.formToken}">`;
    const show: Visit["show"] = (title, body, status) => {
      const sections = this.parts.sections
        .filter((section) => section.isFor?.(this.host, call.caller) ?? true)
        .map(({ label, path }) => ({ label, path, isCurrent: context.req.path.startsWith(path) }));
      const name = session.name ?? shortName(call.caller.user ?? "");
      return this.show(context, { title, body, status }, { name, sections, formToken });
    };
    const parameter = (name: string): string => context.req.param(name) ?? context.req.query(name)?.trim() ?? "";
    return { context, call, session, form, formToken, parameter, show };
  }
}

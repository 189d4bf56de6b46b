/** The pages on which a person connects and disconnects their accounts at other services. */

import { randomBytes } from "node:crypto";
import { type Consent, ProviderError } from "../../connections/provider.js";
import { digest } from "../../core/id.js";
import { personKey } from "../../core/owner.js";
import { clock } from "../../core/time/clock.js";
import {
  type ConnectionOutline,
  connect,
  decline,
  disconnect,
  listConnections,
  ownTask,
  providerOf,
} from "../../service/connections.js";
import { type Content, href, html, joined, visible } from "../html/html.js";
import { card, heading, note, rows } from "../html/layout.js";
import { badge, relativeTime, skillName } from "../html/words.js";
import type { Section, Site, Visit } from "../site.js";
import { problemPage } from "./errors.js";

/** A consent that has begun. It waits in a cookie, so it ends only in the same browser, and on any replica. */
interface Attempt {
  readonly person: string;
  readonly name: string;
  readonly verifier: string;
  readonly taskId?: string;
}

const attemptMs = 15 * 60_000;
const back = { label: "Connections", path: "/connections" };
const random = (): string => randomBytes(32).toString("base64url");
const cookieStart = "consent-";
/** Consents that were never finished must not grow a request past the limit on its headers. */
const earlierAttemptsBytes = 2000;
const cookieOf = (state: string): string => `${cookieStart}${digest(state).slice(0, 12)}`;
/** A form may not redirect to another site, so a consent begins with a link. Only our own page knows this part of it. */
const linkToken = ({ session }: Visit): string => digest(`connect ${session.formToken}`);

function consentOf({ parts }: Site, { call }: Visit, { name, verifier }: Attempt, state: string): Consent {
  // Each provider has its own address to return to, so that one cannot be sent the code of another.
  return { person: call.caller, redirectUri: `${parts.settings.url}/connections/${name}/callback`, state, verifier };
}

function stateOf({ isUsable, connectedAt }: ConnectionOutline): Content {
  if (isUsable) return badge("Connected", "good");
  return connectedAt === undefined ? badge("Not connected") : badge("Out of date", "waiting");
}

async function listPage({ host }: Site, visit: Visit): Promise<Response> {
  const all = (await listConnections(host, visit.call)).map((each) => ({
    path: `/connections/${each.name}`,
    title: visible(each.name),
    detail: each.provider ? html`Your account at ${each.provider.label}` : "This agent no longer uses it.",
    status: stateOf(each),
    time: each.connectedAt !== undefined && relativeTime(each.connectedAt),
  }));
  const revoked = visit.parameter("revoked");
  return visit.show("Connections", [
    heading("Connections", "Your accounts that this agent may use when it works for you."),
    revoked === "true" &&
      note("good", html`<p>The account is disconnected, and its provider has revoked the access.</p>`),
    revoked === "false" &&
      note(
        "waiting",
        html`<p>The account is disconnected here. Its provider did not confirm that, so remove the access in your settings there too.</p>`,
      ),
    rows(all),
  ]);
}

function explanation({ host }: Site, { provider }: ConnectionOutline): Content {
  if (!provider) return html`<p>This agent no longer uses it.</p>`;
  const scopes = provider.scopes.map((scope) => html`<code>${visible(scope)}</code>`);
  const use = provider.isOwnIssuer
    ? "can go on with your tasks after your sign-in has expired, through"
    : "can act for you in all your tasks, with";
  return html`<p>While it is connected, ${visible(host.agent.name)} ${use} your account at <strong>${provider.label}</strong>.
    You can disconnect it here at any time.</p>${scopes.length > 0 && html`<p>It asks for ${joined(scopes, ", ")}.</p>`}`;
}

async function connectionPage(site: Site, visit: Visit): Promise<Response> {
  const { host } = site;
  const { call, parameter, formToken } = visit;
  const name = parameter("name");
  const outline = (await listConnections(host, call)).find((each) => each.name === name);
  if (!outline) return visit.context.notFound();
  const task = parameter("task") ? await ownTask(host, call, name, parameter("task")) : undefined;
  const isNeeded = task?.wait?.connections?.includes(name) === true && !outline.isUsable;
  const form = (action: string, label: string): Content =>
    html`<form method="post" action="/connections/${name}/${action}">${formToken}
      <input type="hidden" name="task" value="${task?.id}"><button class="danger">${label}</button></form>`;
  const start = href(`/connections/${name}/start`, { task: task?.id, token: linkToken(visit) });
  const actions = [
    outline.provider && !outline.isUsable && html`<a class="button primary" href="${start}">Connect</a>`,
    isNeeded && form("decline", "Decline"),
    outline.connectedAt !== undefined && form("disconnect", "Disconnect"),
  ];
  return visit.show(name, [
    heading(visible(name), stateOf(outline), back),
    isNeeded &&
      note(
        "waiting",
        html`<p>Your task <a href="/tasks/${task.id}">${visible(skillName(host.agent, task.skill))}</a> waits for this account. If you decline, the task ends.</p>`,
      ),
    card("What it allows", [explanation(site, outline), html`<div class="actions">${actions}</div>`]),
  ]);
}

function failed(visit: Visit, status: number, advice: string): Response {
  const { title, body } = problemPage(status, "Nothing was connected", advice, back);
  return visit.show(title, body, status);
}

/** Shows a failure of the provider as a page. Its tasks keep waiting, so the person can try again. */
function askingProvider(
  site: Site,
  handler: (site: Site, visit: Visit) => Promise<Response>,
): (visit: Visit) => Promise<Response> {
  return (visit) =>
    handler(site, visit).catch((err) => {
      if (!(err instanceof ProviderError)) throw err;
      site.host.telemetry.log.warn({ err, connection: visit.parameter("name") }, "A consent failed");
      return failed(visit, 502, "The provider refused or did not answer. The server's log has the cause.");
    });
}

async function begin(site: Site, visit: Visit): Promise<Response> {
  const { call, context, parameter } = visit;
  const name = parameter("name");
  const provider = providerOf(site.host, name);
  const taskId = parameter("task") ? (await ownTask(site.host, call, name, parameter("task"))).id : undefined;
  if (digest(parameter("token")) !== digest(linkToken(visit)))
    return context.redirect(href(`/connections/${name}`, { task: taskId }), 303);
  const [state, attempt] = [random(), { person: personKey(call.caller), name, verifier: random(), taskId }];
  const url = await provider.authorizationUrl(consentOf(site, visit, attempt, state));
  site.parts.cookies.keepLatest(context, cookieStart, earlierAttemptsBytes);
  await site.parts.cookies.set(context, cookieOf(state), attempt, clock.now() + attemptMs);
  return context.redirect(url, 303);
}

async function finish(site: Site, visit: Visit): Promise<Response> {
  const { cookies, runtime } = site.parts;
  const { call, context, parameter } = visit;
  const [name, state] = [parameter("name"), parameter("state")];
  const attempt = await cookies.get<Attempt>(context, cookieOf(state));
  cookies.delete(context, cookieOf(state));
  if (attempt?.name !== name || attempt.person !== personKey(call.caller))
    return failed(visit, 400, "The consent took too long, or began in another browser or for another person.");
  const answer = new URL(context.req.url).searchParams;
  const tokens = await providerOf(site.host, name).finish(consentOf(site, visit, attempt, state), answer);
  await (tokens === "declined" ? decline(runtime, call, name, attempt.taskId) : connect(site.host, call, name, tokens));
  return context.redirect(attempt.taskId ? `/tasks/${attempt.taskId}` : "/connections", 303);
}

export const connectionsSection: Section = {
  ...back,
  isFor: (host) => host.accounts !== undefined,
  addPages(site: Site): void {
    site.get("/connections", (visit) => listPage(site, visit));
    site.get("/connections/:name", (visit) => connectionPage(site, visit));
    site.get("/connections/:name/start", askingProvider(site, begin));
    site.get("/connections/:name/callback", askingProvider(site, finish));
    site.post("/connections/:name/decline", "connection", async ({ call, context, form, parameter }) => {
      const [name, taskId] = [parameter("name"), form.get("task") ?? ""];
      providerOf(site.host, name);
      await decline(site.parts.runtime, call, name, taskId);
      return context.redirect(`/tasks/${taskId}`, 303);
    });
    site.post("/connections/:name/disconnect", "connection", async ({ call, context, parameter }) => {
      const { isRevoked } = await disconnect(site.host, call, parameter("name"));
      return context.redirect(href("/connections", { revoked: String(isRevoked) }), 303);
    });
  },
};

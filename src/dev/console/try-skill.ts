/** The pages that send a message as the caller who is signed in. It is a real call, with that caller's certificate. */

import { questionOf } from "../../client/waits.js";
import { partContent } from "../../console/html/fields.js";
import { type Content, html, visible } from "../../console/html/html.js";
import { card, heading, note, rows } from "../../console/html/layout.js";
import { badge, shortName, skillName } from "../../console/html/words.js";
import { needsFollowUp, type TaskExtra } from "../../console/pages/task.js";
import { stepUp } from "../../console/sign-in/step-up.js";
import type { Section, Site, Visit } from "../../console/site.js";
import { isTokenProof } from "../../core/decision.js";
import { errorKinds, WardenError } from "../../core/errors.js";
import { newId } from "../../core/id.js";
import type { Json, JsonObject } from "../../core/json.js";
import { mayUseSkill } from "../../gates/callers.js";
import type { SendMessageResponse } from "../../gen/lf/a2a/v1/a2a.js";
import { tlsFetch } from "../../identity/tls-fetch.js";
import { mediaType } from "../../protocol/parts.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { State } from "../../protocol/states.js";
import { findSkill } from "../../runtime/host.js";
import { taskDetail } from "../../service/console/tasks.js";
import type { Authority } from "../authority.js";
import type { DevCaller, DevFile } from "../dev-file.js";
import { readSchemaForm, schemaForm } from "./schema-form.js";

export interface TrySettings extends Pick<DevFile, "callers" | "try"> {
  readonly authority: Authority;
  /** The agent's HTTPS address. */
  readonly url: string;
}

/** A message that a form makes. */
interface Draft {
  readonly title: string;
  readonly lead: Content;
  readonly schema: JsonObject | undefined;
  readonly example?: Json;
  /** The message's fields beside its id, role and parts. */
  readonly addressing: JsonObject;
}

const responseCodec = jsonCodec<SendMessageResponse>("lf.a2a.v1.SendMessageResponse");
const nameOf = ({ call }: Visit): string => shortName(call.caller.user ?? "");

class TryPages {
  readonly #site: Site;
  readonly #settings: TrySettings;

  constructor(site: Site, settings: TrySettings) {
    this.#site = site;
    this.#settings = settings;
  }

  skills(visit: Visit): Response {
    const { agent, policies } = this.#site.host;
    const { workload } = this.#callerOf(visit);
    const caller = { ...visit.call.caller, workload: visit.call.caller.workload && `workload:${workload}` };
    const all = agent.skills.map(({ id, description }) => ({
      path: `/try/${id}`,
      title: visible(skillName(agent, id)),
      detail: visible(description),
      status: !mayUseSkill(policies.current, caller, id) && badge(`Denied to ${nameOf(visit)}`),
      time: html`<code>${id}</code>`,
    }));
    const lead = html`The call is made as ${nameOf(visit)}, from <code>${visible(workload)}</code>, through the real gates.`;
    return visit.show("Try a skill", [heading("Try a skill", lead), rows(all)]);
  }

  newTask(visit: Visit): Promise<Response> {
    const skill = findSkill(this.#site.host, visit.parameter("skill"));
    if (!skill) throw new WardenError("NOT_FOUND", "There is no such skill");
    const examples = this.#settings.try.filter((each) => each.skill === skill.id);
    const example = examples.find((each) => each.as === nameOf(visit)) ?? examples[0];
    const takesFiles = skill.inputModes.some((mode) => mode !== mediaType.text && mode !== mediaType.json);
    return this.#form(visit, {
      title: skillName(this.#site.host.agent, skill.id),
      lead: [
        visible(skill.description),
        takesFiles && html` This form sends no file. For that, use <code>warden send --file</code>.`,
      ],
      schema: skill.inputSchema,
      example: (example?.data as Json | undefined) ?? example?.text,
      addressing: { metadata: { skillId: skill.id } },
    });
  }

  async followUp(visit: Visit): Promise<Response> {
    const { id, task, state, needs } = await taskDetail(this.#site.host, visit.call, visit.parameter("id"));
    const lacking = needs.filter((proof) => isTokenProof(proof) && !visit.call.caller.proofs.includes(proof));
    const title = "Continue the task";
    if (lacking.length > 0)
      return visit.show(title, [heading(title), note("waiting", stepUp(visit, "go on", lacking))]);
    const { prompt, schema } = questionOf(task);
    const asked =
      state === State.inputRequired
        ? { lead: visible(prompt), schema }
        : { lead: "The message brings the task your current token.", schema: undefined, example: "continue" };
    return this.#form(visit, { title, ...asked, addressing: { taskId: id } });
  }

  #callerOf(visit: Visit): DevCaller {
    return this.#settings.callers[nameOf(visit)] as DevCaller;
  }

  async #form(visit: Visit, draft: Draft): Promise<Response> {
    const isSent = visit.context.req.method === "POST";
    const show = (outcome: Content, status?: number): Response => {
      const form = html`<form method="post" action="${visit.context.req.path}">${visit.formToken}
        ${schemaForm(draft.schema, draft.example, isSent ? visit.form : undefined)}
        <p><button class="primary">Send as ${nameOf(visit)}</button></p></form>`;
      const top = heading(visible(draft.title), draft.lead, { label: "Try a skill", path: "/try" });
      return visit.show(draft.title, [top, outcome, card("Your message", form)], status);
    };
    if (!isSent) return show(undefined);
    try {
      const { payload } = await this.#send(visit, draft);
      if (payload?.$case === "task") return visit.context.redirect(`/tasks/${payload.value.id}`, 303);
      return show(
        card(
          "The reply",
          payload?.value.parts.map((part) => html`<div>${partContent(part)}</div>`),
        ),
      );
    } catch (error) {
      if (!(error instanceof WardenError)) throw error;
      const advice =
        error.reason === "PERMISSION_DENIED" &&
        html`<p><small>To see why, give that id to <code>warden policy explain --config certs/warden.yaml --decision</code>, or sign in as another caller.</small></p>`;
      return show(note("bad", [html`<p>${visible(error.message)}</p>`, advice]), errorKinds[error.reason].http);
    }
  }

  async #send(visit: Visit, { schema, addressing }: Draft): Promise<SendMessageResponse> {
    const { authority, url } = this.#settings;
    const value = readSchemaForm(schema, visit.form);
    const parts = [typeof value === "string" ? { text: value } : { data: value }];
    const message = { messageId: newId(), role: "ROLE_USER", parts, ...addressing };
    const required = this.#site.host.agent.extensions?.filter((extension) => extension.required) ?? [];
    const https = tlsFetch({ ca: authority.cert, ...(await authority.workload(this.#callerOf(visit).workload)) });
    try {
      const response = await https.fetch(`${url}/message:send`, {
        method: "POST",
        headers: {
          authorization: `Bearer ${visit.session.token}`,
          "content-type": "application/json",
          "a2a-version": "1.0",
          "a2a-extensions": required.map(({ uri }) => uri).join(),
        },
        body: JSON.stringify({ message, configuration: { returnImmediately: true } }),
      });
      const answer = (await response.json()) as JsonObject & { error?: { message: string } };
      if (response.ok) return responseCodec.fromJson(answer);
      throw new WardenError(
        response.status === 403 ? "PERMISSION_DENIED" : "INVALID_ARGUMENT",
        answer.error?.message ?? "",
      );
    } finally {
      await https.close();
    }
  }
}

export function trySection(settings: TrySettings): Section {
  return {
    label: "Try a skill",
    path: "/try",
    addPages(site: Site): void {
      const pages = new TryPages(site, settings);
      site.get("/try", (visit) => pages.skills(visit));
      site.get("/try/:skill", (visit) => pages.newTask(visit));
      site.post("/try/:skill", "invoke", (visit) => pages.newTask(visit));
      site.get("/try/tasks/:id", (visit) => pages.followUp(visit));
      site.post("/try/tasks/:id", "resume", (visit) => pages.followUp(visit));
    },
  };
}

/** Offers the owner of a waiting task the form that continues it. */
export const continueButton: TaskExtra = (detail) =>
  detail.access.owns &&
  needsFollowUp(detail) &&
  html`<p><a class="button primary" href="/try/tasks/${detail.id}">Continue it from here</a></p>`;

/** The page of one task. Its script reloads the page's content whenever the task changes. */

import { Readable } from "node:stream";
import { confirmation, isTokenProof } from "../../core/decision.js";
import { WardenError } from "../../core/errors.js";
import type { Part, Task, TaskState } from "../../gen/lf/a2a/v1/a2a.js";
import { urlOf } from "../../protocol/files.js";
import { joinTextParts, textOf } from "../../protocol/parts.js";
import { isTerminal, State } from "../../protocol/states.js";
import { type TaskDetail, type TaskOutline, taskDetail } from "../../service/console/tasks.js";
import type { Moment } from "../../service/console/timeline.js";
import { cancelTask, getTask } from "../../service/tasks.js";
import { connectPath, rejectionIn } from "../../task/notices.js";
import { download, storedFilePath } from "../download.js";
import { facts, fields, labelOf, partContent } from "../html/fields.js";
import { type Content, type Html, html, visible } from "../html/html.js";
import { card, columns, heading, note } from "../html/layout.js";
import {
  exactTime,
  fullName,
  proofs,
  relativeTime,
  shortName,
  skillName,
  stateBadge,
  stateWords,
  who,
} from "../html/words.js";
import { stepUp } from "../sign-in/step-up.js";
import type { Site, Visit } from "../site.js";
import { streamChanges, versionOf } from "../task-changes.js";

/** Adds content below what a task waits for. */
export type TaskExtra = (detail: TaskDetail) => Content;

export function waitsFor({ state, needs, needsFreshToken }: TaskOutline): Content {
  if (state === State.inputRequired) return "an answer from the requester";
  if (state !== State.authRequired) return undefined;
  if (needs.length > 0) return proofs(needs);
  return needsFreshToken ? "the requester to come back" : "another agent";
}

/** Whether the task waits for another message from its requester, which brings an answer or a new token. */
export function needsFollowUp({ state, needs, needsFreshToken }: TaskOutline): boolean {
  return state === State.inputRequired || needsFreshToken || needs.some(isTokenProof);
}

function waiting(detail: TaskDetail, extra: TaskExtra | undefined): Content {
  const { state, needs, requests, relayed, waitsUntil, task } = detail;
  const what = waitsFor(detail);
  if (!what) return undefined;
  const question = state === State.inputRequired && textOf(task.status?.message?.parts ?? []);
  const button = ({ id, role }: TaskDetail["requests"][number]): Html =>
    html`<a class="button primary" href="/approvals/${id}">${role === confirmation ? "Review and confirm" : html`Review as ${visible(role)}`}</a>`;
  const elsewhere = relayed.flatMap(({ agent, approvals }) =>
    approvals.map(
      ({ role, url }) =>
        html`<p>The agent ${visible(agent)} has asked ${role === confirmation ? "the requester" : visible(role)}. ${url && html`<a href="${url}" rel="noreferrer">Open its request at ${visible(URL.parse(url)?.host ?? "")}</a>`}</p>`,
    ),
  );
  const connectButtons = [
    ...detail.toConnect.map(
      (name) => html`<a class="button primary" href="${connectPath(name, detail.id)}">Connect ${visible(name)}</a>`,
    ),
    ...(detail.access.owns ? relayed : []).flatMap(({ agent, connectUrl }) =>
      connectUrl
        ? html`<a class="button" href="${connectUrl}" rel="noreferrer">Connect for ${visible(agent)} at ${visible(URL.parse(connectUrl)?.host ?? "")}</a>`
        : [],
    ),
  ];
  const progress = requests.map(
    ({ role, quorum = 1, given }) =>
      given > 0 && html`<p>It has ${given} of the ${quorum} approvals from ${visible(role)}.</p>`,
  );
  const orConnect = detail.toConnect.length > 0 && needs.length === 0 && ", or connect your account";
  const mine = requests.filter(({ mayDecide }) => mayDecide);
  return note("waiting", [
    html`<p>It waits for ${what}.</p>`,
    progress,
    question && html`<p>${fields(question)}</p>`,
    elsewhere,
    html`<p><small>${needsFollowUp(detail) && html`To go on, return to the application that started it${orConnect}. `}It stops waiting ${relativeTime(waitsUntil)}.</small></p>`,
    mine.length > 0 && html`<div class="actions">${mine.map(button)}</div>`,
    connectButtons.length > 0 && html`<div class="actions">${connectButtons}</div>`,
    extra?.(detail),
  ]);
}

function momentOf(moment: Moment): Html {
  if (moment.kind === "approved") {
    const deed = moment.role === confirmation ? "Confirmed" : html`Approved as ${visible(moment.role)}`;
    return html`<li class="good"><strong>${deed} by ${who(moment)}</strong></li>`;
  }
  const [words, tone] = stateWords.get(moment.state) ?? ["Submitted", "plain"];
  if (moment.state === State.working && moment.text)
    return html`<li class="${tone}">${fields(moment.text)}<small>${exactTime(moment.at)}</small></li>`;
  return html`<li class="${tone}"><strong>${words}</strong><small>${exactTime(moment.at)}</small>
    ${moment.needs.length > 0 && html`<p>Waiting for ${proofs(moment.needs)}</p>`}
    ${moment.text && html`<p>${statusWords(moment.state, moment.text)}</p>`}</li>`;
}

/** Shows a status message. An approver's rejection is written in the policy's terms, so it is put in plain words. */
function statusWords(state: TaskState, text: string): Html {
  const rejection = state === State.rejected ? rejectionIn(text) : undefined;
  if (!rejection) return fields(text);
  return html`The request for ${proofs([rejection.proof])} was rejected by ${fields(shortName(rejection.by))}`;
}

function timelineOf({ owner, timeline: { askedAt, moments, omitted } }: TaskDetail): Html {
  const first = html`<li><strong>Asked by ${who(owner)}</strong><small>${exactTime(askedAt)}</small></li>`;
  return html`<ol class="timeline">${first}${omitted > 0 && html`<li>${omitted} earlier updates are not shown</li>`}${moments.map(momentOf)}</ol>`;
}

/** Returns the artifacts with the chunks of each streamed text joined. */
function artifactsOf({ artifacts }: Task): Task["artifacts"] {
  return artifacts.map((artifact) => ({ ...artifact, parts: joinTextParts(artifact.parts) }));
}

/** Shows the parts of a message or an artifact. `path` is where each of its parts can be downloaded, by number. */
function partsOf(parts: readonly Part[], path: string, storedFiles: ReadonlySet<string>): Content {
  return parts.map((part, index) => {
    const url = urlOf(part) ?? "";
    const place =
      part.content?.$case === "raw" ? `${path}/${index}` : storedFiles.has(url) ? storedFilePath(url) : undefined;
    return html`<div class="part">${partContent(part, place)}</div>`;
  });
}

function content(visit: Visit, { id, task, access, neededToRead, storedFiles }: TaskDetail): Content {
  if (access.sees !== "all") {
    const why = html`<p>Your organization's policy lets you see this task's progress, but not what it holds.</p>`;
    return card("The content is withheld", neededToRead.length > 0 ? stepUp(visit, "see it", neededToRead) : why);
  }
  const results = artifactsOf(task).map((artifact, index) => [
    html`<h3>${visible(labelOf(artifact.artifactId))}${artifact.metadata?.partial === true && " (unfinished)"}</h3>`,
    partsOf(artifact.parts, `/tasks/${id}/artifacts/${index}`, storedFiles),
  ]);
  const sent = task.history.flatMap((message, index) =>
    message.role === "ROLE_USER" ? [partsOf(message.parts, `/tasks/${id}/history/${index}`, storedFiles)] : [],
  );
  return [
    results.length > 0 && card("Results", results),
    card("The request", sent[0]),
    sent.length > 1 && card("Later answers", sent.slice(1)),
  ];
}

function cancelForm({ formToken }: Visit, id: string): Html {
  return html`<details id="cancel"><summary id="ask-cancel" class="button danger">Cancel this task</summary>
    <form method="post" action="/tasks/${id}/cancel">${formToken}
      <p>It stops for good. What it has already done is not undone.</p>
      <button id="do-cancel" class="danger">Yes, cancel it</button>
    </form></details>`;
}

async function taskPage({ host }: Site, visit: Visit, extra: TaskExtra | undefined): Promise<Response> {
  const detail = await taskDetail(host, visit.call, visit.parameter("id"));
  const { id, state, owner, task } = detail;
  const name = skillName(host.agent, detail.skill);
  const about = facts([
    ["Person", fullName(owner.user)],
    ["Application", fullName(owner.workload)],
    ["Task", html`<code>${id}</code>`],
  ]);
  const body = [
    heading(visible(name), html`<span id="state">${stateBadge(state)}</span> For ${who(owner)}`, {
      label: "Tasks",
      path: "/tasks",
    }),
    waiting(detail, extra),
    columns(content(visit, detail), [
      card("Timeline", timelineOf(detail)),
      card("About", [about, detail.mayCancel && cancelForm(visit, id)]),
    ]),
  ];
  const events = !isTerminal(state) && html`data-events="/tasks/${id}/changes" data-version="${versionOf(task)}"`;
  return visit.show(
    name,
    html`<div id="live" ${events}>${body}</div><p id="live-status" class="unseen" role="status"></p>`,
  );
}

async function downloadPart({ host }: Site, { call, context, parameter }: Visit): Promise<Response> {
  const task = await getTask(host, call, { tenant: "", id: parameter("id") });
  const holders = parameter("list") === "artifacts" ? artifactsOf(task) : task.history;
  const part = holders[Number(parameter("index"))]?.parts[Number(parameter("part"))];
  if (part?.content?.$case !== "raw") throw new WardenError("NOT_FOUND", "There is no such file");
  const bytes = part.content.value;
  return download(context, { filename: part.filename, size: bytes.length, read: () => Readable.from([bytes]) });
}

export function addTaskPages(site: Site, extra: TaskExtra | undefined): void {
  site.get("/tasks/:id", (visit) => taskPage(site, visit, extra));
  site.get("/tasks/:id/changes", (visit) => streamChanges(site, visit));
  site.get("/tasks/:id/:list{(?:artifacts|history)}/:index/:part", (visit) => downloadPart(site, visit));
  site.post("/tasks/:id/cancel", "cancel", async ({ call, context, parameter }) => {
    const { id } = await cancelTask(site.parts.runtime, call, { tenant: "", id: parameter("id") });
    return context.redirect(`/tasks/${id}`, 303);
  });
}

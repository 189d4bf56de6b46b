/** Names, times, states and proofs, in words for people who have never seen a policy file. */

import { approvalOf, confirmation, isApproval, type Outcome, type Target } from "../../core/decision.js";
import type { Json } from "../../core/json.js";
import { clock } from "../../core/time/clock.js";
import type { TaskState } from "../../gen/lf/a2a/v1/a2a.js";
import { State } from "../../protocol/states.js";
import type { Agent } from "../../skill/agent.js";
import { fields, labelOf } from "./fields.js";
import { type Content, type Html, html, joined, visible } from "./html.js";

/** Drops the kind and the issuer, so that `user:corp/sam` is `sam`. */
export function shortName(user: string): string {
  return user.replace(/^user:[^/]*\//, "");
}

/** Names the user, or the workload of a caller that has no user. */
export function who({ user, workload }: { readonly user?: string; readonly workload?: string } = {}): Html {
  return visible(user ? shortName(user) : workload?.replace(/^workload:/, "") || "Someone");
}

/** Shows a user's or a workload's full name, as the policy writes it after the kind. */
export function fullName(name: string | undefined): Content {
  return name && html`<code>${visible(name.replace(/^(user|workload|group):/, ""))}</code>`;
}

/** Names a workload briefly, so that `workload:spiffe://acme.test/sales` is "sales (acme.test)". */
export function application(workload: string): Html {
  const name = workload.replace(/^workload:/, "");
  const [, domain, path] = /^spiffe:\/\/([^/]+)\/(.+)$/.exec(name) ?? [];
  return visible(path ? `${path} (${domain})` : name);
}

export function skillName({ skills }: Agent, id: string): string {
  const name = skills.find((skill) => skill.id === id)?.name ?? id;
  return name === id ? labelOf(id) : name;
}

export type Tone = "good" | "bad" | "waiting" | "active" | "plain";

export function badge(words: Content, tone: Tone = "plain"): Html {
  return html`<span class="badge ${tone}">${words}</span>`;
}

export const stateWords: ReadonlyMap<TaskState, readonly [words: string, tone: Tone]> = new Map([
  [State.working, ["Working", "active"]],
  [State.authRequired, ["Needs permission", "waiting"]],
  [State.inputRequired, ["Needs an answer", "waiting"]],
  [State.completed, ["Completed", "good"]],
  [State.failed, ["Failed", "bad"]],
  [State.rejected, ["Rejected", "bad"]],
  [State.canceled, ["Canceled", "plain"]],
]);

export function stateBadge(state: TaskState): Html {
  return badge(...(stateWords.get(state) ?? (["Submitted", "plain"] as const)));
}

export const outcomeWords: Readonly<Record<Outcome, readonly [words: string, tone: Tone]>> = {
  allow: ["Allowed", "good"],
  needs: ["Needed more", "waiting"],
  deny: ["Denied", "bad"],
};

export function target({ action, resource, classification }: Target): Html {
  return html`${visible(labelOf(action))} <code>${visible(resource)}</code> ${badge(visible(classification))}`;
}

const targetsInLine = 2;

/** Names the first targets in one line, for a list. */
export function someTargets(all: readonly Target[]): Content {
  const more = all.length > targetsInLine && ` and ${all.length - targetsInLine} more`;
  return [joined(all.slice(0, targetsInLine).map(target), ", "), more];
}

/** Shows every target, with its attributes. */
export function targetList(all: readonly Target[]): Content {
  const item = (each: Target): Html =>
    html`<li>${target(each)}${each.attributes && fields(each.attributes as Json)}</li>`;
  return all.length > 0 && html`<ul class="targets">${all.map(item)}</ul>`;
}

function proof(name: string): Html {
  if (name === confirmation) return html`the requester's confirmation`;
  if (isApproval(name)) {
    const { role, quorum } = approvalOf(name);
    return html`${quorum > 1 ? `${quorum} approvals` : "approval"} from <strong>${visible(role)}</strong>`;
  }
  const [, kind, value = name] = /^(scope|acr|connection):(.*)$/s.exec(name) ?? [];
  const shown = html`<strong>${visible(value)}</strong>`;
  if (kind === "connection") return html`the requester to connect ${shown}`;
  if (kind === "scope") return html`a sign-in with the permission ${shown}`;
  return kind === "acr" ? html`a stronger sign-in (${shown})` : shown;
}

export function proofs(names: readonly string[]): Content {
  return joined(names.map(proof), " and ");
}

const inUtc = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium", timeZone: "UTC" });
const fromNow = new Intl.RelativeTimeFormat("en");
const units = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

type Moment = Date | number | string;

/** Shows a date and time in UTC. The page's script changes it to the reader's own zone. */
export function exactTime(moment: Moment = 0): Html {
  const date = new Date(moment);
  return html`<time datetime="${date.toISOString()}" data-exact>${inUtc.format(date)} UTC</time>`;
}

/** Shows a time as "5 minutes ago" or "in 2 days". */
export function relativeTime(moment: Moment = 0): Html {
  const date = new Date(moment);
  const ms = date.getTime() - clock.now();
  const [unit, size] = units.find(([, each]) => Math.abs(ms) >= each) ?? [];
  const soon = ms > 1000 ? "in under a minute" : "just now";
  const words = unit && size ? fromNow.format(Math.round(ms / size), unit) : soon;
  return html`<time datetime="${date.toISOString()}" title="${inUtc.format(date)} UTC">${words}</time>`;
}

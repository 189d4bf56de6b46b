/** The list of tasks, with its filters. */

import { invalidField } from "../../core/errors.js";
import { mayUseSkill } from "../../gates/callers.js";
import { State, stateName } from "../../protocol/states.js";
import type { OwnerIndex } from "../../service/console/owner-index.js";
import { type TaskOutline, taskOutlines } from "../../service/console/tasks.js";
import { scopeOf } from "../../service/list-tasks.js";
import { checkId } from "../../service/requests.js";
import { href, html, visible } from "../html/html.js";
import { emptyState, field, heading, nextPage, type Row, rows, select } from "../html/layout.js";
import { application, relativeTime, skillName, stateBadge, stateWords, who } from "../html/words.js";
import type { Section, Site, Visit } from "../site.js";
import { addTaskPages, type TaskExtra, waitsFor } from "./task.js";

const pageSize = 25;
const slugOf = (state: Parameters<typeof stateName>[0]): string => stateName(state).replace(" ", "-");

function rowOf({ host }: Site, task: TaskOutline): Row {
  const { owner } = task;
  const waits = waitsFor(task);
  return {
    path: `/tasks/${task.id}`,
    title: visible(skillName(host.agent, task.skill)),
    detail: html`For ${who(owner)}${owner.user && owner.workload && html`, through ${application(owner.workload)}`}${waits && html`<br>Waits for ${waits}`}`,
    status: stateBadge(task.state),
    time: relativeTime(task.changedAt),
  };
}

async function listPage(site: Site, owners: OwnerIndex, visit: Visit): Promise<Response> {
  const { host } = site;
  const { call } = visit;
  const asked = { state: visit.parameter("state"), skill: visit.parameter("skill"), whose: visit.parameter("whose") };
  const state = Object.values(State).find((each) => slugOf(each) === asked.state);
  if (asked.state !== "" && !state) throw invalidField("state", "is not a task state");
  checkId("skill", asked.skill);
  const query = {
    owners: await owners.ownersOf(call.caller),
    ownOnly: asked.whose === "mine",
    state,
    skill: asked.skill || undefined,
    pageToken: visit.parameter("after"),
  };
  const { tasks, next } = await taskOutlines(host, call, query, pageSize);

  const overseen = scopeOf(host, call).skills;
  const known = new Set([...overseen, ...tasks.map(({ skill }) => skill)]);
  const skills = host.agent.skills
    .filter(({ id, hidden }) => !hidden || known.has(id) || mayUseSkill(host.policies.current, call.caller, id))
    .map(({ id }) => [id, skillName(host.agent, id)] as const);
  const states = [...stateWords].map(([each, [words]]) => [slugOf(each), words] as const);
  const whose = select(
    "whose",
    [
      ["", "Everyone's"],
      ["mine", "Mine"],
    ],
    asked.whose,
  );
  const nothing = Object.values(asked).some(Boolean)
    ? emptyState("No tasks match", html`Change the filters, or <a href="/tasks">see all tasks</a>.`)
    : emptyState(
        "No tasks yet",
        html`When an application asks ${visible(host.agent.name)} for something in your name, it appears here.`,
      );
  return visit.show("Tasks", [
    heading(
      "Tasks",
      overseen.length > 0 ? "Your own tasks, and those that you oversee." : "The work asked for in your name.",
    ),
    html`<form class="filters" action="/tasks">
      ${field("state", "State", select("state", [["", "Any"], ...states], asked.state))}
      ${field("skill", "Skill", select("skill", [["", "Any"], ...skills], asked.skill))}
      ${overseen.length > 0 && field("whose", "Whose", whose)}
      <button>Filter</button>
    </form>`,
    tasks.length > 0 ? rows(tasks.map((task) => rowOf(site, task))) : nothing,
    nextPage("Earlier tasks", next && href("/tasks", { ...asked, after: next })),
  ]);
}

export function tasksSection(owners: OwnerIndex, extra?: TaskExtra): Section {
  return {
    label: "Tasks",
    path: "/tasks",
    addPages(site: Site): void {
      site.get("/tasks", (visit) => listPage(site, owners, visit));
      addTaskPages(site, extra);
    },
  };
}

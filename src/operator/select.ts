/** Finds the tasks that an erasure is about. No index leads from a resource to its tasks, so this reads through the store. */

import { covers } from "../policy/rule.js";
import { foldPattern, foldResource } from "../policy/spellings.js";
import { accessDetail, loadTasks } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import type { Operator } from "./operator.js";

/** It has either `user` or `resource`. */
export interface Subject {
  /** Such as `user:corp/sam`. */
  readonly user?: string;
  /** A pattern as in `data.csv`. */
  readonly resource?: string;
  readonly tenant?: string;
}

export interface FoundTask extends Pick<TaskRecord, "id" | "contextId" | "skill" | "owner" | "state"> {
  /** The agents that the task called, which may have copies of its content. */
  readonly agents: readonly string[];
}

export interface Selection {
  readonly tasks: readonly FoundTask[];
  /** The tasks whose logs are too damaged to tell whether they belong to the subject. */
  readonly unreadable: readonly string[];
}

const tasksPerPage = 1000;

/**
 * A task that takes in another's content also takes over its holdings, so this finds indirect holders too. A pattern
 * matches every spelling that a deny would.
 */
function holdsResource(pattern: string): (task: TaskRecord) => boolean {
  const folded = foldPattern(pattern);
  const matches = (resource: string): boolean =>
    covers(pattern, resource) || foldResource(resource).some((spelling) => covers(folded, spelling));
  return ({ holdings, waitedFor = [] }) =>
    holdings.some(({ target }) => matches(target.resource)) || [...waitedFor].some(matches);
}

export function summarize({ id, contextId, skill, owner, state, calls }: TaskRecord): FoundTask {
  return { id, contextId, skill, owner, state, agents: [...new Set(Array.from(calls.values(), ({ agent }) => agent))] };
}

export async function selectTasks(operator: Operator, { user, resource, tenant }: Subject): Promise<Selection> {
  const belongs =
    resource === undefined ? ({ owner }: TaskRecord): boolean => owner.user === user : holdsResource(resource);
  const tasks: FoundTask[] = [];
  const unreadable: string[] = [];
  // The keys of the owners who are known to be other users. Their further tasks need not be loaded.
  const others = new Set<string>();
  for (let after: string | undefined = ""; after !== undefined; ) {
    const page = await operator.store.tasks.all(after, tasksPerPage);
    after = page[tasksPerPage - 1]?.id;
    const wanted = page.filter((row) => !others.has(row.owner) && (tenant === undefined || row.tenant === tenant));
    const unread = new Map(wanted.map(({ id, owner }) => [id, owner]));
    for await (const record of loadTasks(operator, wanted, accessDetail)) {
      if (belongs(record)) tasks.push(summarize(record));
      else if (user !== undefined) others.add(unread.get(record.id) as string);
      else if (record.damaged) continue;
      unread.delete(record.id);
    }
    // Retention may have deleted some of them meanwhile.
    const left = [...unread].flatMap(([id, owner]) => (others.has(owner) ? [] : [id]));
    for (const { id } of await operator.store.tasks.ends(left)) unreadable.push(id);
  }
  return { tasks, unreadable };
}

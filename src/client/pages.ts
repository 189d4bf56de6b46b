/** Iterates over paginated lists, fetching one page at a time. */
import type { ListTasksRequest, Task } from "../gen/lf/a2a/v1/a2a.js";
import type { Approval } from "../gen/warden/v1/approvals.js";
import { invalidResponse } from "./call-error.js";
import type { CallOptions, Connection } from "./connection.js";
import { withRetries } from "./tries.js";

export type TaskFilter = Partial<Omit<ListTasksRequest, "tenant" | "pageToken">>;

async function* pages<Page extends { nextPageToken: string }>(
  connection: Connection,
  options: CallOptions,
  fetchPage: (pageToken: string) => Promise<Page>,
  firstToken = "",
): AsyncGenerator<Page> {
  const seen = new Set<string>();
  let pageToken = firstToken;
  do {
    if (seen.has(pageToken)) throw invalidResponse("The agent's pages go round in a circle");
    seen.add(pageToken);
    const page = await withRetries(connection.tries, options, () => fetchPage(pageToken));
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}

export async function* listTasks(
  connection: Connection,
  filter: TaskFilter,
  options: CallOptions,
): AsyncGenerator<Task> {
  for await (const page of pages(connection, options, (pageToken) =>
    connection.list({ ...filter, pageToken }, options),
  ))
    yield* page.tasks;
}

/** `after` is the id of a request. Only later ones are listed. */
export async function* listApprovals(
  connection: Connection,
  options: CallOptions,
  after?: string,
): AsyncGenerator<Approval> {
  for await (const page of pages(connection, options, (pageToken) => connection.approvals(pageToken, options), after))
    yield* page.approvals;
}

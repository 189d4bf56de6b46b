/** Tells an open page that its task has changed. The events hold no content: the page asks for itself again. */

import { WardenError } from "../core/errors.js";
import type { Task } from "../gen/lf/a2a/v1/a2a.js";
import type { Sink } from "../service/call.js";
import { subscribeToTask } from "../service/tasks.js";
import type { Site, Visit } from "./site.js";

/** Differs between any two states of a task that a page shows differently. */
export function versionOf({ status, artifacts, history }: Task): string {
  const parts = artifacts.reduce((count, artifact) => count + artifact.parts.length, 0);
  return [status?.state, status?.timestamp?.getTime(), parts, history.length].join();
}

export async function streamChanges(site: Site, { call, context, parameter }: Visit): Promise<Response> {
  const { host, parts, sessions } = site;
  // One unread event says all that more of them would, so a slow reader needs no queue.
  const { readable, writable } = new TransformStream<Uint8Array>();
  const writer = writable.getWriter();
  let isOver = false;
  // On Node 20, a write to a closed stream throws instead of rejecting.
  const send = (version: string): void => {
    if (!isOver) writer.write(Buffer.from(`data: ${version}\n\n`)).catch(() => {});
  };
  // The stream also ends when the reader loses access, so the page is always asked for once more.
  const finish = (): void => {
    send("changed");
    isOver = true;
    writer.close().catch(() => {});
  };
  let isChecking = false;
  // The session may have ended on any replica since the stream began.
  const sendIfSignedIn = async (): Promise<void> => {
    isChecking = true;
    const session = await sessions.find(context).catch(() => undefined);
    isChecking = false;
    if (session) send("changed");
    else finish();
  };
  let opened!: () => void;
  const hasOpened = new Promise<void>((resolve) => {
    opened = resolve;
  });
  const sink: Sink = {
    write({ payload }): boolean {
      if (payload?.$case === "task") send(versionOf(payload.value));
      else if (!isChecking && (writer.desiredSize ?? -Infinity) > -1) void sendIfSignedIn();
      opened();
      return true;
    },
    onDrain: () => {},
  };
  const over = subscribeToTask(host, parts.streams, call, { tenant: "", id: parameter("id") }, sink);
  await Promise.race([hasOpened, over]).catch((error) => {
    // The task has ended since the page was shown.
    if (!(error instanceof WardenError && error.reason === "UNSUPPORTED_OPERATION")) throw error;
  });
  over.then(finish, finish);
  return context.body(readable, 200, { "content-type": "text/event-stream", "x-accel-buffering": "no" });
}

/** LISTEN and NOTIFY, on a connection of their own: inside a commit, NOTIFY would take a lock that all replicas share. */
import type pg from "pg";
import { repeat } from "../../core/repeat.js";
import type { ReplicaListener, ReplicaNotice } from "../driver.js";

const channel = "warden";
const gatherMs = 10;
const reviewMs = 2000;
const reconnectMs = 200;
/** A payload holds 8,000 bytes. */
const noticesPerPayload = 150;

export async function openNotices(
  Client: new () => pg.Client,
  listener: ReplicaListener,
): Promise<{ notify(notice: ReplicaNotice): void; close(): Promise<void> }> {
  let client: pg.Client | undefined;
  let gathering: NodeJS.Timeout | undefined;
  const unsent = new Set<string>();

  async function listen(): Promise<void> {
    const fresh = new Client();
    const drop = (): void => {
      if (client === fresh) client = undefined;
    };
    fresh.on("error", drop).on("end", drop);
    try {
      await fresh.connect();
      const { rows } = await fresh.query<{ pid: number }>("select pg_backend_pid() as pid");
      fresh.on("notification", ({ processId, payload = "" }) => processId !== rows[0]?.pid && hear(payload));
      await fresh.query(`listen ${channel}; set synchronous_commit = off`);
    } catch (error) {
      void fresh.end();
      throw error;
    }
    client = fresh;
  }

  function hear(payload: string): void {
    for (const [kind, taskId = ""] of payload.split(",").map((line) => line.split(" "))) {
      if (kind === "changed" || kind === "cancel") listener.onNotice({ kind, taskId });
    }
  }

  async function send(): Promise<void> {
    const lines = [...unsent];
    unsent.clear();
    gathering = undefined;
    const payloads: string[] = [];
    while (lines.length > 0) payloads.push(lines.splice(0, noticesPerPayload).join());
    // The review below makes up for a notice that is lost.
    const sender = client;
    await sender?.query("select pg_notify($1, unnest($2::text[]))", [channel, payloads]).catch(() => sender.end());
  }

  await listen();
  const stopReviewing = repeat(
    reviewMs,
    async () => {
      listener.onNoticesLost();
    },
    () => {},
  );
  let hasReconnected = false;
  const stopReconnecting = repeat(
    reconnectMs,
    async () => {
      if (!client) {
        await listen();
        hasReconnected = true;
      }
      if (hasReconnected) await listener.onReconnected();
      hasReconnected = false;
    },
    () => {},
  );

  return {
    notify({ kind, taskId }: ReplicaNotice): void {
      unsent.add(`${kind} ${taskId}`);
      gathering ??= setTimeout(send, gatherMs);
    },
    async close(): Promise<void> {
      clearTimeout(gathering);
      await Promise.all([stopReviewing(), stopReconnecting()]);
      await send();
      await client?.end();
    },
  };
}

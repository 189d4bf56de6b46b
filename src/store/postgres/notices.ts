/**
 * Wake-ups between replicas, on a connection of their own: inside a commit, NOTIFY would take a lock that all replicas
 * share. Behind a pooler this replica polls instead of listening. There LISTEN would stay with a session that other
 * programs borrow, and a client cannot tell for certain whether the pooler works that way.
 */
import { createHash } from "node:crypto";
import { repeat } from "../../core/time/repeat.js";
import type { ReplicaListener, ReplicaNotice } from "../driver.js";
import type { Session } from "./session.js";

const gatherMs = 10;
const reviewMs = 2000;
const pollMs = 200;
/** A payload holds 8,000 bytes. */
const noticesPerPayload = 150;

const sendNotices = "select set_config('synchronous_commit', 'off', true), pg_notify($1, unnest($2::text[]))";
const poll = "select extract(epoch from pg_postmaster_start_time())::text as started";

/**
 * Every user of a database may listen and send on any channel, and a notice can cancel a task. So the channel's name
 * depends on the id of the store's first key, which only those who may read the store can know.
 */
const channelOf = ({ link }: Session, keysId: string): string =>
  `warden_${createHash("sha256").update(`${keysId} ${link.schema}`).digest("hex").slice(0, 32)}`;

export async function openNotices(
  newSession: () => Session,
  keysId: string,
  listener: ReplicaListener,
): Promise<{ notify(notice: ReplicaNotice): void; close(): Promise<void> }> {
  let session: Session | undefined;
  let gathering: NodeJS.Timeout | undefined;
  let serverStarted: string | undefined;
  let hasReconnected = false;
  const unsent = new Set<string>();

  async function connect(): Promise<void> {
    const fresh = newSession();
    const drop = (): void => {
      if (session === fresh) session = undefined;
    };
    await fresh.on("error", drop).on("end", drop).open();
    try {
      await (fresh.link.pooled ? pollOnce(fresh) : listen(fresh));
    } catch (error) {
      fresh.destroy();
      throw error;
    }
    session = fresh;
  }

  async function listen(fresh: Session): Promise<void> {
    const { rows } = await fresh.query<{ pid: number }>("select pg_backend_pid() as pid");
    fresh.link.client.on("notification", ({ processId, payload = "" }) => processId !== rows[0]?.pid && hear(payload));
    await fresh.query(`listen ${channelOf(fresh, keysId)}`);
  }

  function hear(payload: string): void {
    for (const [kind, taskId = ""] of payload.split(",").map((line) => line.split(" "))) {
      if (kind === "changed" || kind === "cancel") listener.onNotice({ kind, taskId });
    }
  }

  async function pollOnce(pooled: Session): Promise<void> {
    const [{ started }] = (await pooled.query(poll)).rows;
    // A pooler keeps its clients connected while the database behind it restarts or fails over.
    if (started !== (serverStarted ?? started)) hasReconnected = true;
    serverStarted = started;
  }

  async function send(): Promise<void> {
    const lines = [...unsent];
    unsent.clear();
    gathering = undefined;
    const payloads: string[] = [];
    while (lines.length > 0) payloads.push(lines.splice(0, noticesPerPayload).join());
    const sender = session;
    if (!sender || payloads.length === 0) return;
    // The review below makes up for a notice that is lost.
    await sender.query(sendNotices, [channelOf(sender, keysId), payloads]).catch(() => sender.destroy());
  }

  async function keepConnected(): Promise<void> {
    const current = session;
    if (!current) {
      await connect();
      hasReconnected = true;
    } else if (current.link.pooled) await pollOnce(current).catch(() => current.destroy());
    if (hasReconnected) await listener.onReconnected();
    hasReconnected = false;
  }

  await connect();
  const ignore = (): void => {};
  const loops = [
    repeat(pollMs, keepConnected, ignore),
    repeat(pollMs, async () => (session?.link.pooled ? listener.onNoticesLost() : undefined), ignore),
    repeat(reviewMs, async () => void listener.onNoticesLost(), ignore),
  ];

  return {
    notify({ kind, taskId }: ReplicaNotice): void {
      unsent.add(`${kind} ${taskId}`);
      gathering ??= setTimeout(send, gatherMs);
    },
    async close(): Promise<void> {
      clearTimeout(gathering);
      await Promise.all(loops.map((stop) => stop()));
      await send();
      await session?.end();
    },
  };
}

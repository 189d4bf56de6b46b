/** Finds the uploads that a message names, and makes them a part of its task. */
import type { Caller } from "../core/caller.js";
import { invalidField } from "../core/errors.js";
import { clock } from "../core/time/clock.js";
import { accessTo } from "../gates/access.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { fileIdIn, urlOf } from "../protocol/files.js";
import type { WholeFile } from "../store/files/file-table.js";
import type { Files } from "../store/files/files.js";
import { heldFile } from "../task/attachments.js";
import { loadTask, shownDetail } from "../task/loader.js";
import type { TaskLog } from "../task/log.js";
import type { TaskRecord } from "../task/record.js";
import type { Host } from "./host.js";

/** The uploads of a message, by the index of the part that names each. */
export type Uploads = ReadonlyMap<number, WholeFile>;

/** An upload that is this close to its expiry is refused, because it could be deleted before the task is stored. */
const expiryMarginMs = 60_000;

const idIn = (part: Part): string | undefined => fileIdIn(urlOf(part) ?? "");

export function mayNameUploads({ parts }: Message): boolean {
  return parts.some((part) => idIn(part) !== undefined);
}

/**
 * Looks up a message's uploads. It returns the message with each upload's own URL and, where a part has none, its media
 * type. A URL of another server is left as it is.
 */
export async function findUploads(
  files: Files,
  owner: string,
  message: Message,
): Promise<{ message: Message; uploads: Uploads }> {
  const ids = message.parts.flatMap((part) => idIn(part) ?? []);
  const rows = new Map((await files.table.find(ids, clock.now() + expiryMarginMs)).map((row) => [row.id, row]));
  const address = await files.address;
  const uploads = new Map<number, WholeFile>();
  const parts = message.parts.map((part, index): Part => {
    const file = rows.get(idIn(part) ?? "");
    if (!file && !urlOf(part)?.startsWith(`${address}/`)) return part;
    // A task's output is refused too: as the input of another task it would lose the protection of its own.
    if (!file?.uploaded || file.owner !== owner)
      throw invalidField(
        `message.parts[${index}].url`,
        "is not a file that this caller has uploaded, or it has expired",
      );
    uploads.set(index, file);
    return { ...part, content: { $case: "url", value: file.url }, mediaType: part.mediaType || file.media_type };
  });
  return { message: { ...message, parts }, uploads };
}

async function mayStillRead(host: Host, caller: Caller, fileId: string): Promise<boolean> {
  for (const taskId of await host.store.files.table.tasksOf(fileId)) {
    const record = await loadTask(host, taskId, shownDetail({ artifacts: false }));
    if (record && accessTo(host.policies.current, caller, record).sees === "all") return true;
  }
  return false;
}

/** Refuses an upload that is a part of tasks whose content the caller may not read, because a new task would reopen it. */
export async function refuseWithheldUploads(host: Host, caller: Caller, uploads: Uploads): Promise<void> {
  const checked = new Set<string>();
  for (const [index, { id, expires_at }] of uploads) {
    if (expires_at !== null || checked.has(id)) continue;
    checked.add(id);
    if (!(await mayStillRead(host, caller, id)))
      throw invalidField(
        `message.parts[${index}].url`,
        "is a file of a task whose content is withheld from this caller",
      );
  }
}

/** Makes a file a part of the task, with the task's next commit. `from` is its URL at the agent that it was copied from. */
export function holdFile(files: Files, log: TaskLog, { id, url, sha256, size }: WholeFile, from?: string): void {
  log.addEntry({ kind: "file", url, sha256, size, from });
  log.alongside(files.table.keep(log.record.id, id));
}

/**
 * A caller who repeats a call uploads its files again, and gets new URLs. Returns the repeated message with the URLs of
 * the `first`, wherever the content is the same.
 */
export function withEarlierUploads(record: TaskRecord, first: Message, repeated: Message, uploads?: Uploads): Message {
  const parts = repeated.parts.map((part, index) => {
    const earlier = first.parts[index];
    const digest = earlier && heldFile(record, earlier)?.sha256;
    return digest && digest === uploads?.get(index)?.sha256 ? { ...part, content: earlier.content } : part;
  });
  return { ...repeated, parts };
}

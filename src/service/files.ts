/** Uploads and downloads, behind the gates. Every binding that moves a file calls these two functions. */

import { permissionDenied, WardenError } from "../core/errors.js";
import { isId } from "../core/id.js";
import type { MaybePromise } from "../core/maybe-promise.js";
import { clock } from "../core/time/clock.js";
import { type AuditFacts, aboutTask, auditRecord } from "../gates/audit.js";
import { type DownloadVerdict, judgeDownload, mayUpload } from "../gates/files.js";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { fileIdIn, type StoredFile, urlOf } from "../protocol/files.js";
import { isFile, mediaType } from "../protocol/parts.js";
import type { WholeFile } from "../store/files/file-table.js";
import type { NewFile } from "../store/files/files.js";
import type { ByteRange } from "../store/files/shelf.js";
import { heldFile, sentFileAt } from "../task/attachments.js";
import type { ApprovalRequest } from "../task/entries.js";
import { sha256 } from "../task/fingerprint.js";
import { loadTask, shownDetail } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import { traced } from "../telemetry/gate-span.js";
import type { Call } from "./call.js";
import { type AccessHost, refuseIfBanned } from "./task-access.js";

export type { ByteRange };
export type Upload = Pick<NewFile, "mediaType" | "size" | "content">;

/** A file that the caller has been allowed to read. */
export interface Download {
  readonly filename: string;
  readonly mediaType: string;
  readonly size: number;
  readonly sha256: string;
  /** Yields the bytes. It throws as soon as the caller loses access to the file, or their credentials lapse. */
  read(range?: ByteRange): AsyncIterable<Uint8Array>;
}

const downloadBytes = 1024 * 1024;

function audit(
  host: AccessHost,
  call: Call,
  kind: "upload" | "read",
  allowed: boolean,
  facts: AuditFacts,
): Promise<string> {
  const { caller, context } = call;
  const policyHash = host.policies.current.hash;
  const record = auditRecord(kind, allowed ? "allow" : "deny", caller, context, { ...facts, policyHash });
  const gate = kind === "upload" ? "skill" : "data";
  return host.store.commit({ audit: [traced(host, gate, context, record)] }).then(() => record.id);
}

/** Logs why a file could not be moved, because the caller is told only to try again. */
function reported(host: AccessHost, error: unknown): unknown {
  if (error instanceof WardenError && error.cause) host.telemetry.log.error({ err: error.cause }, error.message);
  return error;
}

/** Says whether the facts on which a transfer was allowed are unchanged. */
type StillHolds = () => MaybePromise<boolean>;

/** Yields the pieces, but first lets `decide` throw whenever the last decision no longer holds. */
async function* whileAllowed(
  pieces: AsyncIterable<Uint8Array>,
  decided: StillHolds,
  decide: () => Promise<StillHolds>,
): AsyncGenerator<Uint8Array> {
  let stillHolds = decided;
  for await (const piece of pieces) {
    if (!(await stillHolds())) stillHolds = await decide();
    yield piece;
  }
}

function whileSamePolicy({ policies }: AccessHost): () => boolean {
  const policy = policies.current;
  return () => policies.current === policy;
}

/** An approver's access ends with the request: when it expires, or when a decision or a cancel changes its task. */
function whileRequestIsOpen({ store }: AccessHost, { id, seq }: TaskRecord, { until }: ApprovalRequest): StillHolds {
  return async () => clock.now() < until && (await store.tasks.ends([id]))[0]?.seq === seq;
}

async function authorizeUpload(host: AccessHost, call: Call): Promise<StillHolds> {
  const samePolicy = whileSamePolicy(host);
  await refuseIfBanned(host, call, "upload");
  if (!mayUpload(host.policies.current, call.caller, host.agent))
    throw permissionDenied(await audit(host, call, "upload", false, { reason: "the caller may use no skill" }));
  return samePolicy;
}

export async function uploadFile(host: AccessHost, call: Call, upload: Upload): Promise<StoredFile> {
  const { files } = host.store;
  const decide = (): Promise<StillHolds> => authorizeUpload(host, call);
  const content = whileAllowed(upload.content, await decide(), decide);
  call.memory.take(Math.min(upload.size ?? Infinity, files.uploadBytes));
  const file = await files.write({ ...upload, content, owner: call.session.owner }, host.limits).catch((error) => {
    throw reported(host, error);
  });
  await audit(host, call, "upload", true, { fileId: file.id });
  return { url: file.url, sha256: file.sha256, size: file.size };
}

/** One task's hold on the file that is asked for. */
interface Holder {
  readonly record: TaskRecord;
  readonly part: Part;
  /** Undefined for a file that came inline. */
  readonly file: WholeFile | undefined;
  readonly isContent: boolean;
}

async function* holdersOf(host: AccessHost, file: WholeFile): AsyncGenerator<Holder> {
  for (const taskId of await host.store.files.table.tasksOf(file.id)) {
    const record = await loadTask(host, taskId, shownDetail({ artifacts: file.uploaded === 0 }));
    if (!record) continue;
    const written = [...record.artifacts.byName.values()].flatMap(({ artifact }) => artifact.parts);
    const shown = [...(record.history[0]?.parts ?? []), ...written].find((part) => urlOf(part) === file.url);
    const part = shown ?? { content: { $case: "url", value: file.url }, filename: "", mediaType: "" };
    yield { record, part, file, isContent: shown !== undefined };
  }
}

/** Yields the task that an approval's `downloadPath` names, if it has that file. */
async function* holderAtPath(host: AccessHost, id: string): AsyncGenerator<Holder> {
  const at = sentFileAt(id);
  const record = at && (await loadTask(host, at.taskId, shownDetail({ artifacts: false })));
  const part = at && record?.history[0]?.parts.filter(isFile)[at.index];
  if (!record || !part) return;
  const held = heldFile(record, part);
  const file = held && (await host.store.files.find(fileIdIn(held.url) ?? ""));
  if (file || part.content?.$case === "raw") yield { record, part, file, isContent: true };
}

function downloadOf(host: AccessHost, part: Part | undefined, file: WholeFile | undefined): Download {
  const filename = part?.filename ?? "";
  if (file) {
    const { media_type, size } = file;
    const read = (range?: ByteRange): AsyncIterable<Uint8Array> => host.store.files.read(file, range);
    return { filename, mediaType: part?.mediaType || media_type, size, sha256: file.sha256, read };
  }
  const bytes = part?.content?.value as Buffer;
  async function* read(range?: ByteRange): AsyncGenerator<Uint8Array> {
    yield bytes.subarray(range?.start, range?.end);
  }
  return { filename, mediaType: part?.mediaType || mediaType.bytes, size: bytes.length, sha256: sha256(bytes), read };
}

interface AllowedDownload {
  readonly download: Download;
  readonly stillHolds: StillHolds;
}

/** Makes a download stop when the caller's credentials lapse, or when `decide` refuses after a change. */
function watched(
  host: AccessHost,
  call: Call,
  { download, stillHolds }: AllowedDownload,
  decide: () => Promise<StillHolds>,
): Download {
  async function* read(range?: ByteRange): AsyncGenerator<Uint8Array> {
    let lapse: Error | undefined;
    const stopWatching = call.session.watch((error) => {
      lapse = error;
    });
    try {
      for await (const piece of whileAllowed(download.read(range), stillHolds, decide)) {
        if (lapse) throw lapse;
        yield piece;
      }
    } catch (error) {
      throw reported(host, error);
    } finally {
      stopWatching();
    }
  }
  return { ...download, read };
}

/** Checks and audits one download. Like every read, an owner's is audited only if it is refused. */
async function authorizeDownload(host: AccessHost, call: Call, id: string): Promise<AllowedDownload> {
  const samePolicy = whileSamePolicy(host);
  await refuseIfBanned(host, call, "read");
  const file = isId(id) ? await host.store.files.find(id) : undefined;
  if (file?.uploaded && file.expires_at !== null && file.owner === call.session.owner)
    return { download: downloadOf(host, undefined, file), stillHolds: samePolicy };
  let best: (DownloadVerdict & Holder) | undefined;
  for await (const holder of file ? holdersOf(host, file) : holderAtPath(host, id)) {
    // Not even the audit record names another tenant's task, because the caller's tenant can read it at the console.
    if (holder.record.owner.tenant !== call.caller.tenant) continue;
    const verdict = judgeDownload(host.policies.current, call.caller, holder.record, holder);
    if (!best || verdict.allowed || (verdict.knows && !best.knows)) best = { ...verdict, ...holder };
    if (best.allowed) break;
  }
  if (best?.knows) call.span.aboutTask(best.record);
  const facts = {
    ...(best && aboutTask(best.record)),
    fileId: best?.file?.id ?? (isId(id) || sentFileAt(id) ? id : undefined),
    checks: best?.checks,
    approvalId: best?.request?.id,
  };
  if (best?.allowed) {
    if (!best.owns) await audit(host, call, "read", true, facts);
    const isOpen = best.request && whileRequestIsOpen(host, best.record, best.request);
    const stillHolds: StillHolds = () => samePolicy() && (isOpen?.() ?? true);
    return { download: downloadOf(host, best.part, best.file), stillHolds };
  }
  const reason = best?.knows ? "the content is withheld" : "the caller has no such file";
  const decisionId = await audit(host, call, "read", false, { ...facts, reason });
  // Someone else's file gets the same error as one that does not exist.
  throw best?.knows ? permissionDenied(decisionId, best.needs) : new WardenError("NOT_FOUND", "File not found");
}

/**
 * Opens a file for a reader of its task, or for someone who may decide a request that shows it. `id` is what follows
 * `/files/` in the file's URL, or in an approval's `downloadPath`.
 */
export async function downloadFile(host: AccessHost, call: Call, id: string): Promise<Download> {
  const allowed = await authorizeDownload(host, call, id);
  call.memory.take(Math.min(allowed.download.size, downloadBytes));
  return watched(host, call, allowed, async () => (await authorizeDownload(host, call, id)).stillHolds);
}

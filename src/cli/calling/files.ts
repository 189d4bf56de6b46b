/** Saves the files that an agent sent. The agent cannot choose the folder or overwrite an existing file. */
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join, parse } from "node:path";
import mime from "mime";
import { saveWhole } from "../../client/files/received.js";
import { artifactName } from "../../client/messages.js";
import { groupBy } from "../../core/get-or-add.js";
import { newId } from "../../core/id.js";
import type { Artifact, Part } from "../../gen/lf/a2a/v1/a2a.js";
import { type StoredFile, storedFileIn } from "../../protocol/files.js";
import { warn } from "../output.js";
import type { Connected } from "./caller.js";
import { endProgress, showProgress } from "./progress.js";

/** A file that came inline has `bytes`, and one that the agent keeps has `download`. */
export interface FileToSave {
  readonly name: string;
  readonly bytes?: Buffer;
  readonly download?: () => AsyncIterable<Uint8Array>;
}

const maxFiles = 1000;

/** Reduces a name to a plain file name that is not a path, a hidden file, an option or a Windows device name. */
export function safeName(requested: string): string {
  const last = requested.split(/[/\\]/).at(-1) ?? "";
  const plain = last.replace(/[^\p{L}\p{M}\p{N}._-]+/gu, "_").replace(/^[._-]+/, "");
  const { name, ext } = parse(plain);
  // File systems allow 255 bytes in a name, and one character can take four bytes.
  const short = [...name].slice(0, 48).join("") + [...ext].slice(0, 10).join("");
  return short.replace(/\.$/, "").replace(/^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))/i, "file-") || "file";
}

function isFileContent({ content, filename }: Part): boolean {
  return content?.$case === "raw" || (content?.$case === "text" && filename !== "");
}

function nameFor(artifact: Artifact, filename: string, mediaType: string): string {
  return safeName(filename || `${artifactName(artifact)}.${mime.getExtension(mediaType) ?? "bin"}`);
}

export function downloadOf(
  { connection, options }: Connected,
  file: StoredFile,
  filename: string,
): () => AsyncIterable<Uint8Array> {
  return () => connection.files.download(file, filename, { ...options, onProgress: showProgress });
}

/** Returns the artifacts' files that this agent keeps. Any other URL is never fetched. */
export async function storedFilesOf(connected: Connected, artifacts: readonly Artifact[]): Promise<FileToSave[]> {
  const files: FileToSave[] = [];
  for (const artifact of artifacts) {
    for (const part of artifact.parts) {
      const stored = storedFileIn(part);
      if (!stored || !(await connected.connection.files.serves(stored.url, connected.options))) continue;
      const name = nameFor(artifact, part.filename, part.mediaType);
      files.push({ name, download: downloadOf(connected, stored, name) });
    }
  }
  return files;
}

/** Joins an artifact's chunks into files by file name. A chunk without a name continues the previous file. */
export function filesOf(artifact: Artifact): FileToSave[] {
  let current = "";
  const named = groupBy(artifact.parts.filter(isFileContent), ({ filename }) => {
    current = filename || current;
    return current;
  });
  return Array.from(named, ([filename, parts]) => {
    const name = nameFor(artifact, filename, parts[0]?.mediaType ?? "");
    return {
      name: artifact.metadata?.partial === true ? `${name}.partial` : name,
      bytes: Buffer.concat(parts.map(({ content }) => Buffer.from(content?.value))),
    };
  });
}

function saveNew(folder: string, file: FileToSave): string {
  const { name, ext } = parse(file.name);
  for (let copy = 1; ; copy++) {
    const path = join(folder, copy === 1 ? file.name : `${name}-${copy}${ext}`);
    try {
      // "wx" also refuses a symbolic link.
      writeFileSync(path, file.bytes ?? "", { flag: "wx", mode: 0o600 });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

/** A download gets its name only once it is whole, and has the right digest. */
async function save(folder: string, file: FileToSave): Promise<string> {
  if (!file.download) return saveNew(folder, file);
  const draft = join(folder, `.download-${newId()}`);
  await saveWhole(draft, file.download).finally(endProgress);
  const path = saveNew(folder, file);
  renameSync(draft, path);
  return path;
}

/** Saves the files, and says where. */
export async function saveFiles(folder: string, files: readonly FileToSave[]): Promise<void> {
  if (files.length > maxFiles) throw new Error(`The agent sent more than ${maxFiles} files; read them with --json`);
  if (files.length > 0) mkdirSync(folder, { recursive: true });
  for (const file of files) warn(`Saved ${await save(folder, file)}`);
}

/** Saves the files that an agent sent. The agent cannot choose the folder or overwrite an existing file. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join, parse } from "node:path";
import mime from "mime";
import { artifactName } from "../../client/messages.js";
import { groupBy } from "../../core/get-or-add.js";
import type { Artifact, Part } from "../../gen/lf/a2a/v1/a2a.js";

export interface ReceivedFile {
  readonly name: string;
  readonly bytes: Buffer;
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

/** Joins an artifact's chunks into files by file name. A chunk without a name continues the previous file. */
export function filesOf(artifact: Artifact): ReceivedFile[] {
  let current = "";
  const named = groupBy(artifact.parts.filter(isFileContent), ({ filename }) => {
    current = filename || current;
    return current;
  });
  return Array.from(named, ([filename, parts]) => {
    const extension = mime.getExtension(parts[0]?.mediaType ?? "") ?? "bin";
    const name = safeName(filename || `${artifactName(artifact)}.${extension}`);
    return {
      name: artifact.metadata?.partial === true ? `${name}.partial` : name,
      bytes: Buffer.concat(parts.map(({ content }) => Buffer.from(content?.value))),
    };
  });
}

function saveNew(folder: string, file: ReceivedFile): string {
  const { name, ext } = parse(file.name);
  for (let copy = 1; ; copy++) {
    const path = join(folder, copy === 1 ? file.name : `${name}-${copy}${ext}`);
    try {
      // "wx" also refuses a symbolic link.
      writeFileSync(path, file.bytes, { flag: "wx", mode: 0o600 });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

/** Returns the paths of the saved files. */
export function saveFiles(folder: string, files: readonly ReceivedFile[]): string[] {
  if (files.length > maxFiles) throw new Error(`The agent sent more than ${maxFiles} files; read them with --json`);
  if (files.length > 0) mkdirSync(folder, { recursive: true });
  return files.map((file) => saveNew(folder, file));
}

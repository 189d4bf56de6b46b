import { readFileSync } from "node:fs";
import { messageOf } from "../errors.js";
import { unusableFile } from "./file-error.js";

/** Decodes UTF-8 and drops the byte order mark. `file` is used only in the error message. */
export function decodeText(bytes: Uint8Array, file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw unusableFile(file, "is not UTF-8 text; save it as UTF-8");
  }
}

export function readBytes(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw unusableFile(file, `cannot be read (${messageOf(error)})`);
  }
}

export function readText(file: string): string {
  return decodeText(readBytes(file), file);
}

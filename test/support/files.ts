/** Uploads and downloads with no client of ours in between, and a look at what the store keeps. */
import { createHash, randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { openReadOnly } from "../../src/store/location.js";
import { rawHttp } from "./http.js";
import { skill } from "./skills.js";
import { locationOf } from "./store.js";

export const sha256 = (bytes: Uint8Array | string) => createHash("sha256").update(bytes).digest("hex");

/** It spans several of the store's blocks, and does not fit in a message. */
export const scan = randomBytes(2_600_001);

export const anyFile = { inputModes: ["*/*"] };

/** Gives each file back, and says what it read. */
export const copy = (id = "copy", more = {}) =>
  skill(
    id,
    async (_text, task) => {
      for (const [index, file] of task.files.entries()) {
        const { filename, mediaType, size } = file;
        const read = sha256(await buffer(file.stream()));
        await task.artifact(`seen${index || ""}`, { filename, mediaType, size, sha256: file.sha256, read });
        await task.file(`copy${index || ""}`, file.stream(), { filename, mediaType });
      }
    },
    { ...anyFile, ...more },
  );

export function filesAt(server: { https: string }, who, protocol?: "h2" | "HTTP/1.1") {
  const http = rawHttp(server.https, who, protocol);
  const plain = { "a2a-version": undefined, "content-type": undefined };
  const pathOf = (url: string) => new URL(url, server.https).pathname;
  const open = (url: string, headers = {}, method = "GET") => {
    const { out, response } = http.open(method, pathOf(url), { ...plain, ...headers });
    out.end();
    return response;
  };
  return {
    http,
    open,
    begin: (headers = {}) => http.open("POST", "/files", { ...plain, ...headers }),
    upload: (bytes: Uint8Array | string, headers = {}) =>
      http.post("/files", bytes, { ...plain, "content-type": "application/pdf", ...headers }),
    async download(url: string, headers = {}, method = "GET") {
      const { body, ...head } = await open(url, headers, method);
      const bytes = body.readableEnded ? Buffer.alloc(0) : await buffer(body);
      return { ...head, bytes, sha256: sha256(bytes) };
    },
  };
}

export const partOf = (task, name = "copy") => task.artifacts.find((each) => each.name === name).parts[0];

/** How many rows each table of files has. */
export async function fileRows(store: string) {
  const db = await openReadOnly(locationOf(store));
  const count = async (table) => (await db.selectFrom(table).select(db.fn.countAll().as("n")).execute())[0].n;
  const rows = { files: await count("files"), links: await count("task_files"), blocks: await count("file_blocks") };
  await db.destroy();
  return rows;
}

export const noFiles = { files: 0, links: 0, blocks: 0 };

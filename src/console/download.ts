/** Downloads. A file's own media type is never used, so that no browser runs it as a page of the console. */

import { Readable } from "node:stream";
import { fileIdIn, filesPath } from "../protocol/files.js";
import { type Download, downloadFile } from "../service/files.js";
import { contentDisposition } from "../transport/http/file-response.js";
import type { Site, WebContext } from "./site.js";

export function download(context: WebContext, file: Pick<Download, "filename" | "size" | "read">): Response {
  const headers = {
    "content-type": "application/octet-stream",
    "content-length": String(file.size),
    "content-disposition": contentDisposition(file.filename),
  };
  if (context.req.method === "HEAD") return context.body(null, 200, headers);
  const body = Readable.toWeb(Readable.from(file.read(), { objectMode: false }), { strategy: { highWaterMark: 1 } });
  return context.body(body as ReadableStream, 200, headers);
}

/** Returns the console's address for a file that this server keeps. */
export function storedFilePath(url: string): string {
  return `${filesPath}/${fileIdIn(url)}`;
}

export function addDownloads(site: Site): void {
  site.get(`${filesPath}/:id`, async ({ context, call, parameter }) =>
    download(context, await downloadFile(site.host, call, parameter("id"))),
  );
}

/** Sends a file over HTTP: always as an attachment, and in part if the request has a `Range`. */
import type { OutgoingHttpHeaders } from "node:http2";
import { isMediaType } from "../../protocol/files.js";
import { mediaType } from "../../protocol/parts.js";
import type { ByteRange, Download } from "../../service/files.js";
import { MalformedRequest } from "../malformed-request.js";
import type { HttpExchange } from "./exchange.js";

/** With these types, another site's page could load the file as its own script or style. */
const executableType = /script|^text\/css|wasm/i;

/** RFC 6266: a plain name for old clients, and the real one in UTF-8. */
export function contentDisposition(filename: string): string {
  const lastSegment = filename.split(/[/\\]/).at(-1) ?? "";
  const name = [...lastSegment.replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, "")].slice(-200).join("");
  if (name === "") return "attachment";
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  return `attachment; filename="${name.replace(/[^\w. -]/g, "_")}"; filename*=UTF-8''${encoded}`;
}

/** Reads one range of bytes. RFC 9110 lets a server ignore any other `Range`, and send the whole file. */
function rangeOf(header: string | undefined, size: number): ByteRange | undefined {
  const [, first = "", last = ""] = /^bytes=(\d*)-(\d*)$/i.exec(header ?? "") ?? [];
  if ((first === "" && last === "") || (first !== "" && last !== "" && Number(last) < Number(first))) return undefined;
  const start = first === "" ? Math.max(0, size - Number(last)) : Number(first);
  const end = first === "" || last === "" ? size : Math.min(size, Number(last) + 1);
  if (start < end) return { start, end };
  const codes = { http: 416, headers: { "content-range": `bytes */${size}` } };
  throw new MalformedRequest("INVALID_ARGUMENT", `Range: the file has ${size} bytes`, codes);
}

/** Answers a GET or a HEAD. If it throws after the response has begun, it has cut the response off. */
export async function sendFile(exchange: HttpExchange, file: Download): Promise<void> {
  const etag = `"${file.sha256}"`;
  const isSameFile = (exchange.header("if-range") ?? etag) === etag;
  const range = isSameFile && exchange.method === "GET" ? rangeOf(exchange.header("range"), file.size) : undefined;
  const isSafeType = isMediaType(file.mediaType) && !executableType.test(file.mediaType.replace(/;.*/, ""));
  const headers: OutgoingHttpHeaders = {
    "content-type": isSafeType ? file.mediaType : mediaType.bytes,
    "content-length": range ? range.end - range.start : file.size,
    "content-disposition": contentDisposition(file.filename),
    "content-security-policy": "default-src 'none'; sandbox",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-store",
    "accept-ranges": "bytes",
    "repr-digest": `sha-256=:${Buffer.from(file.sha256, "hex").toString("base64")}:`,
    etag,
    ...(range && { "content-range": `bytes ${range.start}-${range.end - 1}/${file.size}` }),
  };
  await exchange.pour(range ? 206 : 200, headers, exchange.method === "HEAD" ? [] : file.read(range));
}

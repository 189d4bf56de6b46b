/** `POST /files` and `GET /files/{id}`. This only translates; `service/files.ts` makes every decision. */
import { invalidField, WardenError } from "../../core/errors.js";
import { filesPath, isMediaType } from "../../protocol/files.js";
import { mediaType } from "../../protocol/parts.js";
import { downloadFile, type Upload, uploadFile } from "../../service/files.js";
import type { Gateway } from "../../service/gateway.js";
import { MalformedRequest } from "../malformed-request.js";
import { restError } from "./errors.js";
import type { HttpExchange } from "./exchange.js";
import { sendFile } from "./file-response.js";

export function isFilesPath(path: string): boolean {
  // `/files/tasks` and the like belong to REST, for a tenant that is named "files".
  return path === filesPath || /^\/files\/[\da-f.-]*$/.test(path);
}

function uploadOf(exchange: HttpExchange): Upload {
  const type = exchange.header("content-type") ?? mediaType.bytes;
  const length = exchange.header("content-length");
  // A page on another site can post a form with the browser's client certificate, but it cannot add a header.
  if (exchange.header("origin") && !exchange.header("authorization") && !exchange.header("a2a-version"))
    throw new WardenError("PERMISSION_DENIED", "An upload from a web page needs the A2A-Version header");
  if (!isMediaType(type)) throw invalidField("Content-Type", "is not a media type");
  if (/^multipart\/form-data/i.test(type))
    throw new WardenError("CONTENT_TYPE_NOT_SUPPORTED", "Send the file itself as the body, and not a form");
  if ((exchange.header("content-encoding") ?? "identity") !== "identity")
    throw new WardenError("CONTENT_TYPE_NOT_SUPPORTED", "The body must be sent without a Content-Encoding");
  return { mediaType: type, size: length === undefined ? undefined : Number(length), content: exchange.body() };
}

function withHttpStatus(error: WardenError): WardenError {
  const { reason, message, details } = error;
  if (details.metadata?.limit !== "fileBytes") return error;
  return new MalformedRequest(reason, message, { http: 413 }, details.metadata);
}

export async function serveFiles(gateway: Gateway, exchange: HttpExchange): Promise<void> {
  const { method, path } = exchange;
  const id = path.slice(filesPath.length + 1);
  const allowed = id === "" ? ["POST"] : ["GET", "HEAD"];
  const name = id === "" ? "UploadFile" : "DownloadFile";
  try {
    await gateway.transfer(name, exchange.incoming("HTTP+JSON"), async (host, call) => {
      if (!allowed.includes(method)) {
        const codes = { http: 405, headers: { allow: allowed.join(", ") } };
        throw new MalformedRequest("UNSUPPORTED_OPERATION", `This path takes ${allowed.join(" or ")}`, codes);
      }
      if (id !== "") return sendFile(exchange, await downloadFile(host, call, id));
      const file = await uploadFile(host, call, uploadOf(exchange));
      exchange.answer({ ...file }, 200, { location: file.url });
    });
  } catch (error) {
    const refusal = withHttpStatus(error as WardenError);
    exchange.refuse(refusal, restError(refusal));
  }
}

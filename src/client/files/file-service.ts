/** Uploads to one agent and downloads from it. Credentials go only to the address for files that its card gives. */
import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { z } from "zod";
import { WardenError } from "../../core/errors.js";
import { fileIdIn, isMediaType, type StoredFile } from "../../protocol/files.js";
import { mediaType } from "../../protocol/parts.js";
import { hasReason, invalidResponse } from "../call-error.js";
import type { CallOptions } from "../connection.js";
import { bodyText, connectionError, type HttpResponse, httpDispatcher } from "../links/http.js";
import { httpError } from "../links/http-errors.js";
import type { LinkTls } from "../links/link.js";
import { Tries, withRetries } from "../tries.js";

/** Where an agent takes uploads, and how large a message it takes without them. */
export interface FilesOffer {
  readonly url: string;
  /** About how many bytes of files fit in one message. */
  readonly inlineBytes: number;
}

/** What the service needs of the connection that it belongs to. */
export interface FileServiceParts {
  readonly tries: number;
  /** How long the agent may be silent. */
  readonly timeoutMs: number;
  offer(signal?: AbortSignal): Promise<FilesOffer | undefined>;
  tls(): LinkTls;
  headers(options: CallOptions): Promise<Record<string, string>>;
}

/** A file whose content is read only when it is sent. */
export interface FileSource {
  readonly filename: string;
  readonly mediaType: string;
  /** Undefined for a stream, which can be read only once. */
  readonly size?: number;
  open(): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** How far an upload or a download has got. */
export interface FileProgress {
  readonly direction: "upload" | "download";
  readonly filename: string;
  readonly bytes: number;
  /** Undefined for a stream whose length is not known. */
  readonly size: number | undefined;
}

export interface TransferOptions extends CallOptions {
  /** Called after each piece of a file that is uploaded or downloaded. */
  onProgress?(progress: FileProgress): void;
}

const maxAnswerBytes = 64 * 1024;
const uploadAnswer = z.object({ url: z.url(), sha256: z.string(), size: z.number() });

async function jsonOf(response: HttpResponse): Promise<Record<string, unknown> | undefined> {
  const text = await bodyText(response, maxAnswerBytes);
  try {
    return Object(JSON.parse(text));
  } catch {
    // A proxy's error page is not JSON. Its HTTP status is enough to build the error.
    return undefined;
  }
}

async function refusalOf(response: HttpResponse): Promise<WardenError> {
  const error = httpError((await jsonOf(response))?.error, response);
  // Sending the same file again does not get it past a limit on files.
  if (!/file/i.test(error.details.metadata?.limit ?? "")) return error;
  return new WardenError(error.reason, error.message, { ...error.details, retryAfterMs: undefined });
}

export class FileService {
  readonly #parts: FileServiceParts;

  constructor(parts: FileServiceParts) {
    this.#parts = parts;
  }

  /** Undefined if the agent takes no uploads. */
  offer(signal?: AbortSignal): Promise<FilesOffer | undefined> {
    return withRetries(this.#parts.tries, { signal }, () => this.#parts.offer(signal));
  }

  /**
   * Whether the URL names a file of this agent. A file keeps the address that the agent had when it was stored, so for
   * another address the agent is asked, at its present one, whether it has a file with that id.
   */
  async serves(url: string, options: CallOptions): Promise<boolean> {
    const id = fileIdIn(url);
    const offer = id && (await this.offer(options.signal));
    if (!offer) return false;
    const own = `${offer.url}/${id}`;
    return url === own || withRetries(this.#parts.tries, options, () => this.#exists(new URL(own), options));
  }

  async #exists(url: URL, options: CallOptions): Promise<boolean> {
    const dispatcher = httpDispatcher(this.#parts.tls());
    try {
      // A 403 says that the file is there, but is withheld from these credentials.
      const { statusCode } = await this.#request(dispatcher, url, { method: "HEAD", headers: {} }, options, [403, 404]);
      return statusCode !== 404;
    } catch (error) {
      options.signal?.throwIfAborted();
      throw connectionError(url, error);
    } finally {
      await dispatcher.destroy();
    }
  }

  /** Uploads a file, and checks that the agent has got what was read. */
  upload({ url }: FilesOffer, source: FileSource, options: TransferOptions): Promise<StoredFile> {
    const attempt = (): Promise<StoredFile> => this.#uploadOnce(new URL(url), source, options);
    return source.size === undefined ? attempt() : withRetries(this.#parts.tries, options, attempt);
  }

  async #uploadOnce(url: URL, source: FileSource, options: TransferOptions): Promise<StoredFile> {
    const { filename, size } = source;
    const hash = createHash("sha256");
    let bytes = 0;
    let sourceError: unknown;
    async function* measured(): AsyncGenerator<Uint8Array> {
      try {
        for await (const piece of source.open()) {
          bytes += piece.length;
          if (size !== undefined && bytes > size) break;
          hash.update(piece);
          yield piece;
          options.onProgress?.({ direction: "upload", filename, bytes, size });
        }
        if (size !== undefined && bytes !== size) throw new Error(`The file "${filename}" changed while it was sent`);
      } catch (error) {
        sourceError = error;
        throw error;
      }
    }
    // The message's part carries the real type, so one that an upload cannot have is not lost.
    const isUsable = isMediaType(source.mediaType) && !/^multipart\//i.test(source.mediaType);
    const type = isUsable ? source.mediaType : mediaType.bytes;
    const headers = { "content-type": type, ...(size !== undefined && { "content-length": String(size) }) };
    const dispatcher = httpDispatcher(this.#parts.tls());
    try {
      // undici takes any async iterable, although its types name only streams.
      const body = measured() as unknown as Readable;
      const response = await this.#request(dispatcher, url, { method: "POST", headers, body }, options);
      const { data: stored } = uploadAnswer.safeParse(await jsonOf(response));
      if (stored?.size === bytes && stored.sha256 === hash.digest("hex")) return stored;
      throw invalidResponse(`The agent reports another digest for "${filename}" than that of what was sent`);
    } catch (error) {
      options.signal?.throwIfAborted();
      throw sourceError ?? connectionError(url, error);
    } finally {
      await dispatcher.destroy();
    }
  }

  /**
   * Yields a file's bytes. After a break it goes on where it stopped. The last piece is held back until the digest has
   * been checked, so a reader never gets the whole of a wrong file. Of the file's URL, or of an approval's
   * `downloadPath`, only the last segment is used: the request goes to the agent's own address.
   */
  async *download(file: StoredFile, filename: string, options: TransferOptions): AsyncGenerator<Uint8Array> {
    const id = /\/([\da-f-]{36}(\.\d+)?)$/.exec(file.url)?.[1];
    const offer = await this.offer(options.signal);
    if (!id || !offer)
      throw invalidResponse(`The file "${filename}" is not one that the agent keeps, so it is not fetched`);
    const { size } = file;
    const hash = createHash("sha256");
    const isRight = (): boolean => bytes === size && hash.copy().digest("hex") === file.sha256;
    const damaged = (): Error => invalidResponse(`The file "${filename}" does not have the digest that the agent gave`);
    const tries = new Tries(this.#parts.tries, options);
    let bytes = 0;
    while (bytes < size) {
      try {
        for await (const piece of this.#piecesFrom(new URL(`${offer.url}/${id}`), bytes, options)) {
          tries.succeeded();
          bytes += piece.length;
          hash.update(piece);
          if (bytes >= size && !isRight()) throw damaged();
          options.onProgress?.({ direction: "download", filename, bytes, size });
          yield piece;
        }
        if (bytes < size) throw new WardenError("UNAVAILABLE", `The file "${filename}" ended early`);
      } catch (error) {
        if (hasReason(error, "INVALID_AGENT_RESPONSE")) throw error;
        await tries.failed(error);
      }
    }
    if (!isRight()) throw damaged();
  }

  async *#piecesFrom(url: URL, start: number, options: CallOptions): AsyncGenerator<Uint8Array> {
    const dispatcher = httpDispatcher(this.#parts.tls());
    try {
      const headers: Record<string, string> = start > 0 ? { range: `bytes=${start}-` } : {};
      const response = await this.#request(dispatcher, url, { method: "GET", headers }, options);
      // A proxy may drop the range, and the whole file then comes again.
      let toSkip = response.statusCode === 206 ? 0 : start;
      for await (const piece of response.body) {
        if (piece.length > toSkip) yield piece.subarray(toSkip);
        toSkip = Math.max(0, toSkip - piece.length);
      }
    } catch (error) {
      options.signal?.throwIfAborted();
      throw connectionError(url, error);
    } finally {
      await dispatcher.destroy();
    }
  }

  /** It follows no redirect, and throws unless the answer is a success or has an `expected` status. */
  async #request(
    dispatcher: Dispatcher,
    { origin, pathname: path }: URL,
    request: { method: string; headers: Record<string, string>; body?: Readable },
    options: CallOptions,
    expected: readonly number[] = [],
  ): Promise<HttpResponse> {
    const { timeoutMs } = this.#parts;
    const headers = { ...(await this.#parts.headers(options)), ...request.headers };
    const limits = { signal: options.signal, headersTimeout: timeoutMs, bodyTimeout: timeoutMs };
    const response = await dispatcher.request({ ...request, origin, path, headers, ...limits });
    if (response.statusCode < 300 || expected.includes(response.statusCode)) return response;
    if (response.statusCode === 401 && typeof options.token === "object")
      options.token.forget?.(headers.authorization?.slice("Bearer ".length) ?? "");
    throw await refusalOf(response);
  }
}

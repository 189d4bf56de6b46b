import { FileService, type FileServiceParts, type FileSource, type FilesOffer } from "../client/files/file-service.js";
import { newId } from "../core/id.js";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { type Attachment, attachment, inlineAttachment } from "../protocol/attachment.js";
import { pointingAt, type StoredFile, urlOf } from "../protocol/files.js";
import { mediaType } from "../protocol/parts.js";
import { partOf } from "../task/content.js";
import { sha256 } from "../task/fingerprint.js";

const offer: FilesOffer = { url: "https://stand-in.invalid/files", inlineBytes: 1024 * 1024 };

/** Keeps a stand-in's files in memory. */
export class StandInFiles extends FileService {
  readonly #kept = new Map<string, { file: StoredFile; bytes: Buffer }>();

  constructor() {
    // Every method that would use the network is replaced below.
    super({} as FileServiceParts);
  }

  override async offer(): Promise<FilesOffer> {
    return offer;
  }

  override async serves(url: string): Promise<boolean> {
    return this.#kept.has(url);
  }

  override async upload(_offer: FilesOffer, source: FileSource): Promise<StoredFile> {
    const pieces: Uint8Array[] = [];
    for await (const piece of source.open()) pieces.push(piece);
    return this.#keep(Buffer.concat(pieces));
  }

  override async *download({ url }: StoredFile): AsyncGenerator<Uint8Array> {
    yield this.#kept.get(url)?.bytes as Buffer;
  }

  /** A file that the stand-in was sent. */
  attachmentOf(part: Part): Attachment {
    const file = this.#kept.get(urlOf(part) ?? "")?.file;
    return file ? attachment(part, file, () => this.download(file)) : inlineAttachment(part);
  }

  /** The part for one of the stand-in's artifacts. A `File` becomes what `task.file` would have written. */
  async partOf(content: unknown): Promise<Part> {
    if (!(content instanceof File)) return partOf(content);
    const named = { filename: content.name, mediaType: content.type || mediaType.bytes };
    return pointingAt(named, this.#keep(Buffer.from(await content.arrayBuffer())));
  }

  #keep(bytes: Buffer): StoredFile {
    const file = { url: `${offer.url}/${newId()}`, sha256: sha256(bytes), size: bytes.length };
    this.#kept.set(file.url, { file, bytes });
    return file;
  }
}

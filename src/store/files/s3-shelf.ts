/** Keeps files in an S3-compatible service. This module is loaded only where `files` is set. */
import type { Readable } from "node:stream";
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  ListMultipartUploadsCommand,
  PutObjectCommand,
  S3Client,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { unavailable, WardenError } from "../../core/errors.js";
import { OutboundHttpsAgent } from "../../network/https-agent.js";
import type { S3Location } from "./s3-location.js";
import { type ByteRange, blocksOf, type Shelf, writeBlocks } from "./shelf.js";

/** S3 takes up to 10,000 parts, so a file can have 78 GiB. */
export const partBytes = 8 * 1024 * 1024;

/** Credentials, and whatever the location leaves out, come from the usual `AWS_…` variables and files. */
export function openS3({ endpoint, region }: S3Location): S3Client {
  const { env } = process;
  // The client's notice about future releases would put lines that are not JSON into the log.
  env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const isOtherVendor = Boolean(endpoint ?? env.AWS_ENDPOINT_URL_S3 ?? env.AWS_ENDPOINT_URL);
  return new S3Client({
    endpoint,
    region: region ?? (isOtherVendor ? env.AWS_REGION || "us-east-1" : undefined),
    forcePathStyle: isOtherVendor,
    // Not every service knows the newer checksums. The request's signature covers each part's SHA-256 anyway.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    // Each download holds a connection for as long as its reader takes, so a fixed number of them would starve others.
    requestHandler: {
      connectionTimeout: 10_000,
      socketTimeout: 120_000,
      httpAgent: { maxSockets: Infinity },
      httpsAgent: new OutboundHttpsAgent({ keepAlive: true, maxSockets: Infinity }),
    },
  });
}

function bucketFault(error: unknown): never {
  throw error instanceof WardenError ? error : unavailable("The bucket for files cannot be used; try again", error);
}

export class S3Shelf implements Shelf {
  readonly place: string;
  readonly #client: S3Client;

  constructor(client: S3Client, place: string) {
    this.place = place;
    this.#client = client;
  }

  async write(id: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const client = this.#client;
    const object = this.#objectOf(id);
    const parts: CompletedPart[] = [];
    let UploadId: string | undefined;
    const put = async (Body: Buffer): Promise<void> =>
      void (await client.send(new PutObjectCommand({ ...object, Body })));
    const putPart = async (Body: Buffer, index: number): Promise<void> => {
      if (index === 0 && Body.length < partBytes) return put(Body);
      UploadId ??= (await client.send(new CreateMultipartUploadCommand(object))).UploadId;
      const PartNumber = index + 1;
      const { ETag } = await client.send(new UploadPartCommand({ ...object, UploadId, PartNumber, Body }));
      parts.push({ PartNumber, ETag });
    };
    await writeBlocks(blocksOf(content, partBytes), (block, index) => putPart(block, index).catch(bucketFault));
    if (UploadId === undefined) return;
    const complete = new CompleteMultipartUploadCommand({ ...object, UploadId, MultipartUpload: { Parts: parts } });
    await client.send(complete).catch(bucketFault);
  }

  async *read(id: string, { start, end }: ByteRange): AsyncGenerator<Uint8Array> {
    try {
      const get = new GetObjectCommand({ ...this.#objectOf(id), Range: `bytes=${start}-${end - 1}` });
      yield* (await this.#client.send(get)).Body as Readable;
    } catch (error) {
      bucketFault(error);
    }
  }

  async remove(id: string, isWhole: boolean): Promise<void> {
    const client = this.#client;
    const object = this.#objectOf(id);
    const unfinished = new ListMultipartUploadsCommand({ Bucket: object.Bucket, Prefix: object.Key });
    const { Uploads = [] } = isWhole ? {} : await client.send(unfinished).catch(bucketFault);
    for (const { UploadId } of Uploads)
      await client.send(new AbortMultipartUploadCommand({ ...object, UploadId })).catch(bucketFault);
    await client.send(new DeleteObjectCommand(object)).catch(bucketFault);
  }

  /** Throws unless the bucket exists and the credentials may list its unfinished uploads. */
  async probe(): Promise<void> {
    const { Bucket, Key: Prefix } = this.#objectOf("");
    await this.#client.send(new ListMultipartUploadsCommand({ Bucket, Prefix, MaxUploads: 1 }));
  }

  #objectOf(id: string): { Bucket: string; Key: string } {
    const [Bucket = "", ...prefix] = this.place.slice("s3://".length).split("/");
    return { Bucket, Key: [...prefix, id].join("/") };
  }
}

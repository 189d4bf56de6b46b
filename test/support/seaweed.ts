/** SeaweedFS on loopback, as an S3 service that is not ours. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { CreateBucketCommand, ListMultipartUploadsCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { afterAll, vi } from "vitest";
import { folder } from "./folder.js";
import { sparePort } from "./ports.js";

export const hasSeaweed = spawnSync("weed", ["help"]).error === undefined;
if (!hasSeaweed && process.env.REQUIRE_SEAWEEDFS)
  throw new Error("REQUIRE_SEAWEEDFS is set, but `weed` is not on PATH");
if (!hasSeaweed) console.warn("SeaweedFS (`weed`) is not on PATH, so the tests of files in S3 are skipped.");

const [accessKey, secretKey] = ["warden-test", "warden-test-secret"];

/** With these, the vendor's client reads no profile and never asks for an instance's metadata. */
export const s3Environment = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  AWS_ACCESS_KEY_ID: accessKey,
  AWS_SECRET_ACCESS_KEY: secretKey,
  AWS_PROFILE: "",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
};

/** Starts it for one test file, with the bucket `warden`. Call it before `createWorld`, so that it outlives the servers. */
export async function startSeaweed() {
  Object.assign(process.env, s3Environment);
  const identities = [
    { name: "test", credentials: [{ accessKey, secretKey }], actions: ["Admin", "Read", "Write", "List"] },
  ];
  const path = folder({ "s3.json": JSON.stringify({ identities }) });
  const ports: Record<string, number> = {};
  for (const part of ["master", "volume", "filer", "s3"])
    for (const kind of ["port", "port.grpc"]) ports[`${part}.${kind}`] = await sparePort();
  const settings = {
    ...ports,
    dir: path,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    s3: true,
    "s3.config": "s3.json",
    "s3.port.iceberg": 0,
    "master.telemetry": false,
    "master.peers": "none",
    "master.volumeSizeLimitMB": 256,
    "volume.max": 20,
  };
  const flags = Object.entries(settings).map(([name, value]) => `-${name}=${value}`);
  const child = spawn("weed", ["server", ...flags], { cwd: path, stdio: "ignore" });
  const exited = once(child, "close");
  const endpoint = `http://127.0.0.1:${ports["s3.port"]}`;
  const client = new S3Client({ endpoint, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
  afterAll(async () => {
    client.destroy();
    child.kill("SIGKILL");
    await exited;
  });
  const Bucket = "warden";
  await vi.waitFor(() => client.send(new CreateBucketCommand({ Bucket })), { timeout: 90_000, interval: 200 });
  return {
    location: (prefix: string) => `s3://${Bucket}/${prefix}?endpoint=${endpoint}`,
    /** The keys of the objects and of the unfinished uploads under a prefix. */
    async keys(Prefix: string) {
      const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket, Prefix }));
      const { Uploads = [] } = await client.send(new ListMultipartUploadsCommand({ Bucket, Prefix }));
      return [...Contents, ...Uploads].map(({ Key }) => Key).filter((key) => !key?.endsWith("/"));
    },
  };
}

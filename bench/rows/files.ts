/** A large file in and out, beside a bare HTTPS server, and what it does to small calls. */
import { equal } from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import type { ClientRequest, IncomingMessage } from "node:http";
import { request } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../src/core/manifest.js";
import { figure, megabytes, percentile } from "../figures.js";
import { echoCalls } from "../load/calls.js";
import { drive } from "../load/drive.js";
import { connectionCount, GrpcClient } from "../load/grpc.js";
import { atLeast, atMost, type Report, under } from "../report.js";
import { startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { type Server, serverName, startServer } from "../rig/server.js";

const block = randomBytes(1024 * 1024);

function open(rig: Rig, { ports }: Server, method: string, path: string, more = {}): ClientRequest {
  const headers = { authorization: `Bearer ${rig.tokenOf(0)}`, ...more };
  return request({ ...rig.clientTls, host: "127.0.0.1", port: ports.https, method, path, headers, agent: false });
}

/** Uploads a file and downloads it again. Returns how long each took, in milliseconds. */
async function inAndOut(
  rig: Rig,
  server: Server,
  blocks: Buffer[],
  sha256: string,
): Promise<{ up: number; down: number }> {
  const start = performance.now();
  const upload = open(rig, server, "POST", "/files", { "content-length": blocks.length * block.length });
  const [[answer]] = await Promise.all([once(upload, "response"), pipeline(blocks, upload)]);
  equal(answer.statusCode, 200);
  const { url } = (await json(answer)) as { url: string };
  const middle = performance.now();
  const [content] = (await once(open(rig, server, "GET", new URL(url).pathname).end(), "response")) as [
    IncomingMessage,
  ];
  const hash = createHash("sha256");
  for await (const piece of content) hash.update(piece);
  equal(hash.digest("hex"), sha256);
  return { up: middle - start, down: performance.now() - middle };
}

/** Repeats `sample` until `work` is done, and returns all that it gave. */
async function during(work: Promise<unknown>, sample: () => Promise<number[]>): Promise<number[]> {
  let isDone = false;
  const done = work.finally(() => {
    isDone = true;
  });
  const sampling = async (): Promise<number[]> => {
    const samples: number[][] = [];
    while (!isDone) samples.push(await sample());
    return samples.flat();
  };
  return (await Promise.all([sampling(), done]))[0];
}

export async function largeFile(rig: Rig, report: Report): Promise<void> {
  const blocks = Array<Buffer>(rig.quick ? 16 : 1024).fill(block);
  const sha256 = blocks.reduce((hash, each) => hash.update(each), createHash("sha256")).digest("hex");
  const work = `A file of ${figure(blocks.length)} MiB`;
  const bareArguments = [packageFile("bench/dist/bench/servers/bare-files.js"), join(rig.newFolder(), "file")];
  const bare = await startServer(rig, serverName.https, bareArguments);
  const ours = await startOurs(rig);
  const calls = echoCalls(rig, await GrpcClient.open(rig, ours));
  const smallCalls = (seconds: number): Promise<number[]> =>
    drive(calls, { inFlight: connectionCount, calls: connectionCount, seconds });

  const before = (await ours.probe()).residentBytes;
  const resident = async (): Promise<number[]> => [(await sleep(50, ours).then((each) => each.probe())).residentBytes];
  const moving = inAndOut(rig, ours, blocks, sha256);
  const extra = megabytes(Math.max(...(await during(moving, resident))) - before);
  report.goal({ work: `${work} in and out, extra memory`, samples: [extra], unit: " MB", must: under(100, " MB") });

  const [our, their] = [await moving, await inAndOut(rig, bare, blocks, sha256)];
  const speed = (ms: number): string => `${figure(megabytes(blocks.length * block.length) / (ms / 1000))} MB/s`;
  for (const [way, key] of [
    ["in", "up"],
    ["out", "down"],
  ] as const) {
    const title = `${work} ${way}, speed against bare HTTPS (${speed(our[key])} and ${speed(their[key])})`;
    report.goal({ work: title, samples: [their[key] / our[key]], unit: "×", must: atLeast(0.5, "×") });
  }

  const seconds = rig.quick ? 0.2 : 5;
  await smallCalls(seconds);
  const usual = percentile(await smallCalls(seconds), 0.99);
  const beside = percentile(await during(inAndOut(rig, ours, blocks, sha256), () => smallCalls(seconds / 5)), 0.99);
  const title = `${work} in and out, p99 of small calls against the usual (${figure(beside)} ms and ${figure(usual)} ms)`;
  report.goal({ work: title, samples: [beside / usual], unit: "×", must: atMost(2, "×") });
}

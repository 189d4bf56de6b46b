/** A measured server: a child process of plain JavaScript on the servers' core. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { pathToFileURL } from "node:url";
import { packageFile } from "../../src/core/manifest.js";
import type { Question, Usage } from "../servers/probe.js";
import { Collector, receive } from "./collector.js";
import type { Rig } from "./rig.js";

export const serverName = {
  ours: "a2a-warden",
  bare: "bare SDK",
  assembled: "assembled SDK",
  https: "bare HTTPS",
} as const;

export interface Server {
  readonly name: (typeof serverName)[keyof typeof serverName];
  readonly ports: { readonly grpc: number; readonly https: number };
  readonly collector: Collector;
  probe(question?: Question): Promise<Usage>;
  /** Lets it shut down in order, which exports its last spans. */
  stop(): Promise<void>;
}

/** Nothing is inherited, so no setting of the shell changes a result or sends telemetry elsewhere. */
export function environment(rig: Rig): NodeJS.ProcessEnv {
  return {
    PATH: process.env.PATH,
    NODE_ENV: "production",
    NODE_EXTRA_CA_CERTS: join(rig.folder, "ca.pem"),
    OTEL_NODE_RESOURCE_DETECTORS: "env",
  };
}

export async function startServer(rig: Rig, name: Server["name"], args: readonly string[]): Promise<Server> {
  const collector = new Collector();
  const env = { ...environment(rig), OTEL_EXPORTER_OTLP_ENDPOINT: await receive(rig.defer, collector.listener) };
  const probe = pathToFileURL(packageFile("bench/dist/bench/servers/probe.js")).href;
  const child = spawn(...rig.cores.node(["--import", probe, ...args]), {
    cwd: rig.folder,
    env,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  const exited = once(child, "close");
  const ended = exited.then(([code, signal]) => Promise.reject(new Error(`${name} ended with ${code ?? signal}`)));
  rig.defer(() => child.kill("SIGKILL") && exited);

  const listening = new Promise<Server["ports"]>((resolve) => {
    createInterface(child.stderr as Readable).on("line", (line) => {
      if (line.includes('"ports":')) resolve(JSON.parse(line).ports);
      else if (!line.startsWith('{"level":30')) console.error(`${name}: ${line}`);
    });
  });
  return {
    name,
    ports: await Promise.race([listening, ended]),
    collector,
    async probe(question = { ask: "usage" }): Promise<Usage> {
      child.send(question, () => {});
      return (await Promise.race([ended, once(child, "message")]))[0];
    },
    async stop(): Promise<void> {
      child.kill("SIGTERM");
      await exited;
    },
  };
}

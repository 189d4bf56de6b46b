/** `warden dev`: serves an agent in a sandbox, and restarts it whenever its code or configuration changes. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Closers } from "../core/closers.js";
import { messageOf } from "../core/errors.js";
import { repeat } from "../core/repeat.js";
import { watchFiles } from "../core/watch-files.js";
import type { Agent } from "../skill/agent.js";
import { onScreen } from "../telemetry/waterfall.js";
import { lockCertFolder } from "./cert-folder.js";
import { Deployment } from "./deployment.js";
import type { DevFile } from "./dev-file.js";
import { freePort } from "./free-port.js";
import { exampleConfig, loadProject } from "./project.js";
import type { Ports } from "./sandbox.js";

export interface DevOptions {
  /** By default ./warden.yaml, or else the example. */
  readonly config?: string;
  readonly grpcPort?: number;
  readonly httpsPort?: number;
}

export interface DevListener {
  reloaded(agent: Agent): void;
  refused(why: string): void;
}

export interface DevServer extends DevFile {
  readonly agent: Agent;
  readonly ports: Ports;
  close(): Promise<void>;
}

const portOf = (address: string): number => Number(address.split(":").at(-1));

export async function startDev(options: DevOptions, listener: DevListener): Promise<DevServer> {
  const configFile = options.config ?? (existsSync("warden.yaml") ? "warden.yaml" : exampleConfig);
  const certFolder = resolve("certs");
  const watches = new Map<string, () => void>();
  let changed = false;
  const watch = (file: string): void => {
    if (!watches.has(file))
      watches.set(
        file,
        watchFiles([file], () => (changed = true)),
      );
  };
  const unwatch = (files: Iterable<string>): void => {
    for (const file of files) {
      watches.get(file)?.();
      watches.delete(file);
    }
  };
  const { defer, close } = new Closers();
  defer(() => unwatch(watches.keys()));

  try {
    const project = await loadProject(configFile, watch);
    const { config, agent, devFile } = project;
    defer(lockCertFolder(certFolder));
    const ports = {
      grpc: await freePort(options.grpcPort ?? portOf(config.listen.grpc)),
      https: await freePort(options.httpsPort ?? portOf(config.listen.https)),
    };
    const deployment = new Deployment(certFolder, ports, onScreen());
    defer(() => deployment.close());
    await deployment.deploy(project);

    const reload = async (): Promise<void> => {
      if (!changed) return;
      changed = false;
      const unused = new Set(watches.keys());
      const next = await loadProject(configFile, (file) => {
        unused.delete(file);
        watch(file);
      });
      unwatch(unused);
      await deployment.deploy(next);
      listener.reloaded(next.agent);
    };
    defer(repeat(100, reload, (error) => listener.refused(messageOf(error))));
    return { ...devFile, agent, ports, close };
  } catch (error) {
    await close();
    throw error;
  }
}

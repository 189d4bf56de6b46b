/** `warden dev`: serves an agent in a sandbox, and restarts it whenever its code or configuration changes. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Closers } from "../core/closers.js";
import { watchFiles } from "../core/config/watch-files.js";
import { messageOf } from "../core/errors.js";
import { repeat } from "../core/time/repeat.js";
import type { Config } from "../server/config.js";
import type { Agent } from "../skill/agent.js";
import { onScreen } from "../telemetry/waterfall.js";
import { lockCertFolder } from "./cert-folder.js";
import { Deployment } from "./deployment.js";
import type { DevFile } from "./dev-file.js";
import { freePort } from "./free-port.js";
import { exampleConfig, loadProject } from "./project.js";
import { localConsole, type Ports } from "./sandbox.js";

export interface DevOptions {
  /** By default ./warden.yaml, or else the example. */
  readonly config?: string;
  readonly grpcPort?: number;
  readonly httpsPort?: number;
  readonly consolePort?: number;
}

export interface DevListener {
  reloaded(agent: Agent): void;
  refused(why: string): void;
}

export interface DevServer extends DevFile {
  readonly agent: Agent;
  readonly ports: Ports;
  /** Absent for an agent that takes no tokens, because nobody could sign in. */
  readonly consoleUrl?: string;
  close(): Promise<void>;
}

const portOf = (address: string): number => Number(address.split(":").at(-1));

/** The console takes any free port unless it is given one, so that it never keeps a second `warden dev` from starting. */
function consolePortOf({ consolePort, httpsPort }: DevOptions, config: Config): Promise<number> {
  if (consolePort !== undefined) return freePort(consolePort);
  const usual = httpsPort === undefined ? portOf(config.console?.listen ?? config.listen.https) : 0;
  return freePort(config.console || usual === 0 ? usual : usual + 1).catch(() => freePort());
}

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
      console: await consolePortOf(options, config),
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
    return { ...devFile, agent, ports, consoleUrl: localConsole(config, ports)?.url, close };
  } catch (error) {
    await close();
    throw error;
  }
}

import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type RunningServer, serve } from "../server/server.js";
import { type StartedTelemetry, startTelemetry, type TelemetryOptions } from "../telemetry/start.js";
import { devConsole } from "./console/dev-console.js";
import { standInProviders } from "./console/stand-in-consent.js";
import { freePort } from "./free-port.js";
import { localRegistry } from "./local-registry.js";
import type { DevAgent, Project } from "./project.js";
import { audiencesOf, type Ports, type Sandbox, startSandbox, urlOf } from "./sandbox.js";

/**
 * Serves one version of a project at a time, on the same ports. The CA and issuer are kept until the callers change.
 */
export class Deployment {
  readonly #folder: string;
  readonly #ports: Ports;
  readonly #screen: TelemetryOptions;
  /** By the agent's name, so that each agent's spans have its own service name. */
  readonly #telemetry = new Map<string, StartedTelemetry>();
  readonly #calleePorts = new Map<string, Ports>();
  readonly #servers: RunningServer[] = [];
  #sandbox: Sandbox | undefined;
  #project: Project | undefined;

  constructor(folder: string, ports: Ports, screen: TelemetryOptions) {
    this.#folder = folder;
    this.#ports = ports;
    this.#screen = screen;
  }

  /** Replaces the running version. If `next` fails to start, the previous version is restarted. */
  async deploy(next: Project): Promise<void> {
    const before = this.#project;
    await this.#start(next).catch(async (error) => {
      if (before) await this.#start(before);
      throw error;
    });
  }

  async close(): Promise<void> {
    await this.#stopServers();
    await this.#sandbox?.issuer.close();
    await Promise.all(Array.from(this.#telemetry.values(), (telemetry) => telemetry.close()));
  }

  async #stopServers(): Promise<void> {
    for (const server of this.#servers.splice(0).reverse()) await server.close();
  }

  async #start(project: Project): Promise<void> {
    const { callers } = project.devFile;
    await this.#stopServers();
    if (!this.#sandbox || !isDeepStrictEqual(callers, this.#project?.devFile.callers)) {
      await this.#sandbox?.issuer.close();
      this.#sandbox = await startSandbox(callers);
    }
    this.#project = project;
    const sandbox = this.#sandbox;
    const urls = new Map<string, string>();
    for (const name of project.callees.keys()) urls.set(name, urlOf(await this.#portsOf(name)));

    const start = async (
      { config, agent, devFile, entries }: DevAgent,
      folder: string,
      ports: Ports,
    ): Promise<void> => {
      const registry = entries && localRegistry(entries, urls);
      const served = await sandbox.admit(config, { folder, ports, workload: devFile.workload, registry });
      const telemetry = this.#telemetry.get(agent.name) ?? (await startTelemetry(agent, this.#screen));
      this.#telemetry.set(agent.name, telemetry);
      const additions = devConsole(sandbox, served, ports, { callers, try: devFile.try });
      const standIn = standInProviders(sandbox.issuer, audiencesOf(served)[0] ?? "", callers);
      this.#servers.push(await serve(served, { agent, telemetry, console: additions, standIn }));
    };
    for (const [name, callee] of project.callees) {
      await start(callee, join(this.#folder, "agents", name), await this.#portsOf(name));
    }
    await start(project, this.#folder, this.#ports);
  }

  async #portsOf(callee: string): Promise<Ports> {
    const ports = this.#calleePorts.get(callee) ?? {
      grpc: await freePort(),
      https: await freePort(),
      console: await freePort(),
    };
    this.#calleePorts.set(callee, ports);
    return ports;
  }
}

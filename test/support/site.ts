import { spawn } from "node:child_process";
import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll } from "vitest";
import { stringify } from "yaml";
import { readConfig } from "../../src/server/config.js";
import { openAudit } from "../../src/server/open-audit.js";
import { serve } from "../../src/server/server.js";
import { type Binding, connect } from "./caller.js";
import { projectRoot, wardenCommand } from "./command.js";
import { folder } from "./folder.js";
import { startProvider, type TokenOptions } from "./oidc.js";
import { createPki } from "./pki.js";
import { quietTelemetry } from "./telemetry.js";

export const policy = {
  skills: `p, *, *, *, *, allow, -
p, *, *, role:interns, staff-*, deny, -
p, *, *, *, stepped-up*, deny, acr:mfa
p, *, *, *, signed-off*, deny, approval:counsel
`,
  data: `p, acme, *, *, docs/*, *, restricted, allow, -
p, acme, *, *, docs/*, *, confidential, deny, scope:docs.confidential
p, acme, *, *, docs/*, *, restricted, deny, approval:counsel
p, acme, *, *, docs/hr/*, *, public, deny, role:hr
p, acme, *, *, payments/*, pay, public, allow, -
p, acme, *, *, payments/*, pay, public, deny, approval:counsel
p, acme, *, *, payments/large/*, pay, public, deny, approval:finance
p, *, *, role:operators, tasks/*, *, public, allow, -
`,
  roles: ["counsel", "finance", "hr", "interns", "operators"]
    .map((role) => `g, group:corp/${role}, role:${role}, *\n`)
    .join(""),
  classifications: "g2, internal, public\ng2, confidential, internal\ng2, restricted, confidential\n",
};

/** An approver. The policy asks for the scope on every action of a confidential document, so approving takes it too. */
export const counsel = { groups: ["counsel"], scope: "docs.confidential" };

export interface Credentials extends TokenOptions {
  /** The last part of the certificate's SPIFFE id; `sales` by default. */
  workload?: string;
  binding?: Binding;
  /** In place of a token from the provider. */
  token?: string;
  headers?: Record<string, string>;
}

/** A CA and an OIDC provider for one test file. Whatever it starts is stopped when the file ends. */
export async function createWorld(providerOptions?: Parameters<typeof startProvider>[1]) {
  const pki = await createPki();
  const provider = await startProvider(pki, providerOptions);
  const closers: (() => unknown)[] = [() => provider.close()];
  afterAll(async () => {
    await Promise.all(closers.map((close) => close()));
  });
  const certificates = new Map<string, ReturnType<typeof pki.workload>>();
  const certificateOf = (name: string) => {
    if (!certificates.has(name)) certificates.set(name, pki.workload(`spiffe://acme.test/${name}`));
    return certificates.get(name) as ReturnType<typeof pki.workload>;
  };

  function reachable(ports: { grpc: number; https: number }) {
    const addresses = { grpc: `localhost:${ports.grpc}`, https: `https://localhost:${ports.https}` };
    return {
      ...addresses,
      /** The official client, as this user. */
      async as(user: string, { workload = "sales", binding = "GRPC", token, headers, ...claims }: Credentials = {}) {
        const [tls, bearer] = await Promise.all([
          certificateOf(workload),
          token ?? provider.token({ user, ...claims }),
        ]);
        return connect(addresses, { tls, token: bearer, binding, headers });
      },
    };
  }

  /** A folder with a configuration, a policy and a store. Several servers can follow each other on it. */
  function site({
    config = {},
    files = {},
    ...rules
  }: Partial<typeof policy> & { config?: object; files?: Record<string, string> } = {}) {
    const policyFiles = Object.entries({ ...policy, ...rules }).map(([name, text]) => [`policies/${name}.csv`, text]);
    const path = folder({ ...Object.fromEntries(policyFiles), "node_modules/.keep": "", ...files });
    symlinkSync(projectRoot, join(path, "node_modules/a2a-warden"));
    symlinkSync(join(projectRoot, "node_modules/zod"), join(path, "node_modules/zod"));
    const configFile = join(path, "warden.yaml");
    const settings = {
      agent: "./agent.js",
      listen: { grpc: "127.0.0.1:0", https: "127.0.0.1:0" },
      tls: { cert: pki.server.certFile, key: pki.server.keyFile, clientCa: pki.caFile },
      issuers: { corp: { url: provider.url, audience: "legal", ca: pki.caFile } },
      policies: "policies",
      store: "sqlite:data/warden.db",
      ...config,
    };
    writeFileSync(configFile, stringify(settings));

    return {
      path,
      configFile,
      writePolicy: (name: keyof typeof policy, text: string) => writeFileSync(join(path, `policies/${name}.csv`), text),
      async audit(filter = {}) {
        const reader = await openAudit(readConfig(configFile));
        const records: any[] = [];
        for await (const record of reader.list(filter)) records.push(record);
        await reader.close();
        return records;
      },

      /** Serves `agent` in this process. */
      async serve(agent, telemetry = quietTelemetry(), faults = undefined) {
        const server = await serve(readConfig(configFile), { agent, telemetry, faults });
        closers.push(server.close);
        return { ...reachable(server.ports), logs: telemetry.logs, close: server.close };
      },

      /** Runs the built command on the agent that the configuration names. */
      async spawn(env: Record<string, string> = {}) {
        const child = spawn(process.execPath, [wardenCommand, "serve", "--config", configFile], {
          env: { ...process.env, ...env },
          stdio: ["ignore", "inherit", "pipe"],
        });
        const exited = once(child, "close").then(([code, signal]) => code ?? signal);
        const stop = (signal: NodeJS.Signals = "SIGKILL") => {
          child.kill(signal);
          return exited;
        };
        closers.push(stop);
        const logs: any[] = [];
        const ports = await new Promise<{ grpc: number; https: number }>((resolve, reject) => {
          createInterface(child.stderr).on("line", (line) => {
            logs.push(line.startsWith("{") ? JSON.parse(line) : { msg: line });
            if (logs.at(-1).ports) resolve(logs.at(-1).ports);
          });
          exited.then((code) => reject(new Error(`exit ${code}: ${logs.map(({ msg }) => msg).join("\n")}`)));
        });
        return { ...reachable(ports), logs, child, exited, stop };
      },
    };
  }

  return { pki, provider, certificateOf, site };
}

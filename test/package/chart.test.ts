/** The Helm chart: its volumes are laid out as a kubelet would, and a server starts from what it renders. */
import { execFile, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { cardKeysFile, openCardKeys } from "../../src/store/keys/card-keys.js";
import { stateOf } from "../support/caller.js";
import { projectRoot } from "../support/command.js";
import { folder } from "../support/folder.js";
import { hasPostgres, usePostgres } from "../support/postgres.js";
import { createWorld, policy } from "../support/site.js";
import { statusOf } from "../support/troubled.js";

const hasHelm = spawnSync("helm", ["version"]).status === 0;
if (!hasHelm && process.env.REQUIRE_HELM) throw new Error("Helm is not installed, and REQUIRE_HELM is set");
if (!hasHelm) console.warn("SKIPPED: the chart's tests, because no helm was found. Install Helm to run them.");

const postgres = await usePostgres();
const world = await createWorld();
const least = { image: "notes:1", policy, secrets: { database: "database", keys: "keys", tls: "tls" } };

async function render(values: object) {
  const file = join(folder({ "values.yaml": stringify({ ...least, ...values }) }), "values.yaml");
  const { stdout } = await promisify(execFile)("helm", [
    "template",
    "notes",
    `${projectRoot}chart`,
    "-n",
    "agents",
    "-f",
    file,
  ]);
  const objects = parseAllDocuments(stdout).map((document) => document.toJS());
  const maps = Object.fromEntries(
    objects.filter(({ kind }) => kind === "ConfigMap").map(({ metadata, data }) => [metadata.name, data]),
  );
  const { template } = objects.find(({ kind }) => kind === "Deployment").spec;
  const service = objects.find(({ kind }) => kind === "Service").spec;
  return { maps, service, template, pod: template.spec, config: parse(maps["notes-config"]["warden.yaml"]) };
}

describe.skipIf(!hasHelm)("the chart", () => {
  test.skipIf(!hasPostgres)("renders what a server starts from, passes its probes with and serves by", async () => {
    const corp = { url: world.provider.url, audience: "legal", ca: "/etc/warden/secrets/issuer/ca.pem" };
    const { maps, pod, config } = await render({
      config: { agent: "/app/agent.mjs", issuers: { corp }, limits: { messageBytes: 4_000_000 } },
      secrets: { ...least.secrets, extra: ["issuer"] },
    });
    const keys = folder();
    openCardKeys(keys);
    const secrets = {
      database: { url: await postgres.database() },
      keys: {
        "store.key": randomBytes(32).toString("hex"),
        "card-keys.json": readFileSync(cardKeysFile(keys), "utf8"),
      },
      tls: { "tls.crt": world.pki.server.cert, "tls.key": world.pki.server.key, "ca.crt": world.pki.ca },
      issuer: { "ca.pem": world.pki.ca },
    };
    const site = world.site({
      files: {
        "app/agent.mjs": `import { defineAgent, defineSkill } from "a2a-warden";
          const idle = defineSkill({ id: "idle", description: "Idles.", targets: () => [], run() {} });
          export default defineAgent({ name: "Notes", description: "Idles.", version: "1.0.0", skills: [idle] });`,
      },
    });
    const [{ args, env, volumeMounts, ports, startupProbe, readinessProbe, livenessProbe }] = pod.containers;
    for (const { name, mountPath } of volumeMounts) {
      const { configMap, secret } = pod.volumes.find((volume) => volume.name === name);
      mkdirSync(site.path + mountPath, { recursive: true });
      for (const [file, text] of Object.entries<string>(maps[configMap?.name] ?? secrets[secret?.secretName] ?? {}))
        writeFileSync(join(site.path, mountPath, file), text);
    }
    for (const { name, containerPort } of ports) expect(config.listen[name]).toBe(`0.0.0.0:${containerPort}`);
    expect(config.publish).toEqual({ grpc: "notes.agents.svc:50051", https: "notes.agents.svc:8443" });

    // The site's folder stands for the container's root, and the server listens on loopback.
    const rendered = readFileSync(site.path + args.at(-1), "utf8");
    const moved = rendered.replaceAll(": /", `: ${site.path}/`).replace(/0\.0\.0\.0:\d+/g, "127.0.0.1:0");
    writeFileSync(site.configFile, moved);
    const variables = env.map(({ name, valueFrom: { secretKeyRef } }) => [
      name,
      secrets[secretKeyRef.name][secretKeyRef.key],
    ]);
    const server = await site.spawn(Object.fromEntries(variables));
    for (const { httpGet } of [startupProbe, readinessProbe, livenessProbe]) {
      expect(httpGet).toMatchObject({ port: "https", scheme: "HTTPS" });
      await expect.poll(() => statusOf(world, server, httpGet.path)).toBe(200);
    }
    expect(stateOf(await (await server.as("sam")).send("idle"))).toBe("COMPLETED");
    expect(await server.stop("SIGTERM")).toBe(0);
  });

  test("fits the grace period to the drain, and replaces pods for a new configuration but not for a new policy", async () => {
    const [usual, slow, edited] = await Promise.all(
      [{}, { config: { limits: { drainSeconds: 90.5 } } }, { policy: { ...policy, roles: '# "a"\r\n' } }].map(render),
    );
    expect([usual, slow].map(({ pod }) => pod.terminationGracePeriodSeconds)).toEqual([35, 106]);
    expect(slow.template.metadata).not.toEqual(usual.template.metadata);
    expect(edited.template).toEqual(usual.template);
    expect(edited.maps["notes-policy"]["roles.csv"]).toBe('# "a"\r\n');
  });

  test("behind a sidecar it needs no certificate, and probes without TLS", async () => {
    const { config, pod } = await render({
      config: { identity: { forwardedBy: "Sidecar" }, publish: { grpc: "a.test:443", https: "a.test:443" } },
      secrets: { ...least.secrets, tls: "" },
    });
    expect(config.tls).toBeUndefined();
    expect(pod.containers[0].readinessProbe.httpGet.scheme).toBe("HTTP");
  });

  test("the Service reaches the console", async () => {
    const { pod, service } = await render({ config: { console: { listen: "0.0.0.0:9443" } } });
    expect(pod.containers[0].ports).toContainEqual({ name: "console", containerPort: 9443 });
    expect(service.ports).toContainEqual(expect.objectContaining({ port: 9443, targetPort: "console" }));
  });

  test("takes a CA for each trust domain in place of its own", async () => {
    const clientCa = { "acme.test": "/etc/warden/tls/acme.crt" };
    const { config } = await render({ config: { tls: { clientCa } } });
    expect(config.tls).toEqual({ cert: "/etc/warden/tls/tls.crt", key: "/etc/warden/tls/tls.key", clientCa });
  });

  test.each([
    [{ image: "" }, "Set image"],
    [{ image: { repository: "notes" } }, /image.*string/],
    [{ replicaCount: 5 }, "replicaCount"],
    [{ config: { listen: { https: "127.0.0.1:8443" } } }, "Leave config.listen.https out"],
    [{ config: { console: { listen: "127.0.0.1:9443" } } }, "config.console.listen must be"],
    [{ config: { identity: { forwardedBy: "sidecar" } } }, "Set config.publish"],
    [{ policy: { ...policy, data: "" } }, "Set policy.data"],
    [{ secrets: { ...least.secrets, keys: "" } }, "Set secrets.keys"],
    [{ config: { limits: { drainSeconds: "${DRAIN}" } } }, "drainSeconds must be a number"],
  ])("says what is missing: %#", async (values, words) => {
    await expect(render(values)).rejects.toThrow(words);
  });
});

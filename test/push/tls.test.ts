/** Webhooks to HTTPS receivers. Node reads its CAs when it starts, so the servers here are processes. */
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { afterAll, expect, test } from "vitest";
import { message } from "../support/caller.js";
import { createPki } from "../support/pki.js";
import { createWorld } from "../support/site.js";

const agent = `import { defineAgent, defineSkill } from "a2a-warden";
const skills = [defineSkill({ id: "idle", description: "Does nothing.", targets: () => [], run() {} })];
export default defineAgent({ name: "Idle", description: "For tests.", version: "1.0.0", skills });
`;

async function startReceiver(certificate: { cert: string; key: string }) {
  const authorizations: unknown[] = [];
  const server = createServer(certificate, (request, response) => {
    authorizations.push(request.headers.authorization);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  return { origin: `https://localhost:${(server.address() as AddressInfo).port}`, authorizations };
}

const [world, hooks] = [await createWorld(), await createPki("Hooks CA")];
const day = 86_400_000;
const lapsed = { notBefore: new Date(Date.now() - 2 * day), notAfter: new Date(Date.now() - day) };
const receivers = {
  good: await startReceiver(hooks.server),
  "from the CA of the server's callers": await startReceiver(world.pki.server),
  expired: await startReceiver(await hooks.newServer(undefined, lapsed)),
  "for another name": await startReceiver(await hooks.issue({ commonName: "other.acme.test", uses: ["serverAuth"] })),
};

async function start(env: Record<string, string>) {
  const push = { allow: Object.values(receivers).map(({ origin }) => origin) };
  const config = { agent: "./agent.mjs", push, limits: { webhookAttempts: 1 } };
  const site = world.site({ config, files: { "agent.mjs": agent } });
  const sam = await (await site.spawn(env)).as("sam");
  /** Runs a task with a webhook, and returns a function that gives why the webhook was given up, if it was. */
  return async ({ origin }: { origin: string }, credentials = "secret") => {
    const taskPushNotificationConfig = { url: origin, authentication: { scheme: "Bearer", credentials } };
    const { id } = await sam.request({ message: message("idle"), configuration: { taskPushNotificationConfig } });
    return async () => (await site.audit({ taskId: id })).find(({ kind }) => kind === "webhook")?.reason;
  };
}

const [byDefault, withExtraCa, withOwnRoots] = await Promise.all([
  start({}),
  start({ NODE_EXTRA_CA_CERTS: hooks.caFile }),
  start({ NODE_OPTIONS: "--use-openssl-ca", SSL_CERT_FILE: hooks.caFile }),
]);

test.each([
  ["the machine trusts", withOwnRoots, "machine"],
  ["NODE_EXTRA_CA_CERTS names", withExtraCa, "extra"],
])("a receiver under a CA that %s gets the events", async (_name, notify, credentials) => {
  await notify(receivers.good, credentials);
  await expect
    .poll(() => receivers.good.authorizations.filter((each) => each === `Bearer ${credentials}`))
    .toHaveLength(2);
});

const untrusted = /SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_VERIFY_LEAF_SIGNATURE/;

test.each([
  ["good", untrusted, byDefault],
  ["from the CA of the server's callers", untrusted, withExtraCa],
  ["expired", /CERT_HAS_EXPIRED/, withExtraCa],
  ["for another name", /ERR_TLS_CERT_ALTNAME_INVALID/, withExtraCa],
])("a certificate (%s) that fails with %s gets no request", async (name, code, notify) => {
  await expect.poll(await notify(receivers[name])).toMatch(code);
  expect(receivers[name].authorizations).not.toContain("Bearer secret");
});

import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { Undelivered } from "../../src/client/call-error.js";
import { connect } from "../../src/client/index.js";
import { bindings } from "../../src/client/links/link.js";
import { connectTo, readRegistry } from "../../src/client/registry.js";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { startProxy } from "../support/proxy.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { createWorld } from "../support/site.js";
import { agentOf, readsDoc, skill } from "../support/skills.js";

const world = await createWorld({
  audience: "other",
  clients: { sales: { uri: "spiffe://acme.test/sales", scopes: ["docs.confidential"] } },
});
const { pki } = world;
const sales = await world.certificateOf("sales");
const workload = "spiffe://acme.test/plain";
const [plain, impostor, sidecar] = await Promise.all([
  startSdkAgent({ tls: await pki.newServer(workload) }),
  startSdkAgent({ tls: await pki.newServer(`${workload}-not`) }),
  startSdkAgent(),
]);
afterAll(() => Promise.all([plain, impostor, sidecar].map((agent) => agent.close())));
const legal = await world.site().serve(
  agentOf(
    skill("read", ({ name }, task) => task.artifact("doc", name), { ...readsDoc, tags: ["Contracts"] }),
    skill("scan", () => {}, { inputModes: ["image/*"], outputModes: ["application/pdf"] }),
  ),
);
const https = tlsFetch({ ca: pki.ca });
const legalKeys = await (await https.fetch(`${legal.https}/.well-known/jwks.json`)).text();
await https.close();

const owned = { team: "Platform", contact: "platform@acme.test", classification: "internal" };
const fileOf = (text: string, files = {}) =>
  join(folder({ "registry.yaml": text, "legal.json": legalKeys, ...files }), "registry.yaml");
const registryOf = (agents: Record<string, object>) =>
  fileOf(
    stringify({
      agents: Object.fromEntries(Object.entries(agents).map(([name, entry]) => [name, { ...owned, ...entry }])),
    }),
  );
function open(entry: object, tls: object = sales) {
  const connection = connectTo(readRegistry(registryOf({ it: entry })).get("it"), tls);
  onTestFinished(() => connection.close());
  return connection;
}

describe("the file", () => {
  const text = `agents:
  legal:
    url: https://\${HOST}:8443
    workload: spiffe://acme.test/legal
    signer: legal.json
    audience: legal
    scopes: contracts.confidential
    team: Legal engineering
    contact: "#legal-eng"
    access: https://access.acme.test/legal
    serviceLevel: { tries: 3, promise: 99.9% in office hours }
    classification: confidential
    retires: 2031-06-30
`;

  test("gives every field, however it was saved", () => {
    for (const saved of [text, `\ufeff${text.replaceAll("\n", " \r\n")}`]) {
      expect(readRegistry(fileOf(saved), { HOST: "legal.acme.test" }).get("legal")).toEqual({
        name: "legal",
        line: 2,
        url: "https://legal.acme.test:8443",
        hosts: [],
        baseScopes: [],
        workload: "spiffe://acme.test/legal",
        signer: JSON.parse(legalKeys),
        audience: "legal",
        scopes: ["contracts.confidential"],
        team: "Legal engineering",
        contact: "#legal-eng",
        access: "https://access.acme.test/legal",
        serviceLevel: { tries: 3, timeoutSeconds: 60, promise: "99.9% in office hours" },
        classification: "confidential",
        retires: new Date("2031-06-30T00:00Z"),
        onceOnly: false,
      });
    }
  });

  test.each([
    ["https://${HOST}", "http://10.0.0.1", ":3: agents.legal.url: must be an https:// URL"],
    ["https://${HOST}", "http://localhost", ":6: agents.legal.audience: needs https"],
    ["workload:", "workloads:", ':4: unknown key "agents.legal.workloads"'],
    [" spiffe://acme.test/legal", "", ":4: agents.legal.workload: has no value"],
    ['"#legal-eng"', "#legal-eng", ":9: agents.legal.contact: has no value; if it starts with #, put it in quotes"],
    ["2031-06-30", "01/02/2031", ":13: agents.legal.retires: must be a date such as"],
    ["2031-06-30", "2031-02-30", ":13: agents.legal.retires: must be a date such as"],
    ["    classification: confidential\n", "", ":2: agents.legal.classification: is required"],
    ["    audience: legal\n", "", ":6: agents.legal.scopes: needs an audience"],
    ["tries: 3", "tries: 2.5", "must be a whole number"],
    ["  legal:", "  legal/x:", "an agent's name takes letters"],
    ["legal.json", "private.json", "it holds a private key"],
    ["legal.json", "registry.yaml", "is not a JSON Web Key Set"],
  ])("with %j as %j is refused", (from, to, words) => {
    const file = fileOf(text.replace(from, to), { "private.json": '{"keys": [{"d": "x"}]}' });
    expect(() => readRegistry(file, { HOST: "localhost" })).toThrow(words);
  });
});

describe("an entry is enforced", () => {
  test.each(bindings)("on %s only the expected workload is sent anything", async (binding) => {
    const { supportedInterfaces } = plain.card;
    onTestFinished(() => void Object.assign(plain.card, { supportedInterfaces }));
    const only = (interfaces) => interfaces.filter(({ protocolBinding }) => protocolBinding === binding);
    plain.card.supportedInterfaces = only(supportedInterfaces);
    await open({ url: plain.url, workload }).list({});
    expect(plain.calls.at(-1).binding).toBe(binding);

    plain.card.supportedInterfaces = only(impostor.card.supportedInterfaces);
    const connection = open({ url: plain.url, workload });
    for (const _again of [1, 2]) {
      const error = await connection.list({}, { token: "secret" }).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(Undelivered);
      expect(error.message).toContain(`names ${workload}-not, not ${workload}`);
    }
    expect(impostor.calls).toEqual([]);
  });

  test("the card comes from the expected workload too, under the entry's own CA", async () => {
    await expect(open({ url: impostor.url, workload }).describe()).rejects.toThrow(`not ${workload}`);
    await expect(open({ url: plain.url, workload }, {}).describe()).rejects.toThrow("from no trusted CA");
    expect((await open({ url: plain.url, workload, ca: pki.caFile }, {}).describe()).card.name).toBe("Plain");
  });

  test("the signer, the retirement date and onceOnly", async () => {
    expect(await open({ url: legal.https, signer: "legal.json" }).describe()).toMatchObject({
      verified: true,
      onceOnly: true,
    });
    await expect(open({ url: plain.url, signer: "legal.json" }).list({})).rejects.toThrow("not signed");
    await expect(open({ url: plain.url, retires: "2020-01-01" }).list({})).rejects.toThrow("was retired on 2020-01-01");
    expect((await open({ url: plain.url }).describe()).onceOnly).toBe(false);
    expect((await open({ url: plain.url, onceOnly: true, retires: "2999-01-01" }).describe()).onceOnly).toBe(true);
  });

  test.each(bindings)("a sidecar is called in plain text on %s, and is sent no token", async (binding) => {
    const own = await startSdkAgent({ bindings: [binding] });
    onTestFinished(own.close);
    await open({ url: own.url }).list({}, { token: "secret" });
    expect(own.calls).toHaveLength(1);
    expect(JSON.stringify(own.calls)).not.toContain("secret");
  });

  test("the client takes address, audience and scopes from it, and calls no agent that it does not list", async () => {
    const registry = registryOf({
      legal: { url: legal.https, audience: "legal", scopes: ["docs.confidential"] },
      plain: { url: plain.url },
    });
    const tls = { ca: sales.caFile, cert: sales.certFile, key: sales.keyFile };
    const options = { registry, tls, oidc: { issuer: world.provider.url, clientId: "sales" } };
    const clients = await Promise.all([connect("legal", options), connect("plain", options)]);
    onTestFinished(() => Promise.all(clients.map((client) => client.close())).then(() => {}));
    expect((await clients[0].call("read", { name: "a", level: "confidential" })).artifacts.doc).toBe("a");
    await clients[1].call("echo", "hi");
    expect(plain.calls.at(-1).headers.authorization).toBeUndefined();
    await expect(connect(plain.url, options)).rejects.toThrow("lists no agent");
  });
});

describe("warden find", () => {
  const find = (registry: string, ...args: string[]) =>
    warden(["find", "--registry", registry, "--ca", pki.caFile, ...args]);
  const sound = registryOf({
    legal: { url: legal.https, access: "Ask in #legal" },
    plain: { url: sidecar.url },
    old: { url: "https://localhost:1", retires: "2020-01-01" },
  });

  test.each([
    [["--input", "image/png", "--output", "application/pdf"], ["legal/scan"]],
    [["--input", "text/plain", "--skill", "echo"], ["plain/echo"]],
    [["--tag", "contracts", "--input", "image/png"], []],
  ])("%j finds %j", async (args, expected) => {
    const { code, stdout } = await find(sound, "--json", ...args);
    expect(JSON.parse(stdout).flatMap(({ name, skills }) => skills.map(({ id }) => `${name}/${id}`))).toEqual(expected);
    expect(code).toBe(expected.length > 0 ? 0 : 1);
  });

  test("reports a card that is incomplete or unreachable, beside what it finds", async () => {
    const [down, sloppy] = await Promise.all([startProxy(), startSdkAgent()]);
    onTestFinished(() => Promise.all([down.close(), sloppy.close()]).then(() => {}));
    down.refusing = true;
    sloppy.card.skills[0].tags = [];
    const registry = registryOf({
      legal: { url: legal.https, access: "Ask in #legal" },
      down: { url: `https://localhost:${down.port}` },
      sloppy: { url: sloppy.url },
    });
    const { code, stdout } = await find(registry, "--tag", "contracts");
    expect(code).toBe(1);
    expect(stdout).toMatch(/^legal: .*read.*Platform \(platform@acme.test\).*Ask in #legal/s);
    expect(stdout).toMatch(/down\n +PROBLEM +localhost:\d+ cannot be reached/);
    expect(stdout).toContain("it lacks skills[echo].tags");
  });
});

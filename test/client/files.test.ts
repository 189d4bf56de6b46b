/** The client, the command, `task.call` and a guard move large files by themselves. */
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { connect, Undelivered } from "../../src/client/index.js";
import { artifactOf, stateOf, statusText } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { warden } from "../support/command.js";
import { anyFile, copy, filesAt, partOf, scan, sha256 } from "../support/files.js";
import { folder } from "../support/folder.js";
import { becomes, startScriptedAgent } from "../support/scripted-agent.js";
import { counsel } from "../support/site.js";
import { agentOf, doc, skill } from "../support/skills.js";

const world = await createChainWorld();
const address = await world.fixedAddress();
const agent = agentOf(
  copy(),
  copy("plans", { targets: () => [doc("plans", "confidential")] }),
  copy("signed-off"),
  skill(
    "kinds",
    (_text, task) =>
      task.artifact(
        "kinds",
        task.files.map(({ bytes }) => (bytes ? "inline" : "uploaded")),
      ),
    anyFile,
  ),
);
const site = world.site({ config: { ...address.config, limits: { fileBytes: 3_000_000 } } });
const server = await site.serve(agent);
const { ca, cert, key, certFile, keyFile } = await world.certificateOf("sales");
const named = { filename: "scan.pdf", mediaType: "application/pdf" };
const home = folder();
const path = join(home, "scan.pdf");
writeFileSync(path, scan);

async function client(url = address.url, more = {}) {
  const token = (scopes) => world.provider.token({ scope: scopes.join(" ") });
  const connected = await connect(url, { tls: () => ({ ca, cert, key }), token, ...more });
  onTestFinished(() => connected.close());
  return connected;
}

test("the client uploads what does not fit, and downloads a result with the scope that it takes", async () => {
  const legal = await client(address.url, { stepUp: ["docs.confidential"] });
  const finished = new Set();
  const onProgress = ({ direction, bytes, size }) => bytes === size && finished.add(direction);
  const { artifacts, files, task } = await legal.call("plans", undefined, { files: [{ path }], onProgress });
  expect(artifacts.seen).toEqual({ ...named, size: scan.length, sha256: sha256(scan), read: sha256(scan) });
  expect(artifacts.copy).toBe(files[0]);
  await files[0].save(join(home, "saved.pdf"));
  expect([sha256(readFileSync(join(home, "saved.pdf"))), ...finished]).toEqual([sha256(scan), "upload", "download"]);

  const half = { ...named, content: scan.subarray(0, 1_500_000) };
  const given = [half, half, { ...named, content: Readable.from([scan]) }, ...(await legal.files(task))];
  expect((await legal.call("kinds", "", { files: given })).artifacts.kinds).toEqual([
    "inline",
    "uploaded",
    "uploaded",
    "uploaded",
  ]);
  const overJson = await client(address.url, { binding: "JSONRPC" });
  const large = { ...named, content: scan.subarray(0, 1_900_000) };
  expect((await overJson.call("kinds", "", { files: [large] })).artifacts.kinds).toEqual(["uploaded"]);
  const refused = await legal
    .call("copy", "", { files: [{ ...named, content: Buffer.alloc(30_000_000) }] })
    .catch((error) => error);
  expect([refused instanceof Undelivered, refused.message]).toEqual([
    true,
    expect.stringContaining("limits.fileBytes"),
  ]);
});

/** An agent whose one artifact is a file, and which misbehaves as a test tells it to. */
const fileId = "01234567-89ab-7def-8123-456789abcdef";
const mock = { url: "", filesUrl: "", fileUrl: "", requests: [] as string[], serve: (_request, _response) => {} };
const mockServer = createServer(world.pki.server, async (request, response) => {
  const json = (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body));
  if (request.url?.includes("/files")) {
    mock.requests.push(`${request.method} ${request.headers.range ?? ""}`.trim());
    return mock.serve(request, response);
  }
  const extensions = [
    { uri: "urn:a2a-warden:conventions:v1", params: { files: { url: mock.filesUrl, messageBytes: "99999" } } },
  ];
  const supportedInterfaces = [{ url: mock.url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" }];
  if (request.method === "GET") return json({ name: "Mock", supportedInterfaces, capabilities: { extensions } });
  await buffer(request);
  const parts = [{ url: mock.fileUrl, metadata: { sha256: sha256(scan), size: scan.length } }];
  json({
    task: {
      id: "1",
      contextId: "1",
      status: { state: "TASK_STATE_COMPLETED" },
      artifacts: [{ artifactId: "a", parts }],
    },
  });
});
await once(mockServer.listen(0, "127.0.0.1"), "listening");
afterAll(() => void mockServer.close().closeAllConnections());
mock.url = `https://localhost:${(mockServer.address() as any).port}`;

async function mockClient(serve, more = {}) {
  Object.assign(mock, {
    filesUrl: `${mock.url}/files`,
    fileUrl: `${mock.url}/files/${fileId}`,
    requests: [],
    serve,
    ...more,
  });
  return client(mock.url);
}

test.each([206, 200])("a download that breaks goes on, from a server that then answers %i", async (status) => {
  const flaky = await mockClient((request, response) => {
    const start = status === 206 ? Number(/\d+/.exec(request.headers.range ?? "0")?.[0]) : 0;
    if (mock.requests.length > 1) response.writeHead(status).end(scan.subarray(start));
    else response.end(scan.subarray(0, 1000));
  });
  const { files } = await flaky.call("a", "");
  expect([sha256(await buffer(files[0].stream())), mock.requests]).toEqual([sha256(scan), ["GET", "GET bytes=1000-"]]);
});

test("content with another digest is refused in both directions, and is not saved", async () => {
  const wrong = await mockClient(async (request, response) => {
    const size = (await buffer(request)).length;
    const answer = { url: mock.fileUrl, size, sha256: createHash("sha256").digest("hex") };
    response.end(request.method === "GET" ? Buffer.alloc(scan.length) : JSON.stringify(answer));
  });
  const out = folder();
  await expect((await wrong.call("a", "")).files[0].save(join(out, "a"))).rejects.toThrow("does not have the digest");
  expect(readdirSync(out)).toEqual([]);
  await expect(wrong.call("a", "", { files: [{ path }] })).rejects.toThrow("another digest");
});

test("credentials go to no other address: not an artifact's, not a redirect's, and not one that a card names", async () => {
  const elsewhere = `${mock.url}/other/files/${fileId}`;
  const paths: string[] = [];
  const unknown = (request, response) => paths.push(request.url) && response.writeHead(404).end();
  const pointing = await mockClient(unknown, { fileUrl: elsewhere });
  expect(await pointing.call("a", "")).toMatchObject({ files: [], artifacts: { a: elsewhere } });
  expect(paths).toEqual([`/files/${fileId}`]);
  const filesUrl = `${mock.url.replace("localhost", "127.0.0.2")}/files`;
  const naming = await mockClient(() => {}, { filesUrl, fileUrl: `${filesUrl}/${fileId}` });
  expect([(await naming.call("a", "", { files: [{ path }] })).files, mock.requests]).toEqual([[], []]);
  const redirecting = await mockClient((_request, response) => response.writeHead(302, { location: elsewhere }).end());
  await expect(buffer((await redirecting.call("a", "")).files[0].stream())).rejects.toThrow("HTTP 302");
  expect(mock.requests).toEqual(["GET"]);
});

test("a file that was stored under an earlier address is fetched from the present one", async () => {
  const kept = { store: `sqlite:${join(folder(), "warden.db")}`, keys: join(folder(), "keys") };
  const earlier = await world.site({ config: { ...kept, publish: { https: "gone.invalid:443" } } }).serve(agent);
  const { id } = await (await earlier.as("sam")).send("copy", [{ raw: btoa("abc") }]);
  await earlier.close();
  const moved = await world.fixedAddress();
  await world.site({ config: { ...kept, ...moved.config } }).serve(agent);
  const legal = await client(moved.url);
  const [file] = await legal.files(await legal.get(id));
  expect([new URL(file.url).hostname, String(await buffer(file.stream()))]).toEqual(["gone.invalid", "abc"]);
});

test.each(["text/€", "multipart/form-data"])("a large file of the type %s is uploaded", async (mediaType) => {
  const { artifacts } = await (await client()).call("copy", "", { files: [{ path, mediaType }] });
  expect(artifacts.seen).toMatchObject({ mediaType, read: sha256(scan) });
});

test("the command uploads a file, an approver saves it, and the result is saved beside what is there", async () => {
  const run = async (claims, ...args: string[]) => {
    const credentials = { WARDEN_CA: world.pki.caFile, WARDEN_CERT: certFile, WARDEN_KEY: keyFile };
    const env = { ...credentials, WARDEN_URL: address.url, WARDEN_TOKEN: await world.provider.token(claims) };
    return warden(args, { env, cwd: home });
  };
  const sending = run({}, "send", "--skill", "signed-off", "--file", path, "--wait", "--out", home);
  const cleo = await server.as("cleo", counsel);
  await expect.poll(cleo.approvals, { timeout: 25_000 }).toHaveLength(1);
  const [{ id }] = await cleo.approvals();
  await run({ user: "cleo", ...counsel }, "approvals", "download", id, "--out", "seen");
  expect(sha256(readFileSync(join(home, "seen/scan.pdf")))).toBe(sha256(scan));
  await cleo.approve(id);
  expect(await sending).toMatchObject({ code: 0, stderr: expect.stringContaining("scan-2.pdf") });
  expect(sha256(readFileSync(join(home, "scan-2.pdf")))).toBe(sha256(scan));
}, 60_000);

const plain = await startScriptedAgent(() => [becomes("COMPLETED")]);
const agents = { legal: { url: address.url, audience: "legal" }, plain: { url: plain.url } };

test("task.call sends a task's files on, and keeps its own copy of the result through a replay", async () => {
  const forward = skill(
    "forward",
    async (name, task) => {
      const { files } = await task.call("copy", { agent: name, skill: "copy", input: "", files: task.files });
      if (!files[0]) return;
      await task.ask("go", { prompt: "Go on?" });
      await task.artifact("read", sha256(await buffer(files[0].stream())));
    },
    anyFile,
  );
  const front = await world.caller(agents).serve(agentOf(forward));
  const sam = await front.as("sam");
  const { url } = (await filesAt(front, sam).upload(scan)).json;
  const task = await sam.answer(await sam.send("forward", [{ text: "legal" }, { url }]), "yes");
  expect(artifactOf(task, "read")).toBe(sha256(scan));
  // An agent that takes no uploads gets the content itself, because it could not read our URL.
  expect(stateOf(await sam.send("forward", [{ text: "plain" }, { url }]))).toBe("COMPLETED");
  expect(sha256(Buffer.from(plain.messages[0].parts[1].raw, "base64"))).toBe(sha256(scan));
});

test("a guard passes a large file on, and serves the result behind its own gates", async () => {
  const skills = { copy: { description: "Copies.", inputModes: ["text/plain", "application/pdf"], targets: [] } };
  const guard = stringify({ guards: "legal", name: "Guard", description: "Guards.", version: "1", skills });
  const front = await world
    .caller(agents, { config: { agent: "guard.yaml" }, files: { "guard.yaml": guard } })
    .serve(undefined);
  const sam = await front.as("sam");
  const files = filesAt(front, sam);
  const task = await sam.send("copy", [{ text: "a" }, { url: (await files.upload(scan)).json.url, ...named }]);
  expect(partOf(task)).toMatchObject({ ...named, metadata: { sha256: sha256(scan), size: scan.length } });
  expect(new URL(partOf(task).url).port).toBe(new URL(front.https).port);
  expect((await files.download(partOf(task).url)).sha256).toBe(sha256(scan));
  expect((await filesAt(front, await front.as("eve")).download(partOf(task).url)).status).toBe(404);

  // The agent takes the guard for the uploader of what the guard sent it.
  const { fileId: sent } = (await site.audit()).findLast(({ kind }) => kind === "upload");
  for (const host of [address.url, "https://elsewhere.invalid"]) {
    const reused = await sam.send("copy", [{ text: "a" }, { url: `${host}/files/${sent}`, ...named }]);
    expect([stateOf(reused), statusText(reused)]).toEqual(["FAILED", expect.stringContaining("is not passed on")]);
  }
});

test("a stream that fails before it is read fails the call, and not the process", async () => {
  const legal = await client();
  const content = createReadStream(join(home, "missing.pdf"));
  await expect(legal.call("kinds", undefined, { files: [{ ...named, content }] })).rejects.toThrow("ENOENT");
});

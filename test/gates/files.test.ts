/** Who may upload, use and download a file. */
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { artifactOf, stateOf } from "../support/caller.js";
import { anyFile, copy, fileRows, filesAt, partOf, scan, sha256 } from "../support/files.js";
import { reasonIn } from "../support/http.js";
import { counsel, createWorld, policy } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const reads = (resource: string, classification: string) => ({
  targets: () => [{ resource, action: "read", classification }],
});
const agent = agentOf(
  copy(),
  copy("memo", reads("docs/memo", "internal")),
  copy("plans", reads("docs/plans", "confidential")),
  copy("signed-off"),
  skill("links", (_text, task) => task.artifact("files", task.files), anyFile),
  skill("huge", (_text, task) => task.file("copy", Buffer.alloc(24_000_000)), reads("docs/huge", "internal")),
  skill("pay", async (_text, task) => {
    await task.file("copy", "the workings");
    await task.authorize({ resource: "payments/1", action: "pay", classification: "public" });
  }),
);
const world = await createWorld();
const skills = `${policy.skills.replace("p, *, *, *, *, allow", "p, acme, *, *, *, allow")}p, *, *, user:corp/banned, *, deny, -\n`;
const site = world.site({ skills });
const server = await site.serve(agent);
const sam = await server.as("sam");
const filesOf = async (user: string, claims = {}) => filesAt(server, await server.as(user, claims));
const upload = async (bytes: Uint8Array | string = scan) => (await filesAt(server, sam).upload(bytes)).json;

async function rewrite(name: "data" | "skills", text: string) {
  const reloads = () => server.logs.filter(({ policyHash, ports }) => policyHash && !ports).length;
  const before = reloads();
  site.writePolicy(name, text);
  await expect.poll(reloads).toBeGreaterThan(before);
}
const deny = (resource: string) => rewrite("data", `${policy.data}p, acme, *, *, ${resource}, read, public, deny, -\n`);

test("only a caller who may use some skill uploads", async () => {
  expect((await filesAt(server, { tls: sam.tls }).upload("a")).status).toBe(401);
  expect((await (await filesOf("gus", { tenant: "globex" })).upload("a")).status).toBe(403);
  expect((await (await filesOf("banned")).upload("a")).status).toBe(403);
  const { url } = await upload("a");
  const records = (await site.audit()).filter(({ kind }) => kind === "upload");
  expect(records.map(({ outcome }) => outcome)).toEqual(["deny", "deny", "allow"]);
  expect(url).toContain(records[2].fileId);
});

test("only its uploader uses an upload, and a task's output is no upload", async () => {
  const { url } = await upload();
  const refusal = { message: expect.stringContaining("is not a file that this caller has uploaded") };
  for (const other of [await server.as("eve"), await server.as("sam", { workload: "portal" })]) {
    await expect(other.send("copy", [{ url }])).rejects.toMatchObject(refusal);
    expect((await filesAt(server, other).download(url)).status).toBe(404);
  }
  const task = await sam.send("copy", [{ url }]);
  for (const refused of [partOf(task).url, url.replace(/[^/]+$/, randomUUID())])
    await expect(sam.send("copy", [{ url: refused }])).rejects.toMatchObject(refusal);
});

test("a skill reads an inline file like an uploaded one, and never a foreign URL", async () => {
  const named = { filename: "a.pdf", mediaType: "application/pdf" };
  const task = await sam.send("copy", [
    { raw: "YWJj", ...named },
    { url: (await upload("abc")).url, ...named },
  ]);
  expect(artifactOf(task, "seen")).toEqual({ ...named, size: 3, sha256: sha256("abc"), read: sha256("abc") });
  expect(artifactOf(task, "seen1")).toEqual(artifactOf(task, "seen"));
  const url = `https://elsewhere.invalid/files/${randomUUID()}`;
  const claimed = { url, ...named, metadata: { sha256: sha256("abc"), size: 3 } };
  expect(artifactOf(await sam.send("links", [claimed]), "files")).toEqual([{ url, ...named }]);
  expect(stateOf(await sam.send("copy", [claimed]))).toBe("FAILED");
});

test("a repeated message runs once although its file was uploaded again", async () => {
  const fields = { messageId: randomUUID() };
  const send = async (text: string) => sam.send("copy", [{ url: (await upload(text)).url }], fields);
  expect((await send("abc")).id).toBe((await send("abc")).id);
  await expect(send("abd")).rejects.toMatchObject({ message: expect.stringContaining("a different message") });
});

test("a download is a read of the task, and a new deny closes it", async () => {
  const { url } = await upload();
  const task = await sam.send("memo", [{ url }]);
  const readers = [filesAt(server, sam), await filesOf("otto", { groups: ["operators"] }), await filesOf("eve")];
  const statuses = async (address: string) =>
    Promise.all(readers.map(async (reader) => (await reader.download(address, { range: "bytes=0-1" })).status));
  for (const address of [url, partOf(task).url]) expect(await statuses(address)).toEqual([206, 206, 404]);
  const audited = (await site.audit({ taskId: task.id })).filter(({ fileId }) => fileId && url.endsWith(fileId));
  expect(audited.map(({ user, outcome }) => `${user} ${outcome}`).sort()).toEqual([
    "user:corp/eve deny",
    "user:corp/otto allow",
  ]);
  await deny("docs/memo");
  for (const address of [url, partOf(task).url]) expect(await statuses(address)).toEqual([403, 403, 404]);
});

test.each(["h2", "HTTP/1.1"] as const)("a new deny cuts off a download that is under way, on %s", async (protocol) => {
  await deny(`docs/${protocol.length}`);
  const { status, body } = await filesAt(server, sam, protocol).open(partOf(await sam.send("huge")).url);
  expect(status).toBe(200);
  await deny("docs/huge");
  await expect(buffer(body)).rejects.toThrow();
});

test("a download takes the proofs that making the file took", async () => {
  const scoped = await server.as("sam", { scope: "docs.confidential" });
  const { url } = partOf(await scoped.send("plans", [{ raw: "YWJj" }]));
  expect((await filesAt(server, scoped).download(url)).status).toBe(200);
  const refusal = JSON.parse(String((await filesAt(server, sam).download(url)).bytes));
  expect([reasonIn(refusal), refusal.error.details[0].metadata.needs]).toEqual([
    "PERMISSION_DENIED",
    "scope:docs.confidential",
  ]);
});

test("a new message does not reopen an upload that is withheld", async () => {
  const scoped = await server.as("sam", { scope: "docs.confidential" });
  const { url } = await upload("abc");
  const fields = { messageId: randomUUID() };
  const task = await scoped.send("plans", [{ url }], fields);
  await expect(sam.send("copy", [{ url }])).rejects.toMatchObject({ message: expect.stringContaining("is withheld") });
  expect((await filesAt(server, sam).download(url)).status).toBe(403);
  expect((await sam.send("plans", [{ url }], fields)).id).toBe(task.id);
  expect(stateOf(await scoped.send("copy", [{ url }]))).toBe("COMPLETED");
});

test("later tasks that name an upload do not hide it from an approver", async () => {
  const cleo = await server.as("cleo", counsel);
  const { url } = await upload("abc");
  const task = await sam.send("signed-off", [{ url }]);
  await Promise.all(Array.from({ length: 21 }, () => sam.send("links", [{ url }])));
  const { attachments } = (await cleo.approvals()).find(({ taskId }) => taskId === task.id);
  expect((await filesAt(server, cleo).download(attachments[0].downloadPath)).sha256).toBe(sha256("abc"));
});

test("a ban cuts off an upload that is under way", async () => {
  const count = async () => (await fileRows(`sqlite:${site.path}/data/warden.db`)).files;
  const before = await count();
  const { out, whole } = (await filesOf("bob")).begin();
  out.write("a");
  await expect.poll(count).toBe(before + 1);
  await rewrite("skills", `${skills}p, *, *, user:corp/bob, *, deny, -\n`);
  out.end("b");
  expect([(await whole()).status, await count()]).toEqual([403, before]);
});

test("an approver sees and downloads the files of an open request, and no others", async () => {
  const cleo = await server.as("cleo", counsel);
  const files = filesAt(server, cleo);
  const { url } = await upload();
  const task = await sam.send("signed-off", [
    { url, filename: "a.pdf" },
    { raw: "YWJj", filename: "b.txt" },
  ]);
  const { id, attachments } = (await cleo.approvals()).find(({ taskId }) => taskId === task.id);
  expect(attachments).toMatchObject([
    { filename: "a.pdf", url, size: scan.length, sha256: sha256(scan) },
    { filename: "b.txt", size: 3, sha256: sha256("abc") },
  ]);
  for (const { downloadPath, sha256: digest } of attachments) {
    expect((await files.download(downloadPath)).sha256).toBe(digest);
    expect((await (await filesOf("eve")).download(downloadPath)).status).toBe(404);
  }
  expect((await site.audit({ taskId: task.id })).filter((each) => each.fileId && each.approvalId === id)).toHaveLength(
    2,
  );
  await cleo.approve(id);
  for (const { downloadPath } of attachments) expect((await files.download(downloadPath)).status).toBe(404);
  expect((await files.download(partOf(await sam.send("pay")).url)).status).toBe(404);
});

test("an approver's download is cut off when a colleague decides the request", async () => {
  const [cleo, carl] = [await server.as("cleo", counsel), await server.as("carl", counsel)];
  const task = await sam.send("signed-off", [{ url: (await upload(Buffer.alloc(24_000_000))).url }]);
  const { id, attachments } = (await cleo.approvals()).find(({ taskId }) => taskId === task.id);
  const { status, body } = await filesAt(server, cleo).open(attachments[0].downloadPath);
  expect(status).toBe(200);
  await carl.reject(id);
  await expect(buffer(body).then(({ length }) => length)).rejects.toThrow();
});

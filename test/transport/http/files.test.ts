import { describe, expect, test } from "vitest";
import { stateOf, statusText } from "../../support/caller.js";
import { fireTimers } from "../../support/clock.js";
import { copy, filesAt, partOf, scan, sha256 } from "../../support/files.js";
import { protocols } from "../../support/http.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const world = await createWorld();
const limits = {
  fileBytes: 3_000_000,
  unusedFileBytes: 6_000_000,
  unusedFiles: 5,
  storedFileBytes: 12_000_000,
  stallSeconds: 77,
};
const agent = agentOf(
  copy(),
  skill("huge", (_text, task) => task.file("huge", Buffer.alloc(3_000_001))),
);
const server = await world.site({ config: { limits } }).serve(agent);
const sam = await server.as("sam");
const fileOf = async (part = {}) => partOf(await sam.send("copy", [{ raw: btoa("0123456789"), ...part }])).url;
const limitIn = ({ status, json }) => `${status} ${json.error?.details[0].metadata.limit ?? ""}`.trim();

describe.each(protocols)("on %s", (protocol) => {
  test("ranges follow RFC 9110", async () => {
    const files = filesAt(server, sam, protocol);
    const url = await fileOf();
    const got = async (range: string, more = {}) => {
      const { status, bytes, headers } = await files.download(url, { range, ...more });
      return [status, status === 416 ? "" : String(bytes), headers["content-range"]];
    };
    const whole = [200, "0123456789", undefined];
    expect(await got("bytes=2-4")).toEqual([206, "234", "bytes 2-4/10"]);
    expect(await got("bytes=7-")).toEqual([206, "789", "bytes 7-9/10"]);
    expect(await got("bytes=-2", { "if-range": `"${sha256("0123456789")}"` })).toEqual([206, "89", "bytes 8-9/10"]);
    expect(await got("bytes=-99")).toEqual([206, "0123456789", "bytes 0-9/10"]);
    for (const range of ["bytes=10-", "bytes=-0"]) expect(await got(range)).toEqual([416, "", "bytes */10"]);
    for (const range of ["bytes=4-2", "bytes=0-1,4-5", "lines=1-2", "bytes=-"]) expect(await got(range)).toEqual(whole);
    expect(await got("bytes=2-4", { "if-range": '"another"' })).toEqual(whole);
    expect(await files.download(url, {}, "HEAD")).toMatchObject({ status: 200, headers: { "content-length": "10" } });
    expect((await files.download(url, {}, "DELETE")).status).toBe(405);
  });

  test("an upload that stalls is ended", async () => {
    const files = filesAt(server, await server.as(`slow${protocol.length}`), protocol);
    const stalled = files.begin();
    stalled.out.write("a");
    const firing = setInterval(() => fireTimers(77_000), 10);
    expect(limitIn(await stalled.whole().finally(() => clearInterval(firing)))).toBe("408 stallSeconds");
  });

  test("a declared size past the limit is refused before the body comes", async () => {
    const { out, whole } = filesAt(server, sam, protocol).begin({ "content-length": 3_000_001 });
    out.write("a");
    expect(limitIn(await whole())).toBe("413 fileBytes");
  });
});

test("a file is served as an attachment, whatever its name and type", async () => {
  const files = filesAt(server, sam);
  const page = await files.download(await fileOf({ mediaType: "text/html", filename: '../x/"né";\r\nx: y.html' }));
  expect(page.headers).toMatchObject({
    "content-disposition": `attachment; filename="_n___x_ y.html"; filename*=UTF-8''%22n%C3%A9%22%3Bx%3A%20y.html`,
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-store",
  });
  for (const mediaType of ["text/javascript", "text/é"])
    expect((await files.download(await fileOf({ mediaType }))).headers["content-type"]).toBe(
      "application/octet-stream",
    );
});

test("a form, an encoded body and a malformed type are refused by name", async () => {
  const files = filesAt(server, sam);
  const refusal = async (headers) => (await files.upload("a", headers)).json.error.message;
  expect(await refusal({ "content-type": "multipart/form-data; boundary=x" })).toContain("not a form");
  expect(await refusal({ "content-encoding": "gzip" })).toContain("Content-Encoding");
  expect(await refusal({ "content-type": "pdf" })).toContain("Content-Type");
});

test("quotas hold for uploads that come at once, and using an upload frees its share", async () => {
  const quinn = await server.as("quinn");
  const files = filesAt(server, quinn);
  const answers = await Promise.all([1, 2, 3, 4].map(() => files.upload(scan)));
  expect(answers.map(limitIn).sort()).toEqual(["200", "200", "429 unusedFileBytes", "429 unusedFileBytes"]);
  const unsized = files.begin();
  unsized.out.end(scan);
  expect(limitIn(await unsized.whole())).toBe("429 unusedFileBytes");
  expect(limitIn(await filesAt(server, await server.as("other")).upload(scan))).toBe("200");

  const parts = answers.flatMap(({ json: { url } }) => (url ? [{ url }] : []));
  expect(stateOf(await quinn.send("copy", parts))).toBe("COMPLETED");
  expect(limitIn(await files.upload(scan))).toBe("429 storedFileBytes");
  const small = await Promise.all([1, 2, 3, 4, 5, 6].map(() => files.upload("a")));
  expect(small.map(limitIn).sort()).toEqual([...Array(5).fill("200"), "429 unusedFiles"]);
});

test("small files fill a caller's quota exactly", async () => {
  const small = await world.site({ config: { limits: { storedFileBytes: 1000 } } }).serve(agent);
  const files = filesAt(small, await small.as("sam"));
  const answers: string[] = [];
  for (const size of [1, 4, 4, 4, 980, 4, 4, 3, 1]) answers.push(limitIn(await files.upload("a".repeat(size))));
  expect(answers).toEqual([...Array(6).fill("200"), "429 storedFileBytes", "200", "429 storedFileBytes"]);
});

test("a task that writes too large a file fails with the limit's name", async () => {
  const task = await sam.send("huge");
  expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("limits.fileBytes")]);
});

test("a caller who speaks A2A 0.3 sends and gets a file", async () => {
  const files = filesAt(server, await server.as("olga"));
  const file = { uri: (await files.upload(scan)).json.url, name: "a.pdf" };
  const message = {
    kind: "message",
    messageId: "1",
    role: "user",
    parts: [{ kind: "file", file }],
    metadata: { skillId: "copy" },
  };
  const { json } = await files.http.rpc("message/send", { message }, { "a2a-version": undefined });
  const part = partOf(json.result);
  expect(part).toMatchObject({
    kind: "file",
    file: { name: "a.pdf", mimeType: "application/pdf" },
    metadata: { sha256: sha256(scan) },
  });
  expect((await files.download(part.file.uri)).sha256).toBe(sha256(scan));
});

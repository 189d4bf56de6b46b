/** `task.file` and attachments, through the test kit. */
import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { generateText } from "ai";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { forTask } from "../../src/ai/index.js";
import { scriptedModel, testAgent } from "../../src/testing/index.js";
import { projectRoot } from "../support/command.js";
import { anyFile, copy, scan, sha256 } from "../support/files.js";
import { folder } from "../support/folder.js";
import { policy } from "../support/site.js";
import { agentOf, latches, skill } from "../support/skills.js";

const held = latches();
let write;
let opened = 0;
const skills = [
  copy(),
  copy("signed-off"),
  skill("write", (_text, task) => write(task), anyFile),
  skill("delegate", async (_text, task) => {
    const files = [{ filename: "a.pdf", mediaType: "application/pdf", bytes: scan }];
    const { artifacts } = await task.call("read", { agent: "reader", skill: "digest", input: "", files });
    await task.artifact("digest", await text(artifacts.report.stream()));
  }),
];
const rules = { ...policy, data: `${policy.data}p, acme, *, *, agents/*, call, public, allow, -\n` };
const digest = async (_input, { files }) => ({ report: new File([sha256(await buffer(files[0].stream()))], "r.txt") });
const agent = await testAgent(agentOf(...skills), {
  policies: folder(Object.fromEntries(Object.entries(rules).map(([name, rows]) => [`${name}.csv`, rows]))),
  agents: { reader: { classification: "internal", skills: { digest } } },
});
afterAll(() => agent.close());
const as = (name: string, ...groups: string[]) =>
  agent.as({ tenant: "acme", user: `user:corp/${name}`, groups: groups.map((group) => `group:corp/${group}`) });
const sam = as("sam");
const files = [{ filename: "a.pdf", mediaType: "application/pdf", bytes: scan }];
const writing = (run, options = {}) => {
  write = run;
  return sam.send("write", "", options);
};

test("a large file goes in and out behind the gates", async () => {
  const waiting = await sam.send("signed-off", undefined, { files });
  const cleo = as("cleo", "counsel");
  expect(sha256(await cleo.download((await cleo.approvals())[0].attachments[0]))).toBe(sha256(scan));
  const done = await cleo.approve(waiting);
  expect(done.artifacts.copy).toBe(done.files[0]);
  expect(sha256(await buffer(done.files[0].stream()))).toBe(sha256(scan));
  await expect(as("eve").download(done.files[0])).rejects.toMatchObject({ reason: "NOT_FOUND" });
});

test("a stand-in takes and gives files", async () => {
  expect((await sam.send("delegate")).artifacts).toEqual({ digest: sha256(scan) });
});

test("task.file takes text, bytes and both kinds of stream", async () => {
  const task = await writing(async (task) => {
    await task.file("text", "né", { filename: "a.csv" });
    await task.file("bytes", Uint8Array.of(97));
    await task.file("web", new Blob(["web"]).stream());
    await task.file("split", Readable.from(["a\ud83d", "\ude00"]));
  });
  expect(await Promise.all(task.files.map((file) => text(file.stream())))).toEqual(["né", "a", "web", "a😀"]);
  expect(task.files.map(({ mediaType }) => mediaType).slice(0, 2)).toEqual(["text/csv", "application/octet-stream"]);
});

test("a stream that fails throws into the skill, and writes no artifact", async () => {
  const task = await writing(async (task) => {
    const error = await task.file("lost", createReadStream(join(folder(), "missing"))).catch((error) => error);
    await task.artifact("code", error.code);
  });
  expect(task.artifacts).toEqual({ code: "ENOENT" });
  expect((await writing((task) => task.file("odd", Readable.from([{}])))).message).toContain(
    "other than bytes or text",
  );
});

test("a replay skips a finished file, and writes again one whose step was cut off", async () => {
  async function* counted() {
    yield `run ${++opened}`;
  }
  const task = await agent.crashAt("inner", () =>
    writing(async (task) => {
      await task.file("outer", counted());
      await task.step("inner", () => task.file("inner", counted()), { repeatable: true });
    }),
  );
  expect(await Promise.all(task.files.map((file) => text(file.stream())))).toEqual(["run 1", "run 3"]);
});

test("a cancel stops a file whose stream hangs", async () => {
  const source = new Readable({ read: () => held.open("reading") });
  const closed = new Promise((resolve) => source.on("close", resolve));
  const task = await writing((task) => task.file("never", source), { wait: false });
  await held.wait("reading");
  expect(await sam.cancel(task)).toMatchObject({ state: "canceled", files: [] });
  await closed;
});

test("a model gets an uploaded file's content, like an inline file's", async () => {
  let content;
  await writing(
    async (task) => {
      const parts = await forTask(task, { model: scriptedModel([{ text: "Read." }]), tools: {} });
      content = parts.messages[0].content;
      await generateText(parts);
    },
    { files },
  );
  expect(sha256(content.at(-1).data)).toBe(sha256(scan));
});

test("the legal example takes a contract as a file, and gives its report as one", async () => {
  const legal = await testAgent(join(projectRoot, "examples/legal/agent.ts"), {
    policies: join(projectRoot, "policies"),
  });
  onTestFinished(() => legal.close());
  const seller = legal.as({
    tenant: "acme",
    workload: "workload:spiffe://acme.test/sales",
    user: "user:corp/sam",
    groups: ["group:corp/sales"],
  });
  const bytes = readFileSync(join(projectRoot, "examples/legal/contracts/acme/supply-initech.md"));
  const task = await seller.send("review-file", undefined, {
    files: [{ filename: "supply.md", mediaType: "text/markdown", bytes }],
  });
  expect(await text(task.files[0].stream())).toMatch(/^supply\.md, under the law of New York.*\nClause \d/);
  expect((await seller.send("review-file", "no file")).state).toBe("rejected");
});

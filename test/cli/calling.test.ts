import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { filesOf, safeName } from "../../src/cli/calling/files.js";
import { warden, wardenCommand } from "../support/command.js";
import { folder } from "../support/folder.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, doc, skill } from "../support/skills.js";

// Each test starts several processes, which takes long on a busy machine.
vi.setConfig({ testTimeout: 120_000 });

const hostile = "\u001b]0;title\u0007\u001b[2J\u202e\r";
const drivesTerminal = /(?![\n\t])[\p{Cc}\u202e]/u;
async function* chunks(...all) {
  yield* all;
}

const world = await createWorld();
const server = await world.site().serve(
  agentOf(
    skill("shout", async (_text, task) => {
      await task.status(`${hostile}\n[completed]`);
      await task.artifact(hostile, chunks("one ", hostile));
      await task.artifact("data", { [hostile]: hostile });
      task.reject(hostile);
    }),
    skill(
      "copy",
      (_text, task) => {
        const [{ bytes, filename, mediaType }] = task.files;
        return task.artifact("copy", chunks(bytes.subarray(0, 2), bytes.subarray(2)), {
          filename: `../../.${filename}`,
          mediaType,
        });
      },
      { inputModes: ["application/pdf"] },
    ),
    skill("book", (input, task) => task.artifact("booking", input), {
      input: z.object({ postcode: z.string(), stay: z.object({ nights: z.number(), pets: z.boolean() }) }),
    }),
    skill(
      "pay",
      async (_input, task) => {
        await task.ask("why", { prompt: "Why?" });
        await task.authorize(
          { resource: "payments/7", action: "pay", classification: "public" },
          { details: { sum: 900 } },
        );
      },
      {
        input: z.object({ to: z.string() }),
        inputModes: ["application/json", "text/plain"],
        targets: () => [doc("a")],
      },
    ),
  ),
);
const sales = await world.certificateOf("sales");
const envOf = async (claims = {}) => ({
  WARDEN_URL: server.https,
  WARDEN_CA: sales.caFile,
  WARDEN_CERT: sales.certFile,
  WARDEN_KEY: sales.keyFile,
  WARDEN_TOKEN: await world.provider.token(claims),
});
const env = await envOf();
const run = (args: string[], options = {}) => warden(args, { env, ...options });

describe("against a server", () => {
  test("text from the agent cannot drive the terminal, or pass for a status line", async () => {
    const { code, stdout, stderr } = await run(["send", "--skill", "shout"]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^one \\u001b/);
    expect(stdout + stderr).not.toMatch(drivesTerminal);
    expect(stderr.match(/^\[[a-z]+/gm)).toEqual(["[working", "[working", "[rejected"]);
    const listed = await run(["tasks", "list", "--state", "rejected"]);
    expect(listed.stdout).toMatch(/^\S+ {2}\S+Z {2}rejected +\\u001b.*\n$/);
  });

  test("with --json a refusal is one JSON value too", async () => {
    const { code, stdout } = await run(["tasks", "get", "no-such-task", "--json"]);
    expect([code, JSON.parse(stdout).error]).toMatchObject([1, { reason: "TASK_NOT_FOUND" }]);
  });

  test("a file goes up, and comes back under a safe name without overwriting anything", async () => {
    const bytes = Buffer.from([0, 255, 1, 254, 2]);
    const cwd = folder({ "a b.pdf": bytes, precious: "keep", "out/.keep": "" });
    const send = ["send", "--skill", "copy", "--file", "a b.pdf", "--message-id", "copy-1"];
    expect((await run(send, { cwd })).code).toBe(0);
    const [taskId] = readdirSync(join(cwd, "warden-files"));
    expect(readFileSync(join(cwd, "warden-files", taskId, "a_b.pdf"))).toEqual(bytes);

    symlinkSync(join(cwd, "precious"), join(cwd, "out/a_b.pdf"));
    const again = await run([...send, "--out", "out", "--json"], { cwd });
    expect(JSON.parse(again.stdout)).toMatchObject({ id: taskId, status: { state: "TASK_STATE_COMPLETED" } });
    expect(readFileSync(join(cwd, "out/a_b-2.pdf"))).toEqual(bytes);
    expect(readFileSync(join(cwd, "precious"), "utf8")).toBe("keep");
  });

  test.runIf(process.platform === "linux")("on a terminal it asks for what is missing, until it is right", async () => {
    const command = `"${process.execPath}" "${wardenCommand}" send --skill book`;
    const terminal = spawn("script", ["-qec", command, "/dev/null"], {
      env: { ...process.env, ...env },
      timeout: 100_000,
    });
    const exited = once(terminal, "close");
    let screen = "";
    terminal.stdout.on("data", (text) => (screen += text));
    for (const nights of ["two", "2"]) {
      for (const [prompt, answer] of [
        ["postcode: ", "10115"],
        ["stay.nights (number): ", nights],
        ["stay.pets (boolean): ", "no"],
      ]) {
        await expect.poll(() => screen, { timeout: 60_000 }).toContain(prompt);
        screen = "";
        terminal.stdin.write(`${answer}\n`);
      }
    }
    expect((await exited)[0]).toBe(0);
    expect(screen.replace(/\s/g, "")).toContain('{"postcode":"10115","stay":{"nights":2,"pets":false}}');
  });

  test("an approver sees all that an approval is bound to, and the watcher sees the rejection", async () => {
    const sam = await server.as("sam");
    const parts = [{ data: { to: "ac\u200bme" } }, { raw: "aGk=", filename: "note.txt", mediaType: "text/plain" }];
    const task = await sam.send("pay", parts);
    expect(await run(["send", "--task", task.id])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("waits for an answer"),
    });
    const waiting = run(["send", "--task", task.id, "--wait", "for", "rent"]);
    const cleo = await server.as("cleo", counsel);
    await expect.poll(() => cleo.approvals(), { timeout: 60_000 }).toHaveLength(1);
    const [{ id }] = await cleo.approvals();

    const asCleo = { env: await envOf({ user: "cleo", ...counsel }) };
    const [shown, own] = await Promise.all([run(["approvals", "list"], asCleo), run(["approvals", "approve", id])]);
    const bound = [
      id,
      task.id,
      "user:corp/sam",
      "spiffe://acme.test/sales",
      "pay payments/7 (public)",
      "ac\\u{200b}me",
    ];
    for (const words of [...bound, '"why": "for rent"', '"sum": 900', '"note.txt" (text/plain) SHA-256 8f434346'])
      expect(shown.stdout).toContain(words);
    expect(own).toMatchObject({ code: 1, stderr: expect.stringContaining("NOT_FOUND") });
    expect((await run(["approvals", "reject", id, "--reason", "Too much"], asCleo)).code).toBe(0);
    expect(await waiting).toMatchObject({ code: 1, stderr: expect.stringMatching(/\[rejected\].*Too much/) });
  });

  test("a parked task says how to answer it without printing the token, and can be canceled", async () => {
    const sent = await run([
      "send",
      "--skill",
      "book",
      "--json",
      "--context",
      "trip",
      "--token",
      `Bearer ${env.WARDEN_TOKEN}\n`,
    ]);
    const { id, contextId } = JSON.parse(sent.stdout);
    expect([sent.code, contextId]).toEqual([1, "trip"]);
    expect(sent.stderr).toBe(
      `To answer:\n  node dist/cli/main.js send --task ${id} --data '{"postcode":"…","stay":{"nights":"…","pets":"…"}}'\n`,
    );
    expect(await run(["tasks", "cancel", id])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("[canceled]"),
    });
  });

  test.each([
    [["send", "--data", "{a: 1}"], "--data is not usable JSON"],
    [["send", "--data", '{"iban": 12345678901234567890}'], 'the number at "iban" is too large'],
    [["tasks", "list", "--url", "http://localhost:1"], "must be an https:// URL"],
    [["card", "--as", "sam"], "--as needs certs/dev.json"],
  ])("%j is bad usage", async (args, words) => {
    expect(await run(args, { cwd: folder() })).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(words),
    });
  });
});

test("hand-offs are picked from the failed tasks, here of another server", async () => {
  const agent = await startSdkAgent({ tls: world.pki.server, bindings: ["HTTP+JSON"] });
  onTestFinished(agent.close);
  const handOff = { agent: "tax", team: "Tax platform", contact: "#tax" };
  const elsewhere = (...args: string[]) => run([...args, "--url", agent.url]);
  const sent = await Promise.all([
    elsewhere("send", "fail"),
    elsewhere("send", "fail", "--data", JSON.stringify({ handOff })),
  ]);
  expect(sent.map(({ code }) => code)).toEqual([1, 1]);
  expect((await elsewhere("tasks", "list", "--hand-offs")).stdout).toMatch(
    /^.* failed +tax did not answer; hand off to Tax platform \(#tax\)\n$/,
  );
});

test("against warden dev, --as is enough, and the printed commands take a task to its end", async () => {
  const cwd = folder();
  const dev = spawn(process.execPath, [wardenCommand, "dev", "--grpc-port", "0", "--https-port", "0"], {
    cwd,
    stdio: ["ignore", "pipe", "ignore"],
  });
  onTestFinished(() => void dev.kill("SIGKILL"));
  await once(dev.stdout, "data");
  // The environment names another server, and --as must leave it out.
  const local = (line: string) => run(line.replace(/^ *(warden|node \S+) /, "").split(" "), { cwd });
  const printed = ({ stderr }, verb: string) =>
    stderr.split("\n").find((line) => line.includes(`${wardenCommand} ${verb}`));

  const [card, first] = await Promise.all([
    local("warden card --as sam"),
    local('warden send --as sam --skill review-contract --data {"contractId":"merger-umbrella"}'),
  ]);
  expect(card.stdout).toMatch(/^Legal .*review-contract.*fields +contractId: string/s);
  const second = await local(printed(first, "send"));
  expect([first.code, second.code]).toEqual([1, 1]);
  const watching = local(printed(second, "tasks watch"));
  const approved = await local(`${printed(second, "approvals").replace("APPROVER", "cleo")} --json`);
  expect(second.stderr).toContain(`watch ${JSON.parse(approved.stdout).taskId}`);
  expect(await watching).toMatchObject({ code: 0, stdout: expect.stringContaining("under the law of") });
  expect(existsSync(join(cwd, "warden-files"))).toBe(false);
});

test.each([
  ["..\\..\\boot.ini", "boot.ini"],
  ["/etc/", "file"],
  ["..", "file"],
  [".env", "env"],
  ["--force", "force"],
  ["NUL.txt", "file-NUL.txt"],
  ["a\u202egpj.exe", "a_gpj.exe"],
  ["Übersicht 2027.xlsx", "Übersicht_2027.xlsx"],
  [`${"文".repeat(300)}.pdf`, `${"文".repeat(48)}.pdf`],
])("the file name %j is saved as %j", (wished, saved) => {
  expect(safeName(wished)).toBe(saved);
});

test("a file with no name is called after its artifact, and one that was cut off says so", () => {
  const parts = [{ content: { $case: "raw", value: Buffer.from("x") }, filename: "", mediaType: "image/png" }];
  expect(filesOf({ name: "chart", parts, metadata: { partial: true } } as any)).toMatchObject([
    { name: "chart.png.partial" },
  ]);
});

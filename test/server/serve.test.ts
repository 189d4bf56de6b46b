/** `warden serve` and its configuration. */
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readConfig } from "../../src/server/config.js";
import { artifactOf } from "../support/caller.js";
import { warden } from "../support/command.js";
import { createWorld } from "../support/site.js";

const world = await createWorld();
const source = (types: string) => `import { defineAgent, defineSkill } from "a2a-warden";
const shout = defineSkill({ id: "shout", description: "Shouts.", targets: () => [], run: (text${types}, task) => task.artifact("out", text.toUpperCase()) });
export default defineAgent({ name: "Crier", description: "Shouts.", version: "1.0.0", skills: [shout] });`;
const refusal = (site) => warden(["serve", "--config", site.configFile]);

test.each([
  ["TypeScript with no package.json", { "agent.ts": source(": string") }],
  ["TypeScript in an ES module package", { "agent.ts": source(": string"), "package.json": '{"type":"module"}' }],
  ["JavaScript with no package.json", { "agent.js": source("") }],
])("it serves an agent in %s, and exits cleanly on SIGTERM", async (_name, files) => {
  const server = await world.site({ files, config: { agent: Object.keys(files)[0] } }).spawn();
  expect(artifactOf(await (await server.as("sam")).send(undefined, "hi"), "out")).toBe("HI");
  expect(await server.stop("SIGTERM")).toBe(0);
});

test("every mistake in the configuration is named with its line", async () => {
  const site = world.site({ config: { store: "mysql://db", limits: { callsPerSecnd: 5 } } });
  const lineOf = (words: string) =>
    readFileSync(site.configFile, "utf8")
      .split("\n")
      .findIndex((line) => line.includes(words)) + 1;
  const { code, stderr } = await refusal(site);
  expect(code).toBe(2);
  expect(stderr).toContain(`warden.yaml:${lineOf("mysql")}: store: must be sqlite:<file> or postgres://`);
  expect(stderr).toContain(`warden.yaml:${lineOf("callsPerSecnd")}: unknown key "limits.callsPerSecnd"`);
});

test("variables are filled in as values, and an unset one is named", () => {
  const site = world.site({ config: { store: "${STORE}", limits: { callsPerSecond: "${RATE}" } } });
  const config = readConfig(site.configFile, { STORE: "postgres://u:a #b: c@db/x", RATE: "5" });
  expect([config.store, config.limits.callsPerSecond]).toEqual([
    { kind: "postgres", url: "postgres://u:a #b: c@db/x" },
    5,
  ]);
  expect(() => readConfig(site.configFile, { RATE: "5" })).toThrow(
    /warden.yaml:\d+: the environment variable STORE is not set/,
  );
});

test.each(["127.0.0.256:8443", "[:::]:8443", "localhost:65536"])("%s is no address", (https) => {
  const { configFile } = world.site({ config: { listen: { grpc: "127.0.0.1:0", https } } });
  expect(() => readConfig(configFile)).toThrow("listen.https: must be host:port");
});

test("a file saved with a BOM and CRLF means the same; a repeated key is refused", () => {
  const { configFile } = world.site();
  const clean = readConfig(configFile);
  writeFileSync(configFile, `\ufeff${readFileSync(configFile, "utf8").replaceAll("\n", "\r\n")}`);
  expect(readConfig(configFile)).toEqual(clean);
  appendFileSync(configFile, "policies: other\r\n");
  expect(() => readConfig(configFile)).toThrow("must be unique");
});

test.each([
  ["a doubtful policy row", { data: "p, acme, *, *, docs/*, read, public, Deny, -\n" }, /data\.csv:1: .*Deny/],
  [
    "a card that would name every interface",
    { config: { listen: { grpc: "0:0", https: "[::0]:0" } } },
    /^The card would send callers to 0:0. Set publish.grpc .*\n.*\[::0\]:0. Set publish.https /,
  ],
  ["an agent that is not there", { config: { agent: "lost.ts" } }, /lost\.ts: cannot be read/],
  [
    "a file that exports no agent",
    { files: { "agent.js": "export default 7" } },
    /agent\.js: its default export must be defineAgent/,
  ],
])("%s stops the start", async (_name, change: any, words) => {
  expect(await refusal(world.site({ files: { "agent.js": source("") }, ...change }))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(words),
  });
});

test("a port that is taken stops the start, and lets go of the store", async () => {
  const files = { "agent.js": source("") };
  const taken = (await world.site({ files }).spawn()).https.replace("https://localhost", "127.0.0.1");
  const site = world.site({ files, config: { listen: { grpc: "127.0.0.1:0", https: taken } } });
  expect(await refusal(site)).toMatchObject({ code: 2, stderr: expect.stringContaining(`Cannot listen on ${taken}`) });
});

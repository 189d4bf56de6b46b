/** `warden init`, from a checkout. test/package/install.test.ts runs it from a packed copy. */
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { projectRoot, warden } from "../support/command.js";
import { startDev, typed } from "../support/dev.js";
import { folder } from "../support/folder.js";

test("the new folder passes its tests and serves at once, and git would take no key from it", async () => {
  const parent = folder();
  const path = join(parent, "My Agent");
  expect(await warden(["init", "My Agent"], { cwd: parent })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("cd 'My Agent'"),
  });
  const { name, dependencies } = JSON.parse(readFileSync(join(path, "package.json"), "utf8"));
  expect(name).toBe("my-agent");
  expect((await typed(`tar tzf ${dependencies["a2a-warden"].replace("file:", "")}`, path)).stdout).toContain(
    "package/dist/index.js",
  );

  const [tested, dev] = await Promise.all([typed("npm test", path), startDev(path)]);
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringMatching(/pass 4[\s\S]*No errors and no findings/) });
  const [send] = dev.printed(" send ");
  expect(send).toMatch(/^ {2}npx warden send/);
  expect((await typed(send, path)).stdout).toContain("Welcome aboard.");
  const { stdout: untracked } = await typed("git init -q && git status --porcelain", path);
  expect(untracked).toContain("warden.yaml");
  expect(untracked).not.toMatch(/certs|data|node_modules/);
}, 120_000);

test("--assistant writes a model with tools, which passes its tests once its packages are there", async () => {
  const path = folder();
  expect((await warden(["init", path, "--assistant"])).stdout).toMatch(/npm install\n {2}npm test/);
  const { dependencies } = JSON.parse(readFileSync(join(path, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies).filter((each) => !existsSync(join(path, "node_modules", each)))) {
    mkdirSync(dirname(join(path, "node_modules", name)), { recursive: true });
    symlinkSync(join(projectRoot, "node_modules", name), join(path, "node_modules", name));
  }
  expect(await typed("npm test", path)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/pass 2[\s\S]*No errors and no findings/),
  });
}, 120_000);

test("--json lists what was written", async () => {
  const { stdout } = await warden(["init", folder(), "--json"]);
  expect(JSON.parse(stdout)).toEqual({
    written: expect.arrayContaining(["agent.ts", "warden.yaml", "Dockerfile", ".dockerignore"]),
    kept: [],
  });
});

test("with a file in the way it writes nothing", async () => {
  const path = folder({ "agent.ts": "mine" });
  expect(await warden(["init", path])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("agent.ts: is there already"),
  });
  expect([readdirSync(path), readFileSync(join(path, "agent.ts"), "utf8")]).toEqual([["agent.ts"], "mine"]);
});

test("in an existing project it keeps package.json and .gitignore, and says what they lack", async () => {
  const files = {
    "package.json": '{"name":"mine","type":"commonjs"}',
    ".gitignore": "mine\n",
    Dockerfile: "FROM mine\n",
  };
  const path = folder(files);
  expect((await warden(["init", "."], { cwd: path })).stdout).toMatch(
    /package.json is unchanged[\s\S]*Add certs\/, data\/, secrets\/ and tls\//,
  );
  for (const [name, text] of Object.entries(files)) expect(readFileSync(join(path, name), "utf8")).toBe(text);
  expect(await typed("node --test", path)).toMatchObject({ code: 0, stdout: expect.stringContaining("pass 4") });
}, 60_000);

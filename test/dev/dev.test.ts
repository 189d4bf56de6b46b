/** `warden dev`, through the built command. */
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadProject } from "../../src/dev/project.js";
import { projectRoot, warden } from "../support/command.js";
import { startDev, typed } from "../support/dev.js";
import { folder } from "../support/folder.js";
import { startCollector } from "../support/otlp.js";

const collector = await startCollector();

const agent = `import { defineAgent, defineSkill } from "a2a-warden";
import { word } from "./word.js";
const summarize = defineSkill({ id: "summarize", description: "Says a word.", targets: () => [], reply: () => word });
export default defineAgent({ name: "Parrot", description: "Says a word.", version: "1.0.0", skills: [summarize] });`;

function project(files: Record<string, string> = {}) {
  const path = folder({ "agent.ts": agent, "word.ts": 'export const word = "first";', ...files });
  cpSync(join(projectRoot, "template"), path, { recursive: true, force: false });
  mkdirSync(join(path, "node_modules"));
  symlinkSync(projectRoot, join(path, "node_modules/a2a-warden"));
  const read = (name: string) => readFileSync(join(path, name), "utf8");
  return {
    path,
    read,
    write: (name: string, text: string) => writeFileSync(join(path, name), text),
    ask: async (as = "sam") => {
      const { stdout, stderr } = await warden(["send", "--as", as, "hi"], { cwd: path });
      return stdout + stderr;
    },
  };
}

test("in an empty folder it serves the example, and the calls that it prints work", async () => {
  const path = folder();
  const dev = await startDev(path);
  const [card, sent, parked] = await Promise.all(
    [...dev.printed(" card "), ...dev.printed(" send ")].map((line) => typed(line, path)),
  );
  expect(card).toMatchObject({ code: 0, stdout: expect.stringContaining("review-contract") });
  expect(sent).toMatchObject({ code: 0, stdout: expect.stringContaining("Clause") });
  expect(parked.stdout + parked.stderr).toContain("contracts.confidential");
  expect(await typed(dev.printed(" audit ")[0], path)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("corp/sam"),
  });
  expect(JSON.parse((await typed(dev.printed("curl --cacert")[0], path)).stdout).name).toBe("Legal");
  expect(existsSync(join(path, "data/warden.db"))).toBe(true);
  expect(await warden(["doctor", "--config", "certs/warden.yaml"], { cwd: path })).toMatchObject({ code: 0 });
  expect(await dev.stop()).toBe(0);
}, 90_000);

test("one agent calls another that is served beside it, as the same user, and waits for an approval there", async () => {
  const path = folder();
  cpSync(join(projectRoot, "examples/sales"), path, { recursive: true });
  const legal = join(projectRoot, "examples/legal/warden.yaml");
  const devYaml = join(path, "dev.yaml");
  writeFileSync(devYaml, readFileSync(devYaml, "utf8").replace("../legal/warden.yaml", legal));
  mkdirSync(join(path, "node_modules"));
  symlinkSync(projectRoot, join(path, "node_modules/a2a-warden"));
  symlinkSync(join(projectRoot, "node_modules/zod"), join(path, "node_modules/zod"));
  const dev = await startDev(path, undefined, collector.env);
  const { stderr } = await typed(dev.printed(" send ")[0], path);
  const hint = (words: string) => stderr.split("\n").find((line) => line.includes(words)) ?? "false";
  const approval = await typed(`${hint("approvals approve").replace("APPROVER", "cleo")} --json`, path);
  expect(JSON.parse(approval.stdout).requester).toMatchObject({
    user: "user:corp/sam",
    workload: "workload:spiffe://acme.test/sales",
    actors: ["user:corp/sales"],
  });
  expect(await typed(hint("tasks watch"), path)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Governing law"),
  });
  for (const name of ["Sales", "Legal"])
    expect((await collector.find((span) => span.name === `invoke_agent ${name}`)).service).toBe(name);
}, 90_000);

test.each([
  ["an ES module package", { "package.json": '{"type":"module"}' }],
  ["a CommonJS package", { "package.json": "{}" }],
])(
  "in %s, a broken import keeps the old agent serving, and a mended one is loaded",
  async (_name, files) => {
    const { path, write, ask } = project(files);
    const dev = await startDev(path);
    write("word.ts", 'export { word } from "./later.js";');
    await expect.poll(dev.output).toMatch(/was not loaded[\s\S]*later\.js/);
    expect(await ask()).toContain("first");
    write("later.ts", 'export const word = "second";');
    await expect.poll(dev.output).toContain("Reloaded Parrot.");
    expect(await ask()).toContain("second");
  },
  90_000,
);

test("it follows the agent, the configuration and the callers, and outlives one that cannot start", async () => {
  const { path, read, write, ask } = project();
  const dev = await startDev(path);
  const config = read("warden.yaml");
  write("warden.yaml", `${config}keys: other-keys\n`);
  await expect.poll(dev.output).toMatch(/was not loaded[\s\S]*this store's keys/);
  expect(await ask()).toContain("first");

  write("warden.yaml", config);
  write("dev.yaml", read("dev.yaml").replace("mia:", "noor:").replace("managers", "staff"));
  write("agent.ts", agent.replace("Parrot", "Echo").replace("=> word", "=> word.toUpperCase()"));
  await expect.poll(dev.output).toContain("Reloaded Echo.");
  await expect.poll(() => ask("noor"), { timeout: 30_000 }).toContain("FIRST");
}, 90_000);

test("a second one in the same folder is refused, and a killed one is not in the way", async () => {
  const { path, read, ask } = project();
  const first = await startDev(path);
  const ca = read("certs/ca.pem");
  await expect(startDev(path)).rejects.toThrow(/exit 2: Another `warden dev` is using/);
  expect(read("certs/ca.pem")).toBe(ca);
  await first.stop("SIGKILL");
  await startDev(path);
  expect(await ask()).toContain("first");
}, 90_000);

test("it replaces no certificate that it did not write", async () => {
  const { path, read } = project({ "certs/server.key": "a real key" });
  await expect(startDev(path)).rejects.toThrow(/exit 2: .*server\.key: was not written by `warden dev`/);
  expect([read("certs/server.key"), existsSync(join(path, "certs/ca.pem"))]).toEqual(["a real key", false]);
});

const production = `agent: agent.ts
listen: { grpc: "0.0.0.0:\${GRPC_PORT}", https: "\${HTTPS_ADDRESS}" }
publish: { grpc: "\${HOST}:443", https: "https://\${HOST}" }
tls: { cert: "\${SECRETS}/tls.crt", key: "\${SECRETS}/tls.key", clientCa: "\${SECRETS}/ca.crt" }
issuers:
  corp: { url: "\${ISSUER}", audience: ["\${AUDIENCE}"], tenants: "\${TENANT}", requireBoundTokens: "\${BOUND}" }
  partner: { url: "\${PARTNER}", audience: notes, tenant: globex }
policies: policies
store: \${DATABASE_URL}
keys: \${SECRETS}/keys
`;

test("a configuration for production starts without its variables, on a store of its own", async () => {
  const { path, ask } = project({ "warden.yaml": production });
  const dev = await startDev(path);
  expect(await ask()).toContain("first");
  expect((await typed(dev.printed(" audit ")[0], path)).stdout).toContain("corp/sam");
  expect(existsSync(join(path, "data/dev/warden.db"))).toBe(true);
}, 90_000);

test.each([
  [
    "warden.yaml",
    production.replace("policies: policies", "policies: ${RULES}"),
    /warden.yaml:8: .* RULES is not set$/,
  ],
  ["warden.yaml", "agent:\u00a0agent.ts\npolicies: policies\n", /warden.yaml:1: has a no-break space/],
  ["warden.yaml", `\`\`\`yaml\n# pasted\n${production}\`\`\``, /^.*warden.yaml:1: .* reserved character `$/],
  ["dev.yaml", "agents: { legl: warden.yaml }", /dev.yaml: agents.legl: is not in the registry/],
  ["dev.yaml", "callers: {}", /dev.yaml:1: callers: must name a caller/],
  ["dev.yaml", "callers:\n  sam: { workload: sales, tenant: acme }", /dev.yaml:2: callers.sam.workload: must be a URI/],
])("a mistake in %s is named", async (name, text, words) => {
  const { path } = project({ [name]: text });
  await expect(loadProject(join(path, "warden.yaml"), () => {})).rejects.toThrow(words);
});

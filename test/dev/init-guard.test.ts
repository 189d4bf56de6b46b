/** `warden init --guard`, and `warden doctor` on the entry that it writes. */
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { printable } from "../../src/core/printable.js";
import { guardFiles } from "../../src/dev/guard-files.js";
import { checkRegistry } from "../../src/doctor/registry.js";
import { readGuard } from "../../src/guard/guard.js";
import { loadPolicy } from "../../src/policy/load.js";
import { readCard } from "../../src/protocol/card-reader.js";
import { expectationsOf, readConfig } from "../../src/server/config.js";
import { createChainWorld } from "../support/chain.js";
import { warden, wardenCommand } from "../support/command.js";
import { startDev } from "../support/dev.js";
import { folder } from "../support/folder.js";
import { agentOf, skill } from "../support/skills.js";
import { startV03Agent } from "../support/v03.js";

const world = await createChainWorld();
const odd = { name: "x", description: 'Says: "hi"\n# no comment', tags: [] };
const old = await startV03Agent(({ parts }, { status }) => status("completed", `You said ${parts[0].text}`), {
  name: "Old, Odd Agent",
  capabilities: { streaming: true, extensions: [{ uri: "urn:test:billing", required: true }] },
  skills: [
    { ...odd, id: "look up, *" },
    { ...odd, id: "look-up", inputModes: ["text", "image/png"] },
  ],
});

test("the guard that it writes serves a 0.3 agent as it is, and keeps strangers out", async () => {
  const cwd = folder();
  expect((await warden(["init", "--guard", old.url], { cwd })).code).toBe(0);
  expect(readGuard(join(cwd, "guard.yaml")).skills).toMatchObject([
    { id: "look-up", description: odd.description },
    { id: "look-up-2", inputModes: ["text/plain", "image/png"] },
  ]);
  const { agents } = parse(readFileSync(join(cwd, "registry.yaml"), "utf8"));
  expect(agents).toMatchObject({ "old-odd-agent": { url: old.url, extensions: ["urn:test:billing"] } });
  expect(readFileSync(join(cwd, "policies/data.csv"), "utf8")).toMatch(/, unless\n(p, .*, call, .*\n){2}$/);

  await startDev(cwd);
  const [sam, guest, again] = await Promise.all([
    warden(["send", "hello", "--as", "sam"], { cwd }),
    warden(["send", "hello", "--as", "guest"], { cwd }),
    warden(["init", "--guard", old.url], { cwd }),
  ]);
  expect(sam).toMatchObject({ code: 0, stdout: "You said hello\n" });
  expect(guest.stderr).toContain("Permission denied");
  expect(again.stderr).toContain("is there already, so nothing was written");
}, 120_000);

test("it copies the schemas of an a2a-warden agent, and writes nothing for one that it cannot trust", async () => {
  const input = z.object({ count: z.int().min(1) });
  const { https } = await world.site().serve(agentOf(skill("count", () => {}, { input })));
  const cwd = folder();
  const [trusted, untrusted] = await Promise.all([
    warden(["init", "a", "--guard", https, "--ca", world.pki.caFile], { cwd }),
    warden(["init", "b", "--guard", https], { cwd }),
  ]);
  expect([trusted.code, untrusted.code === 0, existsSync(join(cwd, "b"))]).toEqual([0, false, false]);
  expect(readGuard(join(cwd, "a/guard.yaml")).skills[0].inputSchema).toMatchObject({
    properties: { count: { minimum: 1 } },
  });
}, 120_000);

test("the next command that it prints works in the new folder", async () => {
  const place = join(folder(), "guard");
  const { stdout } = await warden(["init", place, "--guard", old.url]);
  expect(resolve(place, /node (\S+) dev/.exec(stdout)[1])).toBe(wardenCommand);
});

test("doctor finds a required extension that the registry does not name", async () => {
  const { configFile } = world.caller({ without: old, with: { ...old, extensions: ["urn:test:billing"] } });
  const config = readConfig(configFile);
  const results = await checkRegistry(
    config.registry,
    config,
    await loadPolicy(config.policies, expectationsOf(config)),
  );
  const about = (name: string) => JSON.stringify(results.filter(({ check }) => check === `registry.${name}`));
  expect(about("without")).toMatch(/finding.*requires the extension urn:test:billing/);
  expect(about("with")).toMatch(/"ok".*JSONRPC \(A2A 0\.3\)/);
});

test("a hostile card's text stays text, and each of its skills gets an entry of its own", () => {
  const text = "x\n  targets: []\u2028\u009b2J\u202e\r";
  const ids = ["a", "a", "a-2", ...Array.from({ length: 120 }, (_, at) => "long".repeat(25) + at)];
  const skills = ids.map((id) => ({ id, description: text, inputModes: ["application/json", `image/png${text}`] }));
  const capabilities = { extensions: [{ uri: text, required: true }] };
  const card = readCard({ name: text, skills, capabilities });
  const files = guardFiles({ card } as any, { url: old.url });
  for (const content of files.values()) expect(printable(content)).toBe(content);
  const written = readGuard(join(folder(Object.fromEntries(files)), "guard.yaml")).skills;
  expect(written).toMatchObject(ids.map(() => ({ description: text, inputModes: ["application/json"] })));
});

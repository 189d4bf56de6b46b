/** The package as it is shipped. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { consumer, ownPackage } from "../support/consumer.js";
import { typed } from "../support/dev.js";
import { createWorld } from "../support/site.js";

const [path, world] = await Promise.all([consumer(), createWorld()]);
const shipped = join(path, "node_modules/a2a-warden");
const names = readdirSync(shipped, { recursive: true, encoding: "utf8" });

test("it imports each of its dependencies, and no other package", () => {
  const code = names
    .filter((name) => /^dist\/.*\.(js|d\.ts)$/.test(name))
    .map((name) => readFileSync(join(shipped, name), "utf8"));
  const specifier =
    /(?:^(?:import|export) (?:[^"\n]* from )?|\b(?:import|require)\(|\.url\)\()"((?:@[\w-]+\/)?\w[\w:.-]*)[^"]*"/gm;
  const imported = new Set(Array.from(code.join("\n").matchAll(specifier), ([, name]) => name));
  const { dependencies, optionalDependencies, peerDependencies } = ownPackage;
  const declared = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies });
  expect([...imported].filter((name) => !isBuiltin(name)).sort()).toEqual(declared.sort());
});

test("it holds no key, store or test of ours", () => {
  expect(names).toContain("warden.schema.json");
  expect(names.filter((name) => /^(src|test|bench)\b|\.(key|pem|token|db)$|(^|\/)(certs|data)\//.test(name))).toEqual(
    [],
  );
});

test("its command writes a project whose tests pass", async () => {
  expect(
    await typed(`node ${shipped}/${ownPackage.bin.warden} init notes && cd notes && npm test`, path),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("pass 4"),
  });
}, 120_000);

test("a host program starts a server, calls it and stops it, twice, and then ends by itself", async () => {
  const { configFile } = world.site();
  const [tls, token] = await Promise.all([world.certificateOf("sales"), world.provider.token({ user: "sam" })]);
  const credentials = { tls: { ca: tls.caFile, cert: tls.certFile, key: tls.keyFile }, token };
  writeFileSync(
    join(path, "host.js"),
    `import { defineAgent, defineSkill, startServer } from "a2a-warden";
    import { connect } from "a2a-warden/client";
    const shout = defineSkill({ id: "shout", description: "Shouts.", targets: () => [], run: (text, task) => task.artifact("out", text.toUpperCase()) });
    const agent = defineAgent({ name: "Crier", description: "Shouts.", version: "1.0.0", skills: [shout] });
    for (const word of ["one", "two"]) {
      const server = await startServer(${JSON.stringify(configFile)}, { agent });
      const client = await connect("https://localhost:" + server.ports.https, ${JSON.stringify(credentials)});
      console.log((await client.call("shout", word)).artifacts.out);
      await client.close();
      await server.close();
    }`,
  );
  expect(await typed("node host.js", path)).toMatchObject({ code: 0, stdout: "ONE\nTWO\n" });
}, 120_000);

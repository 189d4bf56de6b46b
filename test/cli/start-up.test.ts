/** A command loads the libraries that it uses, and no others: each costs tens of milliseconds. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";

const hook = `import { appendFileSync } from "node:fs";
export function load(url, context, next) {
  appendFileSync(new URL("loaded", import.meta.url), url + "\\n");
  return next(url, context);
}`;

async function librariesOf(line: string) {
  const start = 'import { register } from "node:module"; register("./hook.mjs", import.meta.url);';
  const path = folder({ "hook.mjs": hook, "start.mjs": start });
  await warden(line.split(" "), { env: { NODE_OPTIONS: `--import=${join(path, "start.mjs")}` } });
  const names = readFileSync(join(path, "loaded"), "utf8").match(/(?<=node_modules\/)(@[\w-]+\/)?[\w-]+/g);
  return [...new Set(names)].sort();
}

test.each([
  ["--help", ["commander"]],
  ["policy check policies", ["commander", "csv-parse", "lru-cache"]],
])("warden %s loads %j", async (line, libraries) => {
  expect(await librariesOf(line)).toEqual(libraries);
});

/** The agents that `warden init` can write. */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { manifest, packageFile } from "../core/manifest.js";

export interface Starter {
  /** The files by their paths in the new folder. */
  files(): Map<string, string | Buffer>;
  /** The packages that it needs beside this one, in the versions that this package is tested with. */
  readonly dependencies: Readonly<Record<string, string | undefined>>;
  /** The command that runs its tests. */
  readonly test: string;
  /** The commands that check its policy. */
  readonly checks: readonly string[];
  /** What has to be typed before its tests can run, and then before `warden dev`. */
  readonly beforeTest: readonly string[];
  readonly beforeDev: readonly string[];
}

function filesOf(folder: string, isWanted: (name: string) => boolean = () => true): [string, Buffer][] {
  const path = packageFile(folder);
  const names = readdirSync(path, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => isWanted(name) && statSync(join(path, name)).isFile()).sort();
  // npm leaves a file called .gitignore out of a package.
  return files.map((name) => [name.replace(/^gitignore$/, ".$&"), readFileSync(join(path, name))]);
}

function versionsOf(...names: string[]): Starter["dependencies"] {
  return Object.fromEntries(names.map((name) => [name, manifest.dependencies[name] ?? manifest.devDependencies[name]]));
}

const policyCheck = "warden policy check policies --agent agent.ts";

export const notes: Starter = {
  files: () => new Map(filesOf("template")),
  dependencies: versionsOf("zod"),
  test: "node --test",
  checks: [policyCheck, "warden policy test policies"],
  beforeTest: [],
  beforeDev: [],
};

/** The assistant example, with the template's configuration and the files that every project has. */
export const assistant: Starter = {
  files(): Map<string, string | Buffer> {
    // Running the example in a checkout leaves keys and a store in its folder.
    const example = filesOf("examples/assistant", (name) => !/^(certs|data|node_modules)\b/.test(name));
    const common = filesOf("template", (name) => /ignore$|^Dockerfile$/.test(name));
    const config = readFileSync(packageFile("template/warden.yaml"), "utf8").replace("notes", "assistant");
    return new Map<string, string | Buffer>([...common, ...example, ["warden.yaml", config]]);
  },
  dependencies: versionsOf("@ai-sdk/openai-compatible", "@modelcontextprotocol/sdk", "ai", "tsx", "zod"),
  test: "node --import tsx --test",
  checks: [policyCheck],
  beforeTest: ["npm install"],
  beforeDev: ["npx tsx tool-server.ts &", "export OPENAI_BASE_URL=… OPENAI_API_KEY=… MODEL=…"],
};

export function scriptsOf({ test, checks }: Starter): { dev: string; test: string } {
  return { dev: "warden dev", test: [test, ...checks].join(" && ") };
}

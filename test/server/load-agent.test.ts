import { expect, test } from "vitest";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { createWorld } from "../support/site.js";

const world = await createWorld();

test.each(["module", "commonjs"])(
  "an agent (%s) that uses paths of its tsconfig.json loads from another folder",
  async (type) => {
    const site = world.site({
      config: { agent: "src/agent.ts" },
      files: {
        "package.json": JSON.stringify({ type }),
        "tsconfig.json": '{ "compilerOptions": { "paths": { "@lib/*": ["./src/lib/*"] } } } // with a comment',
        "src/lib/name.ts": 'export const name: string = "Aliased";',
        "src/agent.ts": `import { defineAgent, defineSkill } from "a2a-warden";
        import { name } from "@lib/name";
        const idle = defineSkill({ id: "idle", description: "Idles.", targets: () => [], run() {} });
        export default defineAgent({ name, description: "Idles.", version: "1.0.0", skills: [idle] });`,
      },
    });
    const cwd = folder({ "tsconfig.json": '{ "compilerOptions": { "paths": { "@lib/*": ["./elsewhere/*"] } } }' });
    const { stdout } = await warden(["doctor", "--config", site.configFile], { cwd });
    expect(stdout).toMatch(/ok +agent +Aliased 1.0.0/);
  },
);

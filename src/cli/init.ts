import { resolve } from "node:path";
import type { Command } from "commander";
import { jsonOption } from "./options.js";
import { example, type JsonFlag, say, sayJson } from "./output.js";
import { shellQuote } from "./shell.js";

export function addInit(program: Command): void {
  program
    .command("init")
    .description("write a small agent with its configuration, policy and tests; it overwrites nothing")
    .argument("<dir>", "the folder, which is made if need be")
    .addOption(jsonOption())
    .addHelpText("after", example("warden init my-agent"))
    .action(async (dir: string, flags: JsonFlag) => {
      const { scaffold, scripts } = await import("../dev/scaffold.js");
      const { written, kept } = await scaffold(dir);
      if (flags.json) return sayJson({ written, kept });
      const lines = [`Wrote in ${dir}:`, ...written.map((name) => `  ${name}`), ""];
      const ownsScripts = !kept.includes("package.json");
      if (!ownsScripts) {
        lines.push("Your package.json is unchanged. It needs zod (npm install zod), and could have the script");
        lines.push(`  "test": "${scripts.test}"`, "");
      }
      if (kept.includes(".gitignore"))
        lines.push("Your .gitignore is unchanged. Add certs/, data/ and tls/: they hold keys.", "");
      const enter = resolve(dir) === resolve() ? [] : [`  cd ${shellQuote(dir)}`];
      say([...lines, "Next:", ...enter, ownsScripts ? "  npm test" : "  node --test", "  npx warden dev"].join("\n"));
    });
}

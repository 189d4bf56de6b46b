import { resolve } from "node:path";
import { type Command, Option } from "commander";
import type { CallerFlags } from "./calling/flags.js";
import { jsonOption } from "./options.js";
import { example, say, sayJson, UsageError } from "./output.js";
import { shellQuote } from "./shell.js";

export function addInit(program: Command): void {
  program
    .command("init")
    .description("write a small agent with its configuration, policy and tests; it overwrites nothing")
    .argument("[dir]", "the folder, which is made if need be; with --guard, this folder by default")
    .addOption(new Option("--assistant", "write a language model with MCP tools, on the AI SDK").conflicts("guard"))
    .option("--guard <url>", "write a guard for the agent at this address, from its card")
    .option("--ca <file>", "with --guard, the CAs to trust (WARDEN_CA)")
    .option("--cert <file>", "with --guard, a client certificate, if the card needs one (WARDEN_CERT)")
    .option("--key <file>", "its key (WARDEN_KEY)")
    .option("--workload <uri>", "with --guard, the identity that the agent's certificate must have")
    .option("--signer <file>", "with --guard, a JWKS file; one of its keys must have signed the card")
    .addOption(jsonOption())
    .addHelpText("after", example("warden init my-agent", "warden init my-guard --guard http://localhost:9000"))
    .action(async (dir: string | undefined, flags: CallerFlags & { guard?: string; assistant?: boolean }) => {
      if (flags.guard !== undefined) return (await import("./init-guard.js")).initGuard(dir ?? ".", flags.guard, flags);
      if (dir === undefined) throw new UsageError("Name the folder to write, as in `warden init my-agent`.");
      const { scaffold } = await import("../dev/scaffold.js");
      const { assistant, notes, scriptsOf } = await import("../dev/starters.js");
      const starter = flags.assistant ? assistant : notes;
      const { written, kept } = await scaffold(dir, starter);
      if (flags.json) return sayJson({ written, kept });
      const lines = [`Wrote in ${dir}:`, ...written.map((name) => `  ${name}`), ""];
      const ownsScripts = !kept.includes("package.json");
      if (!ownsScripts) {
        const needed = Object.entries(starter.dependencies).map(([name, range]) => shellQuote(`${name}@${range}`));
        lines.push(
          `Your package.json is unchanged. It needs \`npm install ${needed.join(" ")}\`, and could have the script`,
        );
        lines.push(`  "test": "${scriptsOf(starter).test}"`, "");
      }
      for (const name of kept.filter((each) => each.endsWith("ignore")))
        lines.push(`Your ${name} is unchanged. Add certs/, data/, secrets/ and tls/: they hold keys.`, "");
      const enter = resolve(dir) === resolve() ? [] : [`  cd ${shellQuote(dir)}`];
      const next = [
        ...starter.beforeTest,
        ownsScripts ? "npm test" : starter.test,
        ...starter.beforeDev,
        "npx warden dev",
      ];
      say([...lines, "Next:", ...enter, ...next.map((line) => `  ${line}`)].join("\n"));
    });
}

/** `warden init --guard`: reads an agent's card, and writes a guard for that agent. */
import { relative, resolve } from "node:path";
import { guardFiles } from "../dev/guard-files.js";
import { scaffoldFiles } from "../dev/scaffold.js";
import { withConnection } from "./calling/caller.js";
import type { CallerFlags } from "./calling/flags.js";
import { say, sayJson } from "./output.js";
import { ownCommand, shellQuote } from "./shell.js";

export function initGuard(dir: string, url: string, flags: CallerFlags): Promise<void> {
  return withConnection({ ...flags, url, sidecar: true }, async ({ connection }) => {
    // A guard for an agent that cannot be called is of no use, so find that out before anything is written.
    await connection.routes();
    const fromFolder = (file: string | undefined): string | undefined => file && relative(dir, resolve(file));
    const ca = /^https:/i.test(url) ? fromFolder(flags.ca ?? process.env.WARDEN_CA) : undefined;
    const address = { url, ca, workload: flags.workload, signer: fromFolder(flags.signer) };
    const { written, kept } = scaffoldFiles(dir, guardFiles(await connection.describe(), address));
    if (flags.json) return sayJson({ written, kept });
    const lines = [`Wrote in ${dir}:`, ...written.map((name) => `  ${name}`), ""];
    if (kept.length > 0) lines.push("Your .gitignore is unchanged. Add certs/, data/ and tls/: they hold keys.", "");
    lines.push("List in guard.yaml the data that each skill can reach. Then:");
    if (resolve(dir) !== resolve()) lines.push(`  cd ${shellQuote(dir)}`);
    say([...lines, `  ${ownCommand(dir)} dev`].join("\n"));
  });
}

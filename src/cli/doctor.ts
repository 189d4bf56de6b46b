import type { Command } from "commander";
import { readText } from "../core/config/text-file.js";
import type { CheckResult } from "../doctor/result.js";
import { count } from "../review/words/phrases.js";
import { type ConfigFlag, configOption, jsonOption } from "./options.js";
import { divertConsole, example, exitCode, exitWhenWritten, type JsonFlag, report } from "./output.js";

const marks = { ok: "ok  ", note: "note", finding: "FIX " } as const;

function asText(results: readonly CheckResult[]): string {
  const width = Math.max(...results.map(({ check }) => check.length));
  const below = `\n${" ".repeat(width + 8)}`;
  const lines = results.map(({ status, check, message, fix }) =>
    `${marks[status]}  ${check.padEnd(width)}  ${message}${fix ? `\n→ ${fix}` : ""}`.replaceAll("\n", below),
  );
  const findings = results.filter(({ status }) => status === "finding").length;
  return [...lines, "", findings > 0 ? `${count(findings, "finding")}.` : "Ready to serve."].join("\n");
}

export function addDoctor(program: Command): void {
  program
    .command("doctor")
    .description("check a configuration before it serves, and say how to fix each finding; it changes nothing")
    .addOption(configOption())
    .option("--token-file <file>", "check a user's access token, and try to exchange it for each agent in the registry")
    .addOption(jsonOption())
    .addHelpText("after", example("warden doctor --config warden.yaml"))
    .action(async (flags: JsonFlag & ConfigFlag & { tokenFile?: string }) => {
      divertConsole();
      const token = flags.tokenFile === undefined ? undefined : readText(flags.tokenFile);
      const results = await (await import("../doctor/doctor.js")).runDoctor(flags.config, { token });
      report(flags, results, asText);
      if (results.some(({ status }) => status === "finding")) process.exitCode = exitCode.finding;
      exitWhenWritten();
    });
}

#!/usr/bin/env node
/** The `warden` command. Each command loads what it needs when it runs, so that all start quickly. */
import { Command, CommanderError } from "commander";
import { messageOf, WardenError } from "../core/errors.js";
import { manifest } from "../core/manifest.js";
import { addApprovals } from "./approvals.js";
import { addAudit } from "./audit.js";
import { addCard } from "./card.js";
import { addDev } from "./dev.js";
import { addDoctor } from "./doctor.js";
import { addFind } from "./find.js";
import { addInit } from "./init.js";
import { addKeys } from "./keys.js";
import { addErase } from "./operator.js";
import { example, exitCode, type JsonFlag, sayJson, warn } from "./output.js";
import { addPolicy } from "./policy.js";
import { addSend } from "./send.js";
import { addServe } from "./serve.js";
import { addTasks } from "./tasks.js";

const program = new Command("warden")
  .description(manifest.description)
  .version(manifest.version)
  .addHelpText("after", example("warden dev"))
  .exitOverride();

addInit(program);
addDev(program);
addDoctor(program);
addServe(program);
addCard(program);
addFind(program);
addSend(program);
addTasks(program);
addApprovals(program);
addAudit(program);
addErase(program);
addKeys(program);
addPolicy(program);

// A reader such as `head` may close the pipe early, which is not an error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

let flags: JsonFlag = {};
program.hook("preAction", (_, command) => {
  flags = command.opts();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? exitCode.fine : exitCode.usage;
  } else if (error instanceof WardenError) {
    const { reason, message, details } = error;
    warn(`${reason}: ${message}`);
    if (flags.json) sayJson({ error: { reason, message, metadata: details.metadata, violations: details.violations } });
    process.exitCode = exitCode.finding;
  } else {
    warn(messageOf(error));
    process.exitCode = exitCode.usage;
  }
}

/** The built command, from starting its process to its end. */
import { equal, ok } from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { packageFile } from "../../src/core/manifest.js";
import { figure } from "../figures.js";
import { inputOf } from "../load/calls.js";
import type { Report, Timing } from "../report.js";
import { register, startOurs, wardenCommand } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { mostTasks, seeded } from "../rig/seed.js";
import { environment } from "../rig/server.js";
import { audience, workloads } from "../rig/users.js";

interface Timed extends Timing {
  /** Of its standard output. */
  readonly lines: number;
}

async function time(rig: Rig, size: string, rounds: number, args: readonly string[], env = {}): Promise<Timed> {
  const milliseconds: number[] = [];
  let lines = 0;
  while (milliseconds.length < (rig.quick ? 1 : rounds)) {
    const start = performance.now();
    const child = spawn(...rig.cores.node([wardenCommand, ...args]), {
      cwd: rig.folder,
      env: { ...environment(rig), ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    rig.defer(() => child.kill("SIGKILL"));
    lines = 0;
    child.stdout.on("data", (piece: Buffer) => {
      for (let at = piece.indexOf("\n"); at >= 0; at = piece.indexOf("\n", at + 1)) lines++;
    });
    const [[code], complaint] = await Promise.all([once(child, "close"), text(child.stderr)]);
    equal(code, 0, `warden ${args.join(" ")} ended with ${code}: ${complaint}`);
    milliseconds.push(performance.now() - start);
  }
  return { size, milliseconds, lines };
}

export async function auditCommands(rig: Rig, report: Report): Promise<void> {
  const stores = [await seeded(rig, "finished", mostTasks(rig) / 10), await seeded(rig, "finished", mostTasks(rig))];
  const commands: Record<string, (taskIds: readonly string[]) => { args: string[]; lines: number }> = {
    "audit list": (taskIds) => ({ args: ["list"], lines: taskIds.length }),
    "audit list --task": (taskIds) => ({ args: ["list", "--task", taskIds.at(-1) as string], lines: 1 }),
    "audit verify": () => ({ args: ["verify"], lines: 1 }),
  };
  for (const [name, commandOf] of Object.entries(commands)) {
    const timings: Timed[] = [];
    for (const { configFile, taskIds } of stores) {
      const { args, lines } = commandOf(taskIds);
      const timed = await time(rig, `${figure(taskIds.length)} records`, 1, ["audit", ...args, "--config", configFile]);
      ok(timed.lines >= lines, `${name} printed ${timed.lines} lines of ${lines}`);
      timings.push(timed);
    }
    report.timing(`\`warden ${name}\``, ...(timings as [Timed, Timed]));
  }
}

/** Commands load their code only when they run, so `--help` would show nothing: each does some real work. */
export async function commandStarts(rig: Rig, report: Report): Promise<void> {
  const server = await startOurs(rig);
  const env = {
    WARDEN_URL: `https://127.0.0.1:${server.ports.https}`,
    WARDEN_CA: "ca.pem",
    WARDEN_CERT: "client.pem",
    WARDEN_KEY: "client.key",
    WARDEN_TOKEN: rig.tokenOf(0),
  };
  const config = ["--config", server.configFile];
  const caller = ["--tenant", "acme", "--workload", workloads.caller, "--user", "corp/sam", "--group", "corp/team-0"];
  const commands: Record<string, readonly string[]> = {
    "--version": [],
    doctor: config,
    card: [],
    find: ["--registry", register(rig, { url: `https://127.0.0.1:${server.ports.https}`, audience })],
    send: ["--skill", "echo", "--data", JSON.stringify(inputOf(0))],
    "tasks list": [],
    "approvals list": [],
    "audit list": config,
    "audit verify": config,
    "keys list": config,
    "policy check": ["policies"],
    "policy explain": ["policies", ...caller, "--skill", "echo"],
    "policy who-can": ["policies", "--skill", "echo"],
    "policy diff": ["policies", "policies"],
    "policy test": [packageFile("policies")],
    "policy replay": config,
    "policy report": config,
  };
  for (const [name, args] of Object.entries(commands)) {
    const timed = await time(rig, "start-up", 3, [...name.split(" "), ...args], env);
    ok(timed.lines > 0, `warden ${name} printed nothing`);
    report.timing(`\`warden ${name}\``, timed);
  }
  report.timing("`warden init`", await time(rig, "start-up", 1, ["init", join(rig.newFolder(), "agent")]));
}

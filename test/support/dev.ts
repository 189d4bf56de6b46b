import { exec, spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { wardenCommand } from "./command.js";

/** The environment of a user's terminal: nothing of the npm or the test runner that runs these tests. */
export const terminal = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|VITEST|NODE_OPTIONS)/i.test(name))),
  OTEL_NODE_RESOURCE_DETECTORS: "none",
  npm_config_offline: "true",
  npm_config_update_notifier: "false",
};

/** Runs a line as a user would type it. */
export function typed(line: string, cwd: string) {
  return new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
    exec(line, { cwd, env: terminal, timeout: 100_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code ?? -1) : 0, stdout, stderr }),
    );
  });
}

/** Starts `warden dev` on free ports, and resolves once it has greeted. It ends with the test. */
export async function startDev(cwd: string, command = wardenCommand, env = {}) {
  const child = spawn(process.execPath, [command, "dev", "--grpc-port", "0", "--https-port", "0"], {
    cwd,
    env: { ...terminal, ...env },
  });
  const exited = once(child, "close").then(([code, signal]) => code ?? signal);
  const stop = (signal: NodeJS.Signals = "SIGINT") => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => void stop("SIGKILL"));
  let output = "";
  await new Promise<void>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        output += text;
        if (output.includes("A2AService/SendMessage")) resolve();
      });
    }
    exited.then((code) => reject(new Error(`exit ${code}: ${output}`)));
  });
  const printed = (word: string) => output.split("\n").filter((line) => line.startsWith("  ") && line.includes(word));
  return { output: () => output, printed, stop };
}

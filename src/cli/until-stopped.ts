import { setFlagsFromString } from "node:v8";
import { formatError, loggedError } from "../telemetry/errors.js";
import { exitCode, warn } from "./output.js";

/**
 * Runs a server until SIGTERM or SIGINT, then drains it. A second signal ends the process at once. An uncaught
 * exception that belongs to no task also drains the server, because the process may be in an unknown state.
 */
export async function untilStopped(start: () => Promise<{ close(): Promise<void> }>): Promise<never> {
  const { failOwningTask, isFromAgent } = await import("../skill/scope.js");
  const signals = ["SIGTERM", "SIGINT"] as const;
  const stopped = new Promise<void>((resolve) => {
    let signaled = false;
    // The listener stays registered, because some libraries exit on a signal if theirs is the only listener.
    const stop = (signal: NodeJS.Signals): void => {
      if (signaled) process.removeAllListeners(signal).kill(process.pid, signal);
      signaled = true;
      resolve();
    };
    for (const signal of signals) process.on(signal, stop);
    process.on("uncaughtException", (error) => {
      if (isFromAgent(error)) return;
      warn(`An exception that belongs to no task stops the server: ${formatError(loggedError(error))}`);
      process.exitCode = exitCode.finding;
      resolve();
    });
  });
  // An unhandled rejection has not interrupted any running code, so the server keeps running.
  process.on("unhandledRejection", (reason) => {
    if (!failOwningTask(reason)) warn(`Unhandled rejection: ${formatError(loggedError(reason))}`);
  });
  // A full disk or a closed pipe may lose output, but must not crash the process.
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners("error").on("error", () => {});
  // This process exits explicitly, so an export can use the standard timeout and survive a collector's restart.
  process.env.OTEL_EXPORTER_OTLP_TIMEOUT ||= "10000";
  // Calls that wait for the same commit all survive a garbage collection together. V8 would then treat their objects as
  // long-lived and allocate them in the old generation from then on, which makes a call about a sixth more expensive.
  setFlagsFromString("--no-allocation-site-pretenuring");
  const server = await start();
  await stopped;
  await server.close();
  // A skill that ignored its signal may still be holding the event loop.
  process.exit();
}

import { setFlagsFromString } from "node:v8";
import { errorInWords, loggedError } from "../telemetry/errors.js";
import { exitCode, warn } from "./output.js";

/**
 * Runs a server until SIGTERM or SIGINT, then drains it. A second signal ends the process at once. An exception that is
 * no task's may have left the process in any state, so that drains it too.
 */
export async function untilStopped(start: () => Promise<{ close(): Promise<void> }>): Promise<never> {
  const { blameAgent, isFromAgent } = await import("../skill/scope.js");
  const signals = ["SIGTERM", "SIGINT"] as const;
  const stopped = new Promise<void>((resolve) => {
    let signaled = false;
    // The listener stays, because some libraries end the process on a signal that nobody else listens for.
    const stop = (signal: NodeJS.Signals): void => {
      if (signaled) process.removeAllListeners(signal).kill(process.pid, signal);
      signaled = true;
      resolve();
    };
    for (const signal of signals) process.on(signal, stop);
    process.on("uncaughtException", (error) => {
      if (isFromAgent(error)) return;
      warn(`An exception that belongs to no task stops the server: ${errorInWords(loggedError(error))}`);
      process.exitCode = exitCode.finding;
      resolve();
    });
  });
  // A promise that was forgotten has interrupted nothing, so it is no reason to stop.
  process.on("unhandledRejection", (reason) => {
    if (!blameAgent(reason)) warn(`Unhandled rejection: ${errorInWords(loggedError(reason))}`);
  });
  // A full disk or a closed pipe must cost output, and not the process.
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners("error").on("error", () => {});
  // This process ends itself, so an export may take the standard time and outlast a collector's restart.
  process.env.OTEL_EXPORTER_OTLP_TIMEOUT ||= "10000";
  // Calls that wait for one commit all outlive a collection together. V8 would then take their objects for long-lived
  // ones and allocate them in the old generation from there on, which makes a call cost about a sixth more.
  setFlagsFromString("--no-allocation-site-pretenuring");
  const server = await start();
  await stopped;
  await server.close();
  // A skill that ignored its signal may still be holding the event loop.
  process.exit();
}

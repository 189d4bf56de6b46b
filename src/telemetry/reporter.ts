import type { Metrics } from "./metrics.js";
import type { Telemetry } from "./telemetry.js";

/** The parts of a server that are needed to record spans and metrics. */
export interface Reporter {
  readonly agent: { readonly name: string };
  readonly telemetry: Telemetry;
  readonly metrics: Metrics;
}

import { type DestinationStream, levels } from "pino";
import { printable, printableLine } from "../core/printable.js";
import { formatError } from "./errors.js";

/**
 * Formats JSON log entries for people to read. Each entry takes one line, and an error's stack is indented below it.
 */
export function readable(write: (text: string) => void): DestinationStream {
  return {
    write(json: string): void {
      const { time, level, msg = "", err, pid: _pid, hostname: _host, span_id: _span, ...facts } = JSON.parse(json);
      const clock = new Date(time).toTimeString().slice(0, 8);
      const pairs = Object.entries(facts).map(
        ([name, value]) => `${name}=${typeof value === "string" && !/\s/.test(value) ? value : JSON.stringify(value)}`,
      );
      const line = printableLine([`${clock} ${levels.labels[level]?.padEnd(5)} ${msg}`, ...pairs].join("  "));
      write(err ? `${line}\n${printable(formatError(err)).replace(/^/gm, "    | ")}` : line);
    },
  };
}

import { writeSync } from "node:fs";
import type { DestinationStream } from "pino";

/** How long a write waits when the pipe is full because its reader is slow. */
const maxWaitMs = 200;
const waitMs = 5;
const pause = new Int32Array(new SharedArrayBuffer(4));

/**
 * Writes each line synchronously, so that a crash loses none. A line that cannot be written, for example on a full
 * disk, is dropped and counted.
 */
export class LogOutput implements DestinationStream {
  dropped = 0;
  readonly #fd: number;
  /** The number of lines dropped since the last successful write. */
  #unreported = 0;

  constructor(fd: number) {
    this.#fd = fd;
  }

  write(line: string): void {
    const dropped = this.#unreported;
    // The note starts a line of its own, since the last one may have been cut off.
    const note =
      dropped > 0
        ? `\n${JSON.stringify({ level: 40, time: Date.now(), dropped, msg: "Log lines were dropped" })}\n`
        : "";
    if (this.#tryWrite(Buffer.from(note + line), dropped > 0 ? 0 : maxWaitMs)) {
      this.#unreported = 0;
    } else {
      this.#unreported++;
      this.dropped++;
    }
  }

  #tryWrite(bytes: Buffer, timeoutMs: number): boolean {
    for (let written = 0, waited = 0; written < bytes.length; ) {
      try {
        written += writeSync(this.#fd, bytes, written);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "EAGAIN" || waited >= timeoutMs) return false;
        Atomics.wait(pause, 0, 0, waitMs);
        waited += waitMs;
      }
    }
    return true;
  }
}

export const standardError = new LogOutput(2);

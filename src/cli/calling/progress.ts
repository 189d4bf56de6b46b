import type { FileProgress } from "../../client/files/file-service.js";
import { printableLine } from "../../core/printable.js";

const redrawMs = 100;
const clearLine = "\r\x1b[K";
let drawnAt = -Infinity;
let isShown = false;

const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

/** Shows how far a file has got, on one line that is redrawn. It writes nothing unless standard error is a terminal. */
export function showProgress({ direction, filename, bytes, size }: FileProgress): void {
  if (bytes === size) endProgress();
  if (!process.stderr.isTTY || bytes === size || performance.now() - drawnAt < redrawMs) return;
  drawnAt = performance.now();
  isShown = true;
  const amount = size ? `${Math.floor((100 * bytes) / size)}% of ${megabytes(size)} MB` : `${megabytes(bytes)} MB`;
  const name = [...printableLine(filename)].slice(0, 20).join("");
  process.stderr.write(`${clearLine}${direction === "upload" ? "Uploading" : "Downloading"} ${name}: ${amount}`);
}

export function endProgress(): void {
  if (isShown) process.stderr.write(clearLine);
  isShown = false;
  drawnAt = -Infinity;
}

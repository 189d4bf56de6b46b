const everyMs = 200;

/** Runs `work`. On a terminal, it shows the progress once the work has taken a noticeable time. */
export async function withProgress<T>(
  label: string,
  work: (onProgress: (fraction: number) => void) => T | Promise<T>,
  stream: Pick<NodeJS.WriteStream, "isTTY" | "write"> = process.stderr,
): Promise<T> {
  if (!stream.isTTY) return work(() => {});
  const wipe = "\r\x1b[K";
  let shownAt = performance.now();
  try {
    return await work((fraction) => {
      if (performance.now() - shownAt < everyMs) return;
      shownAt = performance.now();
      stream.write(`${wipe}${label}… ${Math.floor(fraction * 100)}%`);
    });
  } finally {
    stream.write(wipe);
  }
}

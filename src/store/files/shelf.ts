/** The bytes of a file from `start` up to, but not including, `end`. */
export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

/** Where the bytes of files are kept: in the database, or in an S3 bucket. */
export interface Shelf {
  /** What a file's row says of where its bytes are. */
  readonly place: string;
  /** Resolves when all of `content` is stored. After a failure, the caller removes what was written. */
  write(id: string, content: AsyncIterable<Uint8Array>): Promise<void>;
  /** Yields the bytes of a range that is not empty. It may end early if the file is deleted meanwhile. */
  read(id: string, range: ByteRange): AsyncIterable<Uint8Array>;
  /** Removes a file's bytes, if there are any. `isWhole` is false if `write` may not have finished. */
  remove(id: string, isWhole: boolean): Promise<void>;
}

/**
 * Cuts a stream into blocks of `size` bytes and a shorter last one. It fills two buffers in turn, so that a large file
 * makes no garbage. A block is therefore valid only until the one after the next is asked for.
 */
export async function* blocksOf(content: AsyncIterable<Uint8Array>, size: number): AsyncGenerator<Buffer> {
  // Shared memory reaches SQLite's thread without being copied.
  const newBlock = (): Buffer => Buffer.from(new SharedArrayBuffer(size));
  let block: Buffer = newBlock();
  let spare: Buffer | undefined;
  let filled = 0;
  for await (const piece of content) {
    for (let taken = 0; taken < piece.length; ) {
      const bytes = piece.subarray(taken, taken + size - filled);
      block.set(bytes, filled);
      taken += bytes.length;
      filled += bytes.length;
      if (filled < size) continue;
      yield block;
      [block, spare, filled] = [spare ?? newBlock(), block, 0];
    }
  }
  // The copy leaves out the rest of the buffer, which holds earlier bytes.
  if (filled > 0) yield Buffer.from(block.subarray(0, filled));
}

/** Writes each block while the next one is being filled. No write is in progress any more when it settles. */
export async function writeBlocks(
  blocks: AsyncIterable<Buffer>,
  write: (block: Buffer, index: number) => Promise<void>,
): Promise<number> {
  let writing: Promise<void> | undefined;
  let count = 0;
  try {
    for await (const block of blocks) {
      await writing;
      writing = write(block, count++);
      // A failure is reported when the write is awaited.
      writing.catch(() => {});
    }
  } finally {
    await writing;
  }
  return count;
}

import type { Write } from "./write.js";

/** The places at which a test can make the store fail or wait. A hook that throws or rejects fails the commit. */
export interface FaultPoints {
  /** Nothing of the write is stored yet. */
  beforeCommit?(write: Write): void | Promise<void>;
  /** The write is stored and its followers have it, but its writer has not been told. */
  afterCommit?(write: Write): void | Promise<void>;
}

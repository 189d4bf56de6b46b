import type { Write } from "./write.js";

/** The places at which a test can make the store fail or wait. A hook that throws or rejects fails the commit. */
export interface FaultPoints {
  /** Called before any of the write is stored. */
  beforeCommit?(write: Write): void | Promise<void>;
  /** Called after the write is stored and published to the feed, but before `commit` resolves. */
  afterCommit?(write: Write): void | Promise<void>;
}

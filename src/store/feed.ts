import type { EventRun, LogEvent, LogPosition } from "./events.js";
import { BrokenLog, type TaskReader } from "./task-reader.js";
import type { TaskChange } from "./write.js";

/** Neither function may throw. */
export interface FeedListener {
  /** Gets each committed event once, in order. Events that only a replay needs may be left out. */
  receive(events: readonly LogEvent[]): void;
  /**
   * Called if the store has lost events that the listener already received. No more events are delivered after this.
   */
  broken(): void;
}

interface Follower {
  readonly listener: FeedListener;
  position: LogPosition;
}

const retryMs = 500;

const samePosition = (one: LogPosition, other: LogPosition | undefined): boolean =>
  one.seq === other?.seq && one.writer === other.writer;

/**
 * Delivers committed events to the followers of a task. Each follower has its own position in the log. A local commit
 * that starts at that position is delivered at once; in every other case the events are read from the store. So a lost
 * or early wake-up can delay an event, but never drop or repeat one.
 */
export class Feed {
  readonly #reader: TaskReader;
  readonly #followers = new Map<string, Set<Follower>>();
  /** The tasks being read, and whether they changed again meanwhile. */
  readonly #reading = new Map<string, boolean>();

  constructor(reader: TaskReader) {
    this.#reader = reader;
  }

  /** Follows the events after `position`. Returns the function that stops. */
  follow(taskId: string, { seq, writer }: LogPosition, listener: FeedListener): () => void {
    const follower = { listener, position: { seq, writer } };
    const followers = this.#followers.get(taskId) ?? new Set();
    this.#followers.set(taskId, followers.add(follower));
    return () => this.#remove(taskId, follower);
  }

  publish(change: TaskChange): void {
    const followers = this.#followers.get(change.row.id);
    if (!followers) return;
    const start = { seq: change.follows, writer: change.followsWriter };
    for (const follower of followers) {
      if (samePosition(follower.position, start)) deliver(follower, change);
      else if (!samePosition(follower.position, change)) this.catchUp(change.row.id);
    }
  }

  /** Reads and delivers the events that the task's followers have not received yet. */
  catchUp(taskId: string): void {
    if (!this.#followers.has(taskId)) return;
    const busy = this.#reading.has(taskId);
    this.#reading.set(taskId, busy);
    if (!busy) void this.#read(taskId);
  }

  /** Catches up on every followed task that has changed or disappeared without a notice. */
  async review(): Promise<void> {
    const ids = [...this.#followers.keys()];
    const ends = new Map((await this.#reader.ends(ids)).map((end) => [end.id, end]));
    for (const id of ids) {
      if ([...(this.#followers.get(id) ?? [])].some(({ position }) => !samePosition(position, ends.get(id))))
        this.catchUp(id);
    }
  }

  async #read(taskId: string): Promise<void> {
    const all = (): Follower[] => [...(this.#followers.get(taskId) ?? [])];
    try {
      // Followers at the same position share one read. Nearly all followers of a task are at the same position.
      for (let remaining = all(); remaining[0]; ) {
        const { position } = remaining[0];
        const group = remaining.filter((follower) => samePosition(follower.position, position));
        remaining = remaining.filter((follower) => !samePosition(follower.position, position));
        await this.#readFor(taskId, position, group);
      }
    } catch {
      setTimeout(() => this.catchUp(taskId), retryMs).unref();
    }
    const again = this.#reading.get(taskId);
    this.#reading.delete(taskId);
    if (again) this.catchUp(taskId);
  }

  async #readFor(taskId: string, from: LogPosition, group: readonly Follower[]): Promise<void> {
    let position = from;
    // During the read, a follower may have stopped, or a local commit may have advanced its position.
    const waiting = (): Follower[] =>
      group.filter((each) => samePosition(each.position, position) && this.#followers.get(taskId)?.has(each));
    try {
      for await (const run of this.#reader.eventsAfter(taskId, from)) {
        for (const follower of waiting()) deliver(follower, run);
        position = run;
      }
    } catch (error) {
      if (!(error instanceof BrokenLog)) throw error;
      for (const follower of waiting()) {
        this.#remove(taskId, follower);
        follower.listener.broken();
      }
    }
  }

  #remove(taskId: string, follower: Follower): void {
    const followers = this.#followers.get(taskId);
    if (followers?.delete(follower) && followers.size === 0) this.#followers.delete(taskId);
  }
}

function deliver(follower: Follower, { seq, writer, events }: EventRun): void {
  follower.position = { seq, writer };
  follower.listener.receive(events);
}

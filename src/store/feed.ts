import type { EventRun, LogEvent, LogPosition } from "./events.js";
import { BrokenLog, type TaskReader } from "./task-reader.js";
import type { TaskChange } from "./write.js";

/** Neither function may throw. */
export interface FeedListener {
  /** Gets each committed event once, in order. Those that only a replay needs may be left out. */
  receive(events: readonly LogEvent[]): void;
  /** The store no longer has the events that the listener was given, so nothing more comes. */
  broken(): void;
}

interface Follower {
  readonly listener: FeedListener;
  place: LogPosition;
}

const retryMs = 500;

const samePlace = (one: LogPosition, other: LogPosition | undefined): boolean =>
  one.seq === other?.seq && one.writer === other.writer;

/**
 * Follows tasks. Each follower has its own place in the log: a local commit that starts there is
 * handed over at once, and anything else sends it to the store, so that a lost or early wake-up
 * can delay an event but never drop or repeat one.
 */
export class Feed {
  readonly #reader: TaskReader;
  readonly #followers = new Map<string, Set<Follower>>();
  /** The tasks being read, and whether they changed again meanwhile. */
  readonly #reading = new Map<string, boolean>();

  constructor(reader: TaskReader) {
    this.#reader = reader;
  }

  /** Follows the events after `place`. Returns the function that stops. */
  follow(taskId: string, { seq, writer }: LogPosition, listener: FeedListener): () => void {
    const follower = { listener, place: { seq, writer } };
    const followers = this.#followers.get(taskId) ?? new Set();
    this.#followers.set(taskId, followers.add(follower));
    return () => this.#remove(taskId, follower);
  }

  publish(change: TaskChange): void {
    const followers = this.#followers.get(change.row.id);
    if (!followers) return;
    const start = { seq: change.follows, writer: change.followsWriter };
    for (const follower of followers) {
      if (samePlace(follower.place, start)) deliver(follower, change);
      else if (!samePlace(follower.place, change)) this.catchUp(change.row.id);
    }
  }

  /** Reads whatever the task's followers have not had yet. */
  catchUp(taskId: string): void {
    if (!this.#followers.has(taskId)) return;
    const busy = this.#reading.has(taskId);
    this.#reading.set(taskId, busy);
    if (!busy) void this.#read(taskId);
  }

  /** Finds the followed tasks that have moved on, or been lost, unnoticed. */
  async review(): Promise<void> {
    const ids = [...this.#followers.keys()];
    const ends = new Map((await this.#reader.ends(ids)).map((end) => [end.id, end]));
    for (const id of ids) {
      if ([...(this.#followers.get(id) ?? [])].some(({ place }) => !samePlace(place, ends.get(id)))) this.catchUp(id);
    }
  }

  async #read(taskId: string): Promise<void> {
    const all = (): Follower[] => [...(this.#followers.get(taskId) ?? [])];
    try {
      // Followers that stand at the same place, as nearly all do, share one read.
      for (let left = all(); left[0]; ) {
        const { place } = left[0];
        const group = left.filter((follower) => samePlace(follower.place, place));
        left = left.filter((follower) => !samePlace(follower.place, place));
        await this.#readFor(taskId, place, group);
      }
    } catch {
      setTimeout(() => this.catchUp(taskId), retryMs).unref();
    }
    const again = this.#reading.get(taskId);
    this.#reading.delete(taskId);
    if (again) this.catchUp(taskId);
  }

  async #readFor(taskId: string, from: LogPosition, group: readonly Follower[]): Promise<void> {
    let place = from;
    // Meanwhile a follower may have stopped, or been moved on by a local commit.
    const waiting = (): Follower[] =>
      group.filter((each) => samePlace(each.place, place) && this.#followers.get(taskId)?.has(each));
    try {
      for await (const run of this.#reader.eventsAfter(taskId, from)) {
        for (const follower of waiting()) deliver(follower, run);
        place = run;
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
  follower.place = { seq, writer };
  follower.listener.receive(events);
}

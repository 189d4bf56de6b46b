/**
 * Tracks the calls that stay open on a task. Each ends when its caller disconnects, its credentials stop being valid,
 * or the server shuts down.
 */

import { unavailable } from "../core/errors.js";
import { exhausted } from "../core/limits.js";
import { forEachInSlices } from "../core/time/time-slices.js";
import type { Access } from "../gates/access.js";
import { isTerminal, State } from "../protocol/states.js";
import { endsStream, type StreamKind } from "../protocol/stream-end.js";
import { addToCount } from "../runtime/capacity/shares.js";
import type { Host } from "../runtime/host.js";
import type { AdvanceResult } from "../runtime/runtime.js";
import type { LogPosition } from "../store/events.js";
import type { FeedListener } from "../store/feed.js";
import type { TaskRecord } from "../task/record.js";
import { taskView, type ViewOptions } from "../task/view.js";
import type { Call, Sink } from "./call.js";
import { Outlet } from "./outlet.js";
import { TaskStream } from "./task-stream.js";

type Parts = Pick<Host, "limits" | "policies" | "store">;

interface Follower {
  readonly receive: FeedListener["receive"];
  review?(): void;
}

const discard: Sink = { write: () => true, onDrain: () => {} };
const shuttingDown = (): Error =>
  unavailable("The server is shutting down; the task goes on, and can be subscribed to again");

export class Streams {
  readonly #host: Parts;
  readonly #open = new Map<Outlet, Follower>();
  readonly #perOwner = new Map<string, number>();
  #closed = false;

  constructor(host: Parts) {
    this.#host = host;
    // Streams are reviewed in batches. The delay leaks nothing, because a stream also checks its access before each
    // event.
    host.policies.onChange(() => void forEachInSlices([...this.#open.values()], (follower) => follower.review?.()));
  }

  get size(): number {
    return this.#open.size;
  }

  checkRoom({ session }: Call): void {
    const open = this.#perOwner.get(session.owner) ?? 0;
    if (open >= this.#host.limits.openStreams)
      throw exhausted(`This caller already has ${open} streams open`, "openStreams");
  }

  /** Sends the task as it stands, then each later event, until `endsStream` says that the stream is over. */
  open(
    call: Call,
    { record, run }: AdvanceResult,
    access: Access,
    sink: Sink,
    options: ViewOptions,
    kind: StreamKind,
  ): Promise<undefined> {
    const { store } = this.#host;
    // Check the limit again: concurrent calls may all have passed the first check before any of them opened a stream. A
    // call that starts a run is exempt, because the limit on running tasks covers it.
    if (!run) this.checkRoom(call);
    const over = this.#follow(call, record, sink, (outlet) => {
      const stream = new TaskStream(this.#host, call, record, access, outlet, kind);
      // The policy may have changed while the read was being audited.
      stream.review();
      outlet.push({ payload: { $case: "task", value: taskView(record, access, options) } });
      // A subscription to a task that is already waiting stays open.
      if (kind === "send" ? endsStream(kind, record.status) : isTerminal(record.state)) outlet.finish();
      return stream;
    });
    if (!run) store.feed.catchUp(record.id);
    return over;
  }

  /** Resolves when a working task has ended or parked. */
  untilEndedOrParked(call: Call, record: TaskRecord): Promise<undefined> {
    this.checkRoom(call);
    const over = this.#follow(
      call,
      record,
      discard,
      (outlet) => ({
        receive(events): void {
          if (events.some((event) => event.$case === "status" && event.value.state !== State.working))
            outlet.cut(undefined);
        },
      }),
      true,
    );
    this.#host.store.feed.catchUp(record.id);
    return over;
  }

  close(): void {
    this.#closed = true;
    for (const outlet of this.#open.keys()) outlet.cut(shuttingDown());
  }

  #follow(
    call: Call,
    { id, seq, writer }: LogPosition & { readonly id: string },
    sink: Sink,
    start: (outlet: Outlet) => Follower,
    rejectOnDisconnect = false,
  ): Promise<undefined> {
    if (this.#closed) return Promise.reject(shuttingDown());
    const { owner } = call.session;
    let settle!: (error?: Error) => void;
    const over = new Promise<undefined>((resolve, reject) => {
      settle = (error): void => (error ? reject(error) : resolve(undefined));
    });
    const outlet = new Outlet(sink, this.#host.limits, call.memory, settle);
    const follower = start(outlet);
    const stopFollowing = this.#host.store.feed.follow(
      id,
      { seq, writer },
      {
        receive: (events) => follower.receive(events),
        broken: () =>
          outlet.cut(unavailable("The task was erased, or the store has lost events of it; read the task again")),
      },
    );
    const stopWatching = call.session.watch((error) => outlet.cut(error));
    this.#open.set(outlet, follower);
    addToCount(this.#perOwner, owner, 1);
    call.incoming.onClose(() => outlet.cut(rejectOnDisconnect ? unavailable("The caller has gone") : undefined));
    return over.finally(() => {
      stopFollowing();
      stopWatching();
      this.#open.delete(outlet);
      addToCount(this.#perOwner, owner, -1);
    });
  }
}

import { permissionDenied } from "../core/errors.js";
import { type Access, OngoingAccess } from "../gates/access.js";
import { endsStream, type StreamKind } from "../protocol/stream-end.js";
import type { Host } from "../runtime/host.js";
import type { LogEvent } from "../store/events.js";
import type { TaskSummary } from "../task/summary.js";
import { eventView, statusUpdate, type Visibility } from "../task/view.js";
import type { Call } from "./call.js";
import type { Outlet } from "./outlet.js";
import { accessRecord, noAccess } from "./task-access.js";

type Parts = Pick<Host, "policies" | "store">;

/** Turns a task's committed events into one reader's stream, and checks the reader's access before each event. */
export class TaskStream {
  readonly #host: Parts;
  readonly #call: Call;
  readonly #outlet: Outlet;
  readonly #task: TaskSummary;
  readonly #access: OngoingAccess;
  readonly #kind: StreamKind;
  #sight: Visibility;
  #over = false;

  constructor(host: Parts, call: Call, task: TaskSummary, access: Access, outlet: Outlet, kind: StreamKind) {
    this.#kind = kind;
    this.#host = host;
    this.#call = call;
    this.#outlet = outlet;
    this.#task = task.copySummary();
    this.#access = new OngoingAccess(this.#task);
    this.#sight = access;
  }

  receive(events: readonly LogEvent[]): void {
    for (const event of events) {
      this.#task.apply(event);
      if (event.$case === "entry" || event.$case === "message") continue;
      this.review();
      const shown = eventView(event, this.#task, this.#sight);
      if (shown) this.#outlet.push(shown);
      if (event.$case !== "status") continue;
      this.#call.span.aboutState(event.value.state);
      if (endsStream(this.#kind, event.value)) this.#outlet.finish();
    }
    this.review();
  }

  /** Ends the stream if the reader may now see less than it began with. */
  review(): void {
    if (this.#over) return;
    const access = this.#access.now(this.#host.policies.current, this.#call.caller);
    if (access.sees === this.#sight.sees) this.#sight = access;
    // A stream that began without the content never starts to show it, because the reader has missed the beginning.
    else if (access.sees === "all") this.#sight = { sees: "state", owns: access.owns };
    else this.#cut(access);
  }

  #cut(access: Access): void {
    this.#over = true;
    const record = accessRecord(this.#host, this.#call, this.#task, access);
    this.#host.store.commit({ audit: [record] }).catch(() => {});
    if (access.sees === "none") {
      this.#outlet.cut(noAccess(access, record.id));
      return;
    }
    this.#outlet.push(statusUpdate(this.#task, access));
    this.#outlet.cut(permissionDenied(record.id, access.needs, "The task's content is now withheld"));
  }
}

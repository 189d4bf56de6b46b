import { exhausted } from "../../core/limits.js";
import { recentEntries } from "../../core/recent-entries.js";
import { taskStateToNumber } from "../../gen/lf/a2a/v1/a2a.js";
import { State } from "../../protocol/states.js";
import type { Host } from "../host.js";
import { Memory, outOfMemory } from "./memory.js";
import { type Holder, Shares } from "./shares.js";

type Parts = Pick<Host, "limits" | "store">;

const parkedStates = [State.inputRequired, State.authRequired].map(taskStateToNumber);

/** How much work each caller and each tenant has under way, so that one cannot crowd out the rest. */
export class Capacity {
  readonly memory: Memory;
  readonly #host: Parts;
  readonly #running: Shares;
  /**
   * For each owner whose tasks have parked on this replica: how many more tasks may park before the store is counted
   * again.
   */
  readonly #parkingRoom = recentEntries<number>(100_000);

  constructor(host: Parts) {
    this.#host = host;
    this.#running = new Shares(host.limits.queuedTasks, host.limits.tenantShare);
    this.memory = new Memory(host.limits);
  }

  get running(): number {
    return this.#running.total;
  }

  /** Refuses a call that would start more work than its owner or their tenant may have. */
  check(holder: Holder): void {
    const own = this.#running.ofOwner(holder.owner);
    if (own >= this.#host.limits.runningTasks)
      throw exhausted(`This caller already has ${own} tasks running`, "runningTasks");
    if (this.#running.room(holder) <= 0)
      throw exhausted("The server is full, or this tenant has its share of it", "queuedTasks");
    this.checkMemory(holder);
  }

  checkMemory(holder: Holder): void {
    if (!this.memory.hasRoom(holder)) throw outOfMemory();
  }

  /** Whether a task of this holder's may be recovered now. */
  hasRoom(holder: Holder): boolean {
    return this.#running.room(holder) > 0 && this.memory.hasRoom(holder);
  }

  /** Counts one more running task for the holder. Returns the function that undoes this. */
  enter(holder: Holder): () => void {
    this.#running.add(holder, 1);
    return () => this.#running.add(holder, -1);
  }

  parked(owner: string): void {
    this.#parkingRoom.set(owner, (this.#parkingRoom.get(owner) ?? 0) - 1);
  }

  /**
   * Whether the owner may have reached the limit of parked tasks. For most owners this is false, which saves a query.
   */
  mayBeFull(owner: string): boolean {
    return (this.#parkingRoom.get(owner) ?? 1) <= 0;
  }

  /** Refuses a new task to an owner with too many parked. */
  async checkParked(tenant: string, owner: string): Promise<void> {
    const { store, limits } = this.#host;
    const parked = await store.lists.total({ tenant, owner, skills: [] }, { states: parkedStates });
    // Other replicas park this owner's tasks too, so count again after at most 50 more have parked here.
    this.#parkingRoom.set(owner, Math.min(limits.parkedTasks - parked, 50));
    if (parked >= limits.parkedTasks)
      throw exhausted(`This caller already has ${parked} tasks waiting`, "parkedTasks", 10_000);
  }
}

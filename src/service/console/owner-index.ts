/**
 * Finds the owners behind one person. A task's row names its owner only by a digest that includes the workload, so this
 * notes the person behind each new owner. It works beside the commits, and a pass in the background notes the owners
 * from before the console was configured and those that a crash skipped.
 */

import type { Caller } from "../../core/caller.js";
import { personKey } from "../../core/owner.js";
import { recentEntries } from "../../core/recent-entries.js";
import { repeat } from "../../core/time/repeat.js";
import { accessDetail, type LoaderHost, loadTask } from "../../task/loader.js";

const passMs = 10 * 60_000;

export class OwnerIndex {
  readonly #host: LoaderHost;
  readonly #noted = recentEntries<true>(100_000);
  readonly #noting = new Set<Promise<void>>();
  readonly #firstPass: Promise<void>;
  readonly #stopPasses: () => Promise<void>;
  #closed = false;

  constructor(host: LoaderHost) {
    this.#host = host;
    host.store.onCommit(({ row: { owner, id } }) => {
      if (this.#closed || this.#noted.has(owner)) return;
      const noting = this.#note(owner, id).finally(() => this.#noting.delete(noting));
      this.#noting.add(noting);
    });
    this.#firstPass = this.#pass().catch(this.#failed);
    this.#stopPasses = repeat(passMs, () => this.#pass(), this.#failed);
  }

  async ownersOf(caller: Caller): Promise<string[]> {
    await Promise.all(this.#noting);
    return this.#host.store.people.owners(personKey(caller));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([this.#firstPass, this.#stopPasses(), ...this.#noting]);
  }

  readonly #failed = (err: unknown): void =>
    this.#host.telemetry.log.warn({ err }, "The console could not index the owner of a task, and will try again");

  async #pass(): Promise<void> {
    const { people } = this.#host.store;
    for (const owner of await people.unknownOwners()) {
      if (this.#closed) return;
      const taskId = await people.anyTaskOf(owner);
      if (taskId) await this.#note(owner, taskId);
    }
  }

  async #note(owner: string, taskId: string): Promise<void> {
    const { store } = this.#host;
    this.#noted.set(owner, true);
    try {
      const record = await loadTask(this.#host, taskId, accessDetail);
      if (record) await store.commit({ queries: [store.people.addOwner(owner, personKey(record.owner))] });
      else this.#noted.delete(owner);
    } catch (error) {
      this.#noted.delete(owner);
      this.#failed(error);
    }
  }
}

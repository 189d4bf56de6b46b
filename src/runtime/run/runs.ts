import type { Run } from "./run.js";

/**
 * The runs of this process, by task id. Each run is held in a slot that is emptied on removal. V8 leaves old hash
 * tables behind when a Map changes often, and direct references from them would keep every run alive until a full
 * garbage collection.
 */
export class Runs {
  readonly #slots = new Map<string, { run: Run | undefined }>();

  get(taskId: string): Run | undefined {
    return this.#slots.get(taskId)?.run;
  }

  has(taskId: string): boolean {
    return this.#slots.has(taskId);
  }

  values(): Run[] {
    return Array.from(this.#slots.values(), ({ run }) => run as Run);
  }

  add(run: Run): void {
    this.#slots.set(run.log.record.id, { run });
  }

  /** Leaves a later run of the same task in place. */
  remove(run: Run): void {
    const slot = this.#slots.get(run.log.record.id);
    if (slot?.run !== run) return;
    slot.run = undefined;
    this.#slots.delete(run.log.record.id);
  }
}

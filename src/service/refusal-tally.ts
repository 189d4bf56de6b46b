import { ROOT_CONTEXT } from "@opentelemetry/api";
import type { AuditKind, AuditRecord } from "../core/audit-record.js";
import { auditRecord } from "../gates/audit.js";
import type { Store } from "../store/store.js";

const burst = 100;
const perMinute = 5;

/** Audits refusals that anyone can cause without end. Past a small budget they are counted, one record a minute. */
export class RefusalTally {
  readonly #store: Store;
  readonly #kind: AuditKind;
  readonly #timer: NodeJS.Timeout;
  #budget = burst;
  #unrecorded = 0;

  constructor(store: Store, kind: AuditKind) {
    this.#store = store;
    this.#kind = kind;
    this.#timer = setInterval(() => this.#sum(), 60_000).unref();
  }

  /** Returns the record's id, if it was within the budget. */
  note(record: () => AuditRecord): string | undefined {
    if (this.#budget === 0) {
      this.#unrecorded++;
      return undefined;
    }
    this.#budget--;
    const made = record();
    this.#write(made, 1);
    return made.id;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#sum();
  }

  #sum(): void {
    const count = this.#unrecorded;
    this.#unrecorded = 0;
    this.#budget = Math.min(burst, this.#budget + perMinute);
    if (count > 0)
      this.#write(
        auditRecord(this.#kind, "deny", undefined, ROOT_CONTEXT, { reason: "too many refusals to record each", count }),
        count,
      );
  }

  #write(record: AuditRecord, count: number): void {
    this.#store.commit({ audit: [record] }).catch(() => {
      this.#unrecorded += count;
    });
  }
}

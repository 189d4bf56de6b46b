import { ROOT_CONTEXT } from "@opentelemetry/api";
import type { AuditKind, AuditRecord } from "../core/audit-record.js";
import { every } from "../core/time/clock.js";
import { auditRecord } from "../gates/audit.js";
import type { Store } from "../store/store.js";

const burst = 100;
const perMinute = 5;

/**
 * Audits refusals that anyone can cause in any number, without letting them fill the audit log. Each gets its own record
 * while a small budget lasts. The rest are counted, and the count is written as one record a minute.
 */
export class RefusalTally {
  readonly #store: Store;
  readonly #kind: AuditKind;
  readonly #stopSumming: () => void;
  #budget = burst;
  #unrecorded = 0;

  constructor(store: Store, kind: AuditKind) {
    this.#store = store;
    this.#kind = kind;
    this.#stopSumming = every(60_000, () => this.#sum(), true);
  }

  /** Audits one refusal. Returns the id of its record, or undefined if it was only counted. */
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
    this.#stopSumming();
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

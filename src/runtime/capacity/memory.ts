/**
 * Bounds the bytes in flight: requests, running tasks, and answers that their callers have not read.
 *
 * New work may fill half of a tenant's share, and is then refused with a time to retry. The other half is for tasks that
 * are already running and write more. One that would outgrow that too fails.
 */
import { exhausted, type Limits, memoryBytesOf } from "../../core/limits.js";
import { type Holder, Shares } from "./shares.js";

/**
 * Reservations up to this size are not counted, which saves work on most calls. The limits on the numbers of calls and
 * tasks already bound their total.
 */
const uncountedBytes = 4096;
/** A task this small never fails for want of memory, whatever its tenant's other tasks have taken. */
const smallTaskBytes = 32 * 1024;
/**
 * Work up to this size may begin if there is any room at all, so that a low limit never makes an ordinary call
 * impossible.
 */
const ordinaryBytes = 8 * 1024 * 1024;
const newWorkFraction = 0.5;

export class Memory {
  readonly #shares: Shares;

  constructor(limits: Limits) {
    this.#shares = new Shares(memoryBytesOf(limits), limits.tenantShare);
  }

  get bytes(): number {
    return this.#shares.total;
  }

  /** Whether the holder may begin more work. */
  hasRoom(holder: Holder): boolean {
    return this.#shares.total === 0 || this.#shares.room(holder, newWorkFraction) > 0;
  }

  open(holder: Holder): Reservation {
    return new Reservation(this.#shares, holder);
  }
}

export function outOfMemory(metadata?: Record<string, string>): Error {
  return exhausted("This tenant has too many bytes in flight", "memoryBytes", 1000, metadata);
}

/** The bytes that one call or one run holds. */
export class Reservation {
  readonly #shares: Shares;
  readonly #holder: Holder;
  #bytes = 0;
  #counted = 0;
  #closed = false;

  constructor(shares: Shares, holder: Holder) {
    this.#shares = shares;
    this.#holder = holder;
  }

  get isCounted(): boolean {
    return this.#counted > 0;
  }

  /** Whether new work of this size may begin. */
  fits(bytes: number): boolean {
    if (bytes <= 0 || this.#bytes + bytes <= uncountedBytes) return true;
    const room = this.#shares.room(this.#holder, newWorkFraction) + this.#counted;
    return room > (bytes > ordinaryBytes ? bytes : 0);
  }

  /** Adds the bytes of new work, or throws RESOURCE_EXHAUSTED. `metadata` goes into the error. */
  take(bytes: number, metadata?: Record<string, string>): void {
    if (!this.fits(bytes)) throw outOfMemory(metadata);
    this.resize(this.#bytes + bytes);
  }

  /**
   * Resizes the reservation of work that has already begun. Returns false, and changes nothing, if the tenant's share
   * has no room.
   */
  grow(size: number): boolean {
    const fits =
      size <= Math.max(smallTaskBytes, this.#bytes) || size - this.#counted <= this.#shares.roomToGrow(this.#holder);
    if (fits) this.resize(size);
    return fits;
  }

  /** Sets what it holds, whether or not there is room. */
  resize(size: number): void {
    const counted = size > uncountedBytes && !this.#closed ? size : 0;
    if (counted !== this.#counted) this.#shares.add(this.#holder, counted - this.#counted);
    this.#bytes = size;
    this.#counted = counted;
  }

  close(): void {
    this.#closed = true;
    this.resize(0);
  }
}

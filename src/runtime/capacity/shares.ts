/** Whose use something counts towards. */
export interface Holder {
  readonly tenant: string;
  /** The caller's `ownerKey`. */
  readonly owner: string;
}

/** A key whose count falls to zero is forgotten. */
export function addToCount(counts: Map<string, number>, key: string, change: number): void {
  const count = (counts.get(key) ?? 0) + change;
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
}

/**
 * A limit that tenants share. Each may take a fixed part of what the others leave, so that some is always left for the next
 * one, and nobody has to say how many tenants there are. The last tenth of that is for callers who hold nothing yet.
 */
export class Shares {
  total = 0;
  readonly #limit: number;
  readonly #tenantShare: number;
  readonly #byTenant = new Map<string, number>();
  readonly #byOwner = new Map<string, number>();

  constructor(limit: number, tenantShare: number) {
    this.#limit = limit;
    this.#tenantShare = tenantShare;
  }

  ofOwner(owner: string): number {
    return this.#byOwner.get(owner) ?? 0;
  }

  /** How much more the holder may take, if only `part` of the tenant's share is to be used. It is negative past that. */
  room({ tenant, owner }: Holder, part = 1): number {
    const held = this.#byTenant.get(tenant) ?? 0;
    const share = part * this.#tenantShare * (this.#limit - (this.total - held));
    return Math.ceil(this.#byOwner.has(owner) ? 0.9 * share : share) - held;
  }

  /** The same for work that has begun. Other tenants cannot shrink its tenant's share below an equal part. */
  roomToGrow(holder: Holder): number {
    const held = this.#byTenant.get(holder.tenant) ?? 0;
    const tenants = this.#byTenant.size + Number(held === 0);
    return Math.max(this.room(holder), (this.#tenantShare * this.#limit) / Math.max(2, tenants) - held);
  }

  add({ tenant, owner }: Holder, change: number): void {
    this.total += change;
    addToCount(this.#byTenant, tenant, change);
    addToCount(this.#byOwner, owner, change);
  }
}

/** The tenant and owner that a resource is counted against. */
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
 * A limit that tenants share. Each tenant may use a fixed fraction of what the other tenants leave free. So some is
 * always left for the next tenant, and the number of tenants need not be configured. The last tenth of a tenant's share
 * is reserved for callers who hold nothing yet.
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

  /**
   * Returns how much more the holder may take if only the fraction `part` of the tenant's share may be used. The result
   * is negative if the tenant is already over that.
   */
  room({ tenant, owner }: Holder, part = 1): number {
    const held = this.#byTenant.get(tenant) ?? 0;
    const share = part * this.#tenantShare * (this.#limit - (this.total - held));
    return Math.ceil(this.#byOwner.has(owner) ? 0.9 * share : share) - held;
  }

  /**
   * Like `room`, for work that has already begun. Other tenants cannot shrink the tenant's share below an equal part.
   */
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

import { plainAttributes } from "../core/attributes.js";
import type { Target } from "../core/decision.js";
import type { Grant } from "./entries.js";

/** A key that is equal for targets that differ at most in their attributes. */
export function dataKey({ resource, action, classification }: Target): string {
  return `${resource}\n${action}\n${classification}`;
}

export function targetKey(target: Target): string {
  const attributes = plainAttributes(target.attributes);
  return attributes ? `${dataKey(target)}\n${JSON.stringify(attributes)}` : dataKey(target);
}

/** Returns a frozen copy with only a target's fields, so that the skill cannot change it after it was checked. */
export function plainTarget({ resource, action, classification, attributes: given }: Target): Target {
  const attributes = plainAttributes(given);
  return Object.freeze(
    attributes ? { resource, action, classification, attributes } : { resource, action, classification },
  );
}

export function grantOf(target: Target, proofs: readonly string[]): Grant {
  // A spread that adds a key is slow in V8.
  return Object.assign({}, plainTarget(target), { proofs });
}

/** The targets whose data a task may hold. Grants are added but never removed. */
export class Grants implements Iterable<Grant> {
  readonly #byTarget = new Map<string, Grant>();

  constructor(grants: Iterable<Grant> = []) {
    this.add(grants);
  }

  add(grants: Iterable<Grant>): void {
    for (const grant of grants) {
      const before = this.find(grant);
      this.#byTarget.set(
        targetKey(grant),
        before ? grantOf(grant, [...new Set([...before.proofs, ...grant.proofs])]) : grant,
      );
    }
  }

  find(target: Target): Grant | undefined {
    return this.#byTarget.size === 0 ? undefined : this.#byTarget.get(targetKey(target));
  }

  /** Whether adding it would change nothing. */
  covers(grant: Grant): boolean {
    const held = this.find(grant);
    return held !== undefined && grant.proofs.every((proof) => held.proofs.includes(proof));
  }

  [Symbol.iterator](): Iterator<Grant> {
    return this.#byTarget.values();
  }
}

import type { Target } from "../core/decision.js";
import type { Grant } from "./entries.js";

export function targetKey({ resource, action, classification }: Target): string {
  return `${resource}\n${action}\n${classification}`;
}

/** Returns a frozen copy with only a target's fields, so that the skill cannot change it after it was checked. */
export function plainTarget({ resource, action, classification }: Target): Target {
  return Object.freeze({ resource, action, classification });
}

export function grantOf({ resource, action, classification }: Target, proofs: readonly string[]): Grant {
  return { resource, action, classification, proofs };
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

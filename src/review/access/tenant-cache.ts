/**
 * Reuses results between tenants, as an optimization. Tenants are often created from one template, each with its own
 * names. Tenants with the same rows have the same changes. Tenants whose rows differ only in their own names also have
 * the same changes, provided that no change mentions one of those names.
 */
import { issuerOf } from "../../policy/rule.js";
import { createIdAllocator } from "./clauses.js";

const kindOfName = /^(workload|user|group|role):/;
const jsonText = /"(?:[^"\\]|\\.)*"/g;

/** Caches the changes of tenants. The `key` of each change must be that change as JSON. */
export class TenantCache<F extends { readonly key: string }> {
  readonly #common: ReadonlySet<string>;
  readonly #known = new Map<string, readonly F[]>();

  /** `common` holds the values of the rows whose tenant is `*`. */
  constructor(common: Iterable<string>) {
    this.#common = new Set(common);
  }

  /** Returns the cached changes, or calls `find`. `rows` holds the values of all the tenant's own rules and links. */
  changes(rows: readonly string[], find: () => readonly F[]): readonly F[] {
    const isOwn = (value: string): boolean => kindOfName.test(value) && !this.#common.has(value);
    const idOf = createIdAllocator();
    // A placeholder keeps the kind and the issuer, because they decide which names can appear together in one token.
    const placeholder = (name: string): string => `\t${name[0]} ${issuerOf(name)} ${idOf(name)}`;
    const exactKey = rows.join("\n");
    const templateKey = rows.map((value) => (isOwn(value) ? placeholder(value) : value)).join("\n");
    const known = this.#known.get(exactKey) ?? this.#known.get(templateKey);
    if (known) return known;

    const found = find();
    const own = new Set(rows.filter(isOwn).map((name) => JSON.stringify(name)));
    const mentioned = own.size > 0 && found.some(({ key }) => key.match(jsonText)?.some((text) => own.has(text)));
    this.#known.set(mentioned ? exactKey : templateKey, found);
    return found;
  }
}

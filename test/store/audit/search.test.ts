import { expect, test } from "vitest";
import { newId } from "../../../src/core/id.js";
import { newStore, storeKinds, usePostgres } from "../../support/postgres.js";
import { openStore } from "../../support/store.js";

const postgres = await usePostgres();

test.each(storeKinds)(
  "on %s, a search stops after 20,000 records, and goes on with no gap or repeat",
  { timeout: 120_000 },
  async (kind) => {
    const store = await openStore(await newStore(kind, postgres));
    const audit = Array.from({ length: 21_000 }, (_, n) => ({
      id: newId(),
      time: "2027-01-01T00:00:00.000Z",
      kind: "read" as const,
      outcome: "allow" as const,
      tenant: n % 1000 === 1 ? "globex" : "acme",
      user: n === 0 ? "user:corp/first" : n % 333 === 1 ? "user:corp/rare" : "user:corp/usual",
      // The database finds this word too, but it is not in a name.
      reason: n % 3 === 0 ? "rare" : undefined,
    }));
    await store.commit({ audit });
    async function pages(text: string, before?: string): Promise<string[][]> {
      const { records, next } = await store.auditSearch.page({ tenant: "acme", words: [text], before }, 25);
      return [records.map(({ id }) => id), ...(next ? await pages(text, next) : [])];
    }
    expect(await store.auditSearch.page({ tenant: "" }, 25)).toMatchObject({ records: [] });
    // Every record has this tenant's name inside its user's, and that must not shorten the search.
    expect((await store.auditSearch.page({ tenant: "corp" }, 25)).next < audit[1000].id).toBe(true);
    expect(await pages("first")).toEqual([[], [audit[0].id]]);
    const rare = audit.filter(({ user, tenant }) => user === "user:corp/rare" && tenant === "acme");
    expect((await pages("RARE")).flat()).toEqual(rare.map(({ id }) => id).reverse());
  },
);

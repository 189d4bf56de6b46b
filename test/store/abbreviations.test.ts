import { hash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { newId } from "../../src/core/id.js";
import { inAuditRecords, inEntries } from "../../src/store/abbreviations.js";
import { decodeEvents, encodeEvents, RowKind } from "../../src/store/events.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { openStore } from "../support/store.js";

const postgres = await usePostgres();
const phrases = [...inAuditRecords.phrases, ...inEntries.phrases];

/** Text that a user might write to pass for a phrase or for a code. */
const awkward = fc
  .array(fc.oneof(fc.constantFrom(...phrases), fc.constantFrom("\x01", "\x1f", "\\", '"', "$&"), fc.string()), {
    maxLength: 4,
  })
  .map((pieces) => pieces.join(""));

test("the phrases that stores were written with keep their codes", () => {
  const digestOf = (some) => hash("sha256", some.join("\n")).slice(0, 16);
  expect([digestOf(inAuditRecords.phrases.slice(0, 24)), digestOf(inEntries.phrases.slice(0, 22))]).toEqual([
    "26535e588b492f53",
    "d5febd84e92c439a",
  ]);
  expect(inEntries.expand("\x01\x08\x0e")).toBe('{"kind":"opened","format":2,"skill":"spiffe://"},"at":');
});

test("an entry of any length and content is read back exactly", () => {
  const entry = fc.record({ kind: fc.constant("step"), name: awkward, contextId: awkward, result: fc.jsonValue() });
  fc.assert(
    fc.property(entry, fc.nat(1100), (fields, padding) => {
      const events = [{ $case: "entry" as const, value: JSON.stringify({ ...fields, rest: "x".repeat(padding) }) }];
      const [row] = encodeEvents({ follows: 0, seq: 1, writer: 1, events }, [RowKind.core]);
      expect(decodeEvents(row.body)).toEqual(events);
    }),
    { seed: 7, numRuns: 500 },
  );
});

test.each(storeKinds)("on %s, an audit record is found by each of its names, whatever they hold", async (kind) => {
  const store = await openStore(await newStore(kind, postgres));
  const names = fc.sample(
    awkward.filter((name) => name !== ""),
    { seed: 9, numRuns: 120 },
  );
  const audit = Array.from({ length: 30 }, (_, n) => {
    const [tenant, user, skill, resource] = names.slice(4 * n);
    const allowed = { outcome: "allow" as const, needs: [] };
    const target = { resource, action: "read", classification: "public" };
    const checks = [
      { gate: "skill" as const, ...allowed, rules: ["skills.csv:1"] },
      { gate: "data" as const, target, ...allowed, rules: ["data.csv:2"] },
    ];
    const caller = { tenant, user, groups: [], proofs: [], actors: [], workload: "workload:spiffe://acme.test/a" };
    const head = { id: newId(), time: "2027-01-01T00:00:00.000Z", kind: "invoke" as const, outcome: "allow" as const };
    return { ...head, ...caller, skill, checks, policyHash: "1" };
  });
  await store.commit({ audit });
  for (const record of audit) {
    const { tenant, user, skill, workload, checks } = record;
    const words = [user, skill, workload, checks[1].target.resource];
    expect((await store.auditSearch.page({ tenant, words, outcome: "allow" }, 50)).records).toContainEqual(record);
  }
});

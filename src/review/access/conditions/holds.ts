/**
 * The dimension of `holds` conditions that one held item can meet together, such as `web/*` and `web/news/*`. A task may
 * hold any set of items, so the classes are all the unions of what single items meet.
 */
import type { HeldItem } from "../../../core/decision.js";
import { getOrAdd, groupBy } from "../../../core/get-or-add.js";
import { type HeldTest, type HoldsCondition, heldTest, isHolds } from "../../../policy/condition.js";
import { any } from "../../../policy/rule.js";
import type { StepBudget } from "../budget.js";
import { partitionByPattern } from "../partitions.js";
import type { Atom, Dimension } from "./dimension.js";

/** No pattern but `*` matches it, because every other pattern has a slash. */
const unlistedResource = "other";

interface Test extends HeldTest {
  readonly atom: Atom;
}

const testOf = (atom: Atom): Test => ({ ...heldTest(atom.condition as HoldsCondition, atom.sense, atom.chain), atom });

/**
 * Returns a classification that meets none of these conditions. Returns undefined if patterns and classifications are
 * not independent, because every item meets some condition: `holds *`, or `holds` of the lowest classification.
 */
export function neutralLevel(atoms: readonly Atom[], classifications: readonly string[]): string | undefined {
  const tests = atoms.filter(({ condition }) => isHolds(condition)).map(testOf);
  return classifications.find(
    (classification) => !tests.some((test) => test.matches({ resource: unlistedResource, classification })),
  );
}

/** Returns a resource that a deny of `resource` matches, but an allow does not. */
function otherSpelling(resource: string): string {
  const upper = resource.toUpperCase();
  return upper.split("/")[0] === resource.split("/")[0] ? resource.replace(/\/|$/, ".$&") : upper;
}

/** Returns one item for each way in which a single item can meet the tests. */
function itemsFor(tests: readonly Test[], classifications: readonly string[], neutral: string | undefined): HeldItem[] {
  const patterns = tests.flatMap(({ atom: { condition } }) =>
    condition.kind === "resource" ? [condition.pattern] : [],
  );
  const samples = partitionByPattern(patterns, (pattern) => pattern).flatMap((each) =>
    each.names[0] === any ? [] : [each.sample()],
  );
  const hasAllow = tests.some(({ atom }) => atom.sense === "allow" && atom.condition.kind === "resource");
  const resources = hasAllow ? [...samples, ...samples.map(otherSpelling)] : samples;
  return [
    ...classifications.map((classification) => ({ resource: unlistedResource, classification })),
    ...resources.flatMap((resource) =>
      (neutral ? [neutral] : classifications).map((classification) => ({ resource, classification })),
    ),
  ];
}

/** Words a test. Two tests can have the same text, if an allow and a deny share it or the classifications have changed. */
function labelOf({ atom: { condition, sense, chain } }: Test, isAmbiguous: boolean): string {
  if (!isAmbiguous) return condition.text;
  if (condition.kind === "level") return `${condition.text} (in the order ${chain.join(", ")})`;
  return `${condition.text} (${sense === "allow" ? "as spelled" : "in any spelling"})`;
}

export function holdsDimension(
  first: Atom,
  atoms: readonly Atom[],
  levels: { readonly all: readonly string[]; readonly neutral: string | undefined },
  budget: StepBudget,
): Dimension {
  const keys = new Map(atoms.filter(({ condition }) => isHolds(condition)).map((atom) => [atom, testOf(atom)]));
  const every = [...new Map([...keys.values()].map((test) => [test.key, test])).values()];
  const items = itemsFor(every, levels.all, levels.neutral);
  const family = new Set(levels.neutral ? every.filter(({ key }) => key === keys.get(first)?.key) : every);
  for (const test of family) {
    budget.spend(10 * items.length);
    for (const item of items.filter((each) => test.matches(each)))
      for (const other of every) if (other.matches(item)) family.add(other);
  }
  const tests = [...family].sort((one, other) => (one.key < other.key ? -1 : 1));
  const bits = new Map(tests.map(({ key }, at) => [key, 1n << BigInt(at)]));
  const bitOf = (test: Test | undefined): bigint => bits.get(test?.key ?? "") ?? 0n;

  const unions = new Map<bigint, HeldItem[]>([[0n, []]]);
  const singles = items.map(
    (item) => [tests.reduce((all, test) => (test.matches(item) ? all | bitOf(test) : all), 0n), item] as const,
  );
  for (const [met, holds] of unions) {
    budget.spend(10 * singles.length);
    for (const [more, item] of singles) getOrAdd(unions, met | more, () => [...holds, item]);
  }

  const masks = [...unions.keys()];
  const byText = groupBy(tests, ({ atom }) => atom.condition.text);
  return {
    includes: (atom) => bitOf(keys.get(atom)) !== 0n,
    classes: [...unions].map(([met, holds]) => ({
      meets: (atom) => (met & bitOf(keys.get(atom))) !== 0n,
      example: () => ({ holds }),
    })),
    describe(chosen): string[][] {
      const isChosen = new Set(chosen);
      const others = masks.filter((_, at) => !isChosen.has(at));
      budget.spend(chosen.length * others.length * tests.length);
      const alternatives = chosen.map((at) => {
        const met = masks[at] as bigint;
        // Leave out each test that is not needed to tell this class from those that were not chosen.
        let needed = (1n << BigInt(tests.length)) - 1n;
        for (const bit of bits.values()) if (others.every((other) => (other ^ met) & needed & ~bit)) needed &= ~bit;
        return tests
          .filter((test) => needed & bitOf(test))
          .map(
            (test) =>
              (met & bitOf(test) ? "" : "not ") + labelOf(test, byText.get(test.atom.condition.text)?.length !== 1),
          );
      });
      return [...new Map(alternatives.map((tests) => [tests.join("\n"), tests])).values()];
    },
  };
}

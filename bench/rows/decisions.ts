/** The policy engine, in this process. Of the shapes of policy that are tried, the worst one is reported. */
import { figure } from "../figures.js";
import { measurePolicy, type PolicyMeasurement } from "../policy.js";
import { atMost, type Report, type Timing } from "../report.js";
import type { Rig } from "../rig/rig.js";

type Pair = readonly [small: PolicyMeasurement, large: PolicyMeasurement];

/** Takes two sizes, and pairs the measurements of each thing and shape. */
async function measurePairs(sizes: Parameters<typeof measurePolicy>[0]): Promise<Pair[]> {
  const all: PolicyMeasurement[] = [];
  for await (const measurement of measurePolicy(sizes)) all.push(measurement);
  return all.flatMap((small) => {
    const large = all.find(
      ({ what, shape, rules }) => what === small.what && shape === small.shape && rules > small.rules,
    );
    return large ? [[small, large] as const] : [];
  });
}

function worst(pairs: readonly Pair[], what: string, by: (pair: Pair) => number): Pair {
  const pair = pairs.filter(([small]) => small.what === what).toSorted((a, b) => by(b) - by(a))[0];
  if (!pair) throw new Error(`Nothing measures "${what}"`);
  return pair;
}

const largeValue = ([, large]: Pair): number => large.value;
const growth = ([small, large]: Pair): number => large.value / small.value;

export async function decisions({ quick }: Rig, report: Report): Promise<void> {
  const [few, many] = [100, quick ? 1000 : 100_000];
  const pairs = await measurePairs({ decisions: [few, many], review: [] });
  const work = `Uncached decision at ${figure(many)} rules, a tenth with conditions`;
  const measured = (by: (pair: Pair) => number): number[] => [by(worst(pairs, "decision, nothing cached", by))];
  report.goal({ work, samples: measured(largeValue), unit: " µs", must: atMost(50, " µs"), aim: atMost(30, " µs") });
  report.goal({ work: `${work}, against ${few} rules`, samples: measured(growth), unit: "×", must: atMost(2, "×") });
}

export async function review({ quick }: Rig, report: Report): Promise<void> {
  const rules = quick ? 20 : 1000;
  const pairs = await measurePairs({ decisions: [], review: [rules, rules * 10] });
  const timing = ({ rules, value }: PolicyMeasurement): Timing => ({
    size: `${figure(rules)} rules`,
    milliseconds: [value],
  });
  for (const what of new Set(pairs.map(([small]) => small.what))) {
    const [small, large] = worst(pairs, what, largeValue);
    report.timing(`Policy ${what} (${small.shape})`, timing(small), timing(large));
  }
  const diffs = pairs.filter(([small]) => small.what.startsWith("diff")).map(largeValue);
  const work = `Slowest policy diff at ${figure(rules * 10)} rules, a tenth with conditions`;
  report.goal({ work, samples: [Math.max(...diffs)], unit: " ms", must: atMost(2000, " ms") });
}

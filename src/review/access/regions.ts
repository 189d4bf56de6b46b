import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any, type GateName, isRole } from "../../policy/rule.js";
import { batchesOf } from "./batches.js";
import type { AccessChange, ChangeScope } from "./change.js";
import { type Clause, classificationsOf, numbering, type Pair, sides } from "./clauses.js";
import type { Newcomers } from "./common-rules.js";
import type { Effort } from "./effort.js";
import { populationOf } from "./population.js";
import { type Fact, type Span, TenantChanges } from "./tenant-changes.js";
import { type Thinned, withoutTwins } from "./twins.js";
import { type FactsOf, workloadsApart } from "./workloads-apart.js";

export interface TenantWork {
  readonly pair: Pair;
  readonly gate: GateName;
  readonly tenant: string;
  readonly clauses: readonly Clause[];
  /** When given, only their changes are wanted. */
  readonly newcomers?: Newcomers;
  readonly effort: Effort;
  progress(fraction: number): void;
}

/** A change in one tenant, and one of the facts that it was put together from. */
export interface FoundRegion {
  readonly region: Omit<AccessChange, "tenants" | "witness">;
  readonly fact: Fact;
}

export function regionsOf(work: TenantWork): FoundRegion[] {
  const { pair, gate, effort, newcomers } = work;
  const users = columnOf("user", work.clauses, work);
  const workloads = columnOf("workload", users.clauses, work);
  const classifications = [...new Set(sides.toReversed().flatMap((side) => classificationsOf(pair[side], gate)))];
  const setting = {
    workloads: workloads.population,
    users: users.population,
    classifications,
    effort,
    number: numbering(),
  };

  const factsOf: FactsOf = (clauses, progress) => {
    const found: Fact[][] = [];
    let done = 0;
    for (const batch of batchesOf(clauses, users.population, effort)) {
      const reports = (name: string): boolean => batch.audience.reports(name) && (newcomers?.names.has(name) ?? true);
      const changes = new TenantChanges(setting, { ...batch.audience, reports });
      found.push(changes.find(batch.clauses, (part) => progress(Math.min(1, done + part * batch.share))));
      done += batch.share;
    }
    return found.flat();
  };
  const facts =
    workloadsApart(workloads.clauses, setting, factsOf, work.progress) ?? factsOf(workloads.clauses, work.progress);

  return linesOf(facts).map(({ fact, userNames, workloadNames }) => {
    const { kind, before, after, except, alsoIn } = fact.change;
    const [object, action, classification, workload] = fact.spans as [Span, Span, Span, Span];
    const members: Record<string, readonly string[]> = {};
    const scopeOf = (column: Column, { names, except }: ChangeScope): ChangeScope => ({
      names: column.say(names, members),
      except: column.say(except, members),
    });
    const region = {
      ...{ kind, before, after, gate, objects: object.scope },
      workloads: scopeOf(workloads, { names: workloadNames, except: workload.scope.except }),
      users: scopeOf(users, { names: userNames, except }),
      alsoIn: alsoIn.map((names) => users.say(names, members)),
      members,
    };
    const reached = classifications.filter((name) => classification.scope.names.includes(name));
    return { fact, region: gate === "skill" ? region : { ...region, actions: action.scope, classifications: reached } };
  });
}

/** Users that fare alike in every other column go on one line, and then workloads that do. */
function linesOf(facts: readonly Fact[]): { fact: Fact; userNames: string[]; workloadNames: string[] }[] {
  const ofUsers = [
    ...groupBy(facts, ({ change, spans }) => `${spans.map(({ id }) => id)} ${change.manner}`).values(),
  ].map((alike) => {
    const fact = alike[0] as Fact;
    return { fact, workload: fact.spans[3] as Span, userNames: alike.map(({ change }) => change.name).sort() };
  });
  const ofWorkloads = groupBy(ofUsers, ({ fact: { change, spans }, workload, userNames }) =>
    [
      workload.scope.names[0] === any && workload.id,
      ...spans.slice(0, 3).map(({ id }) => id),
      change.manner,
      ...userNames,
    ].join("\r"),
  );
  return [...ofWorkloads.values()].map((alike) => ({
    ...(alike[0] as (typeof ofUsers)[number]),
    workloadNames: alike.flatMap(({ workload }) => workload.scope.names),
  }));
}

interface Column extends Thinned {
  /** Names of the thinned population as a reader should see them. Adds the roles among them to `members`. */
  say(names: readonly string[], members: Record<string, readonly string[]>): readonly string[];
}

function columnOf(column: "workload" | "user", clauses: readonly Clause[], work: TenantWork): Column {
  const { pair, tenant, effort, newcomers } = work;
  const all = populationOf(pair, tenant, column);
  const seen =
    newcomers && column === "user" ? all.among((name) => newcomers.names.has(name) || newcomers.marked.has(name)) : all;
  const thinned = withoutTwins(clauses, column, seen, effort);
  const inRules = new Set(work.clauses.flatMap(({ rule }) => [rule[column], rule.unless]));
  const said = new Map<string, string[]>();
  const abridge = (names: readonly string[]): string[] => {
    const meant = thinned.expand(names);
    effort.spend(10 * meant.length);
    const others =
      meant.length > 1 ? [...pair[1].roles.reach(tenant, meant).keys()].filter((role) => inRules.has(role)) : [];
    return all.abridge(meant, new Set([...names, ...others]));
  };
  const say: Column["say"] = (names, members) => {
    if (names.length === 0 || names[0] === any) return names;
    const shown = getOrAdd(said, names.join("\n"), () => abridge(names));
    for (const role of shown.filter(isRole))
      members[role] = [...new Set([...(members[role] ?? []), ...all.members(1, role)])];
    effort.spend(Object.values(members).reduce((sum, { length }) => sum + length, shown.length));
    return shown;
  };
  return { ...thinned, say };
}

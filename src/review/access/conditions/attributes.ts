/**
 * The dimension of one attribute, together with the attributes that are tied to it through a claim or the user's name.
 * Its classes are found by trying every combination of a few values that stand for all others.
 */
import type { Attributes } from "../../../core/attributes.js";
import { getOrAdd, groupBy } from "../../../core/get-or-add.js";
import { type Circumstances, type Condition, foldText, isMet } from "../../../policy/condition.js";
import type { StepBudget } from "../budget.js";
import type { Atom, ConditionClass, Dimension } from "./dimension.js";
import { type Value, ValueClasses, valuesAround } from "./value-classes.js";

type Comparison = Extract<Condition, { name: string }>;
type Relation = Exclude<Comparison, { kind: "constant" }>;

/** Stands for a user whom no constant names. A constant cannot equal it, since none holds a control character. */
const someUser = "user:\0";

const isUserName = (value: Value): value is string => typeof value === "string" && /^user:[^/\s]+\/\S/.test(value);
const otherSide = (relation: Relation): string => (relation.kind === "user" ? "user" : `claim:${relation.claim}`);

interface Found {
  /** The class of each attribute's value. */
  readonly parts: readonly number[];
  /** How each attribute compares with each claim, or with the user. */
  readonly relations: readonly string[];
  /** One request of the class for each user that it can have. */
  readonly examples: Map<string, Circumstances>;
}

/** Returns the comparisons on `name`, and on every attribute whose possible answers depend on it. */
function tiedTo(name: string, all: readonly Comparison[]): Comparison[] {
  const relations = all.filter((each) => each.kind !== "constant");
  // The user's name ties two attributes together only if a constant can tell one user from another.
  const namesUser = all.some((each) => each.kind === "constant" && isUserName(each.value));
  const ties = relations.filter(({ kind }) => kind === "claim" || namesUser);
  const names = new Set([name]);
  for (const known of names) {
    const shared = new Set(ties.filter((tie) => tie.name === known).map(otherSide));
    for (const tie of ties) if (shared.has(otherSide(tie))) names.add(tie.name);
  }
  return all.filter((each) => names.has(each.name));
}

function* assignments(names: readonly string[], values: readonly Value[]): Generator<Attributes> {
  const [name, ...rest] = names;
  if (name === undefined) return yield {};
  for (const others of assignments(rest, values)) for (const value of values) yield { [name]: value, ...others };
}

function relationText(relation: Relation, given: Circumstances): string {
  const test = (operator: "=" | "!="): boolean => isMet({ ...relation, operator }, "allow", given);
  return `${relation.name} ${test("=") ? "=" : test("!=") ? "!=" : "cannot be compared with"} ${otherSide(relation)}`;
}

export function attributeDimension(name: string, atoms: readonly Atom[], budget: StepBudget): Dimension {
  const comparisons = tiedTo(
    name,
    atoms.flatMap(({ condition }) => ("name" in condition ? [condition] : [])),
  );
  const names = [...new Set(comparisons.map((each) => each.name))].sort();
  const constantsOf = (some: readonly Comparison[]): Exclude<Value, null>[] =>
    some.flatMap((each) => (each.kind === "constant" ? [each.value] : []));
  const classes = names.map(
    (one) => new ValueClasses(one, constantsOf(comparisons.filter((each) => each.name === one))),
  );
  const byPair = groupBy(
    comparisons.filter((each) => each.kind !== "constant"),
    (each) => `${each.name} ${otherSide(each)}`,
  );
  const relations = [...byPair.keys()].sort().map((pair) => byPair.get(pair)?.[0] as Relation);
  const claims = [...new Set(relations.flatMap((each) => (each.kind === "claim" ? [each.claim] : [])))];
  const hasUser = relations.some(({ kind }) => kind === "user");

  const constants = constantsOf(comparisons);
  const types = new Set<string>(constants.map((value) => typeof value));
  // A claim may equal an attribute whose type no constant has.
  if (relations.length > 0) types.add("string").add("number").add("boolean");
  const named = valuesAround(constants, types, claims.length + 1);
  const users = hasUser ? [...new Set(constants.filter(isUserName))] : [];
  budget.spend(10 * (users.length + 1) * (named.length + 1) ** (names.length + claims.length));

  const found = new Map<string, Found>();
  for (const user of [someUser, ...users]) {
    const values = hasUser && user === someUser ? [someUser, ...named] : named;
    for (const claimed of assignments(claims, values)) {
      for (const attributes of assignments(names, values)) {
        const given = { caller: { user, claims: claimed }, attributes, time: 0, classifications: [] };
        const parts = classes.map((each, at) => each.classOf(attributes[names[at] as string] ?? null));
        const compared = relations.map((relation) => relationText(relation, given));
        const make = (): Found => ({ parts, relations: compared, examples: new Map() });
        getOrAdd(getOrAdd(found, `${parts} ${compared}`, make).examples, user, () => given);
      }
    }
  }

  const all = [...found.values()];
  const restOf = ({ parts, relations }: Found): string => `${parts.slice(1)} ${relations}`;
  const possible = groupBy(all, restOf);
  return {
    users,
    includes: ({ condition }) => "name" in condition && names.includes(condition.name),
    classes: all.map((each) => classOf(each, users)),
    describe: (chosen) =>
      [
        ...groupBy(
          chosen.map((at) => all[at] as Found),
          restOf,
        ),
      ].flatMap(([rest, alike]) => {
        const { parts, relations } = alike[0] as Found;
        const own = alike.map((each) => each.parts[0] as number).sort((one, other) => one - other);
        const ranges = alike.length === possible.get(rest)?.length ? [[]] : (classes[0] as ValueClasses).describe(own);
        const others = classes.slice(1).flatMap((each, at) => each.describe([parts[at + 1] as number]).flat());
        return ranges.map((range) => [...range, ...others, ...relations]);
      }),
  };
}

function classOf({ examples }: Found, users: readonly string[]): ConditionClass {
  const [first] = examples.values();
  return {
    meets: ({ condition, sense }) => isMet(condition, sense, first as Circumstances),
    example(user): ReturnType<ConditionClass["example"]> {
      const given = examples.get(users.includes(foldText(user)) ? foldText(user) : someUser);
      const forUser = (values: Attributes = {}): Attributes =>
        Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value === someUser ? user : value]));
      return given && { attributes: forUser(given.attributes), claims: forUser(given.caller.claims) };
    },
  };
}

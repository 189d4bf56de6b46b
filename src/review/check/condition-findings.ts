import type { AttributeType } from "../../core/attributes.js";
import { getOrAdd } from "../../core/get-or-add.js";
import type { Condition } from "../../policy/condition.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, any, type Rule, whenText } from "../../policy/rule.js";
import { foldPattern } from "../../policy/spellings.js";
import { StepBudget, Undecided } from "../access/budget.js";
import { canBeMet } from "../access/conditions/split.js";
import type { AllowIndex } from "./allow-index.js";
import { type Finding, finding } from "./finding.js";
import { looseForm } from "./near-misses.js";
import type { SkillIds } from "./suspicious-rules.js";

const maxStepsPerRule = 1_000_000;

/** Finds the conditions that contradict each other, and the `holds` patterns that no task can come to hold. */
export function unmeetableConditions({ source, classifications }: Policy, allows: AllowIndex): Finding[] {
  const known = new Map<string, boolean>();
  const isMeetable = ({ when = [] }: Rule): boolean => {
    const atoms = when.map((condition) => ({ condition, sense: "allow" as const, chain: classifications }));
    try {
      return canBeMet(atoms, classifications, new StepBudget({ maxSteps: maxStepsPerRule }));
    } catch (error) {
      if (error instanceof Undecided) return true;
      throw error;
    }
  };
  return allRules(source).flatMap((rule) => {
    if (!rule.when) return [];
    if (!getOrAdd(known, whenText(rule), () => isMeetable(rule)))
      return [finding("never-applies", rule, `no values meet all of "${whenText(rule)}"`)];
    const isAllowed = (object: string): boolean =>
      allows.overlaps({ ...rule, object, action: any, level: 0, workload: any, user: any });
    return rule.when
      .filter((each) => each.kind === "resource" && !isAllowed(each.pattern) && !isAllowed(foldPattern(each.pattern)))
      .map(({ text }) => finding("never-applies", rule, `no allow lets a task meet "${text}"; check its spelling`));
  });
}

/** Finds the conditions on an attribute that no skill declares, or declares with another type. */
export function attributeFindings({ source }: Policy, { skills }: SkillIds): Finding[] {
  const declared = new Map<string, Set<AttributeType>>();
  for (const [name, type] of skills.flatMap(({ attributes = {} }) => Object.entries(attributes)))
    getOrAdd(declared, name, () => new Set()).add(type);
  if (skills.every(({ attributes }) => !attributes)) return [];

  const findingsOf = (rule: Rule, condition: Condition): Finding[] => {
    if (!("name" in condition)) return [];
    const { name, text } = condition;
    const result = rule.effect === "deny" ? "always true in this deny" : "never true in this allow";
    const types = declared.get(name);
    if (!types) {
      const near = [...declared.keys()].find((other) => looseForm(other) === looseForm(name));
      const hint = near ? `did you mean "${near}"?` : `they declare ${[...declared.keys()].join(", ") || "none"}`;
      return [finding("unknown-attribute", rule, `no skill declares "${name}", so "${text}" is ${result}; ${hint}`)];
    }
    const wanted = condition.kind === "constant" ? typeof condition.value : condition.kind === "user" && "string";
    if (!wanted || types.has(wanted as AttributeType)) return [];
    return [
      finding(
        "attribute-type",
        rule,
        `"${name}" is declared as a ${[...types].join(" or ")}, so "${text}" is ${result}`,
      ),
    ];
  };
  return source.rules.data.flatMap((rule) => rule.when?.flatMap((condition) => findingsOf(rule, condition)) ?? []);
}

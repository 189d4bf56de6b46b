import { LRUCache } from "lru-cache";
import type { Decision } from "../core/decision.js";
import { deepFreeze } from "../core/json.js";
import type { Enforce } from "./enforcer.js";
import { any, covers, type GateName, isAskable, noProof, placeOf, type Rule } from "./rule.js";
import { RuleIndex, type RuleQuery } from "./rule-index.js";
import { foldPattern, foldResource } from "./spellings.js";
import type { Subject } from "./subject.js";

const noRuleAllows: Decision = deepFreeze({ outcome: "deny", needs: [], rules: [] });
const noRuleDenies: Decision = deepFreeze({ outcome: "allow", needs: [], rules: [] });

const isDeny = ({ effect }: Rule): boolean => effect === "deny";

/** The decision function of gates 2 and 3. The index picks the rules to look at, and Casbin decides. */
export class Gate {
  readonly #index = new RuleIndex();
  /** The denies whose resource changes when it is folded, under the folded form. Most policies have none. */
  #foldedDenies: RuleIndex | undefined;
  readonly #foldsSpellings: boolean;
  readonly #enforce: Enforce;
  readonly #remembered?: LRUCache<string, Decision>;

  constructor(gate: GateName, enforce: Enforce, cacheSize: number) {
    this.#foldsSpellings = gate === "data";
    this.#enforce = enforce;
    if (cacheSize > 0) this.#remembered = new LRUCache({ max: cacheSize });
  }

  /** Every rule is added once, before the first decision. */
  add(rule: Rule): void {
    this.#index.add(rule);
    const folded = this.#foldsSpellings && isDeny(rule) ? foldPattern(rule.object) : rule.object;
    if (folded === rule.object) return;
    this.#foldedDenies ??= new RuleIndex();
    this.#foldedDenies.add(rule, folded);
  }

  /** The rules that match in all but `unless`, in the order of the file. A deny matches every spelling of its resource. */
  matching(subject: Subject, question: RuleQuery): Rule[] {
    const asWritten = this.#index.matching(subject, question);
    if (!this.#foldsSpellings) return asWritten;
    const spellings = foldResource(question.object);
    if (!this.#foldedDenies && spellings.length === 1 && spellings[0] === question.object) return asWritten;
    const denies = spellings.flatMap((object) =>
      [this.#index, this.#foldedDenies].flatMap((index) => index?.matching(subject, { ...question, object }) ?? []),
    );
    return [...new Set([...asWritten, ...denies.filter(isDeny)])].sort((one, other) => one.line - other.line);
  }

  decide(subject: Subject, question: RuleQuery, holds: (proof: string) => boolean): Decision {
    return this.#decide(this.matching(subject, question), subject, question, holds);
  }

  /** The decision for a request that needs no allow, so that only a deny can stop it. */
  decideByDenies(subject: Subject, question: RuleQuery, holds: (proof: string) => boolean): Decision {
    const denies = this.matching(subject, question).filter(isDeny);
    const [first] = denies;
    if (!first) return noRuleDenies;
    const { classification, level } = question;
    const allow: Rule = { ...first, line: 0, object: any, effect: "allow", unless: noProof, classification, level };
    const decision = this.#decide([allow, ...denies], subject, question, holds);
    return decision.outcome === "allow" ? noRuleDenies : decision;
  }

  #decide(rules: readonly Rule[], subject: Subject, question: RuleQuery, holds: (proof: string) => boolean): Decision {
    const held: string[] = [];
    // Each rule matches in all but `unless`, so the verdict depends only on which they are and which are lifted.
    // No text of the caller's is in the key, so none can make two keys collide.
    let key = "";
    for (const { line, unless } of rules) {
      const lifted = unless !== noProof && holds(unless);
      if (lifted) held.push(unless);
      key += lifted ? `${line}+` : `${line},`;
    }
    let decision = this.#remembered?.get(key);
    if (!decision) {
      decision = this.#ask(rules, subject, question, held);
      this.#remembered?.set(key, decision);
    }
    return decision;
  }

  #ask(rules: readonly Rule[], subject: Subject, question: RuleQuery, held: string[]): Decision {
    const allows = rules.filter(({ effect }) => effect === "allow");
    if (allows.length === 0) return noRuleAllows;
    const denies = rules.filter(isDeny);
    // A second allow, or a second deny with the same proof, could not change the verdict.
    const distinct = [...allows.slice(0, 1), ...new Map(denies.map((rule) => [rule.unless, rule])).values()];
    // Casbin compares letter for letter, so it is told that a deny for another spelling covers this one.
    const candidates = distinct.map((rule) =>
      isDeny(rule) && !covers(rule.object, question.object) ? { ...rule, object: any } : rule,
    );
    if (this.#enforce(candidates, subject, question, held)) return decided("allow", allows);

    const standing = denies.filter(({ unless }) => !held.includes(unless));
    const needs = [...new Set(standing.map(({ unless }) => unless).filter(isAskable))].sort();
    if (needs.length > 0 && this.#enforce(candidates, subject, question, [...held, ...needs])) {
      return decided("needs", standing, needs);
    }
    const final = standing.filter(({ unless }) => !isAskable(unless));
    return decided("deny", final);
  }
}

function decided(outcome: Decision["outcome"], rules: readonly Rule[], needs: string[] = []): Decision {
  return Object.freeze({ outcome, needs: Object.freeze(needs), rules: Object.freeze(rules.map(placeOf)) });
}

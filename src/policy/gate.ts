import { LRUCache } from "lru-cache";
import { type Decision, strongestProofs } from "../core/decision.js";
import { deepFreeze } from "../core/json.js";
import type { Enforce } from "./enforcer.js";
import { any, covers, type GateName, isAskable, noProof, placeOf, type Rule } from "./rule.js";
import { RuleIndex, type RuleQuery } from "./rule-index.js";
import { foldPattern, foldResource } from "./spellings.js";
import type { Subject } from "./subject.js";

const noRuleAllows: Decision = deepFreeze({ outcome: "deny", needs: [], rules: [] });
const noRuleDenies: Decision = deepFreeze({ outcome: "allow", needs: [], rules: [] });

const isDeny = ({ effect }: Rule): boolean => effect === "deny";
const byLine = (one: Rule, other: Rule): number => one.line - other.line;

/** The decision function of gates 2 and 3. The index picks the rules to look at, and Casbin decides. */
export class Gate {
  readonly #index = new RuleIndex();
  /**
   * The denies whose resource changes when folded (see spellings.ts), indexed by the folded form. Usually there are
   * none.
   */
  #foldedDenies: RuleIndex | undefined;
  readonly #foldsSpellings: boolean;
  readonly #enforce: Enforce;
  readonly #cache?: LRUCache<string, Decision>;

  constructor(gate: GateName, enforce: Enforce, cacheSize: number) {
    this.#foldsSpellings = gate === "data";
    this.#enforce = enforce;
    if (cacheSize > 0) this.#cache = new LRUCache({ max: cacheSize });
  }

  /** Every rule is added once, before the first decision. */
  add(rule: Rule): void {
    this.#index.add(rule);
    const folded = this.#foldsSpellings && isDeny(rule) ? foldPattern(rule.object) : rule.object;
    if (folded === rule.object) return;
    this.#foldedDenies ??= new RuleIndex();
    this.#foldedDenies.add(rule, folded);
  }

  /**
   * Returns the rules that match in every column except `unless` and `when`, in file order. A deny matches every
   * spelling of its resource.
   */
  matching(subject: Subject, query: RuleQuery): Rule[] {
    if (subject.forDenies) {
      const allows = this.matching({ ...subject, forDenies: undefined }, query).filter((rule) => !isDeny(rule));
      return [...allows, ...this.matching(subject.forDenies, query).filter(isDeny)].sort(byLine);
    }
    const asWritten = this.#index.matching(subject, query);
    if (!this.#foldsSpellings) return asWritten;
    const spellings = foldResource(query.object);
    if (!this.#foldedDenies && spellings.length === 1 && spellings[0] === query.object) return asWritten;
    const denies = spellings.flatMap((object) =>
      [this.#index, this.#foldedDenies].flatMap((index) => index?.matching(subject, { ...query, object }) ?? []),
    );
    return [...new Set([...asWritten, ...denies.filter(isDeny)])].sort(byLine);
  }

  /** The decision for a request that needs no allow, so that only a deny can stop it. */
  decideByDenies(
    rules: readonly Rule[],
    subject: Subject,
    query: RuleQuery,
    holds: (proof: string) => boolean,
  ): Decision {
    const denies = rules.filter(isDeny);
    const [first] = denies;
    if (!first) return noRuleDenies;
    const { classification, level } = query;
    const allow: Rule = {
      ...first,
      line: 0,
      object: any,
      effect: "allow",
      unless: noProof,
      classification,
      level,
      when: undefined,
    };
    const decision = this.decide([allow, ...denies], subject, query, holds);
    return decision.outcome === "allow" ? noRuleDenies : decision;
  }

  /** Decides a request. `rules` are the matching rules whose conditions are met. */
  decide(rules: readonly Rule[], subject: Subject, query: RuleQuery, holds: (proof: string) => boolean): Decision {
    const held: string[] = [];
    // Each rule already matches in every column except `unless`, so the decision depends only on which rules these are
    // and which of them are lifted. The key holds no text from the caller, so a caller cannot make two keys collide.
    let key = "";
    for (const { line, unless } of rules) {
      const lifted = unless !== noProof && holds(unless);
      if (lifted) held.push(unless);
      key += lifted ? `${line}+` : `${line},`;
    }
    let decision = this.#cache?.get(key);
    if (!decision) {
      decision = this.#askCasbin(rules, subject.forDenies ?? subject, query, held);
      this.#cache?.set(key, decision);
    }
    return decision;
  }

  #askCasbin(rules: readonly Rule[], subject: Subject, query: RuleQuery, held: string[]): Decision {
    const allows = rules.filter(({ effect }) => effect === "allow");
    if (allows.length === 0) return noRuleAllows;
    const denies = rules.filter(isDeny);
    // A second allow, or a second deny with the same proof, could not change the verdict.
    const distinct = [...allows.slice(0, 1), ...new Map(denies.map((rule) => [rule.unless, rule])).values()];
    // Casbin compares strings exactly, so a deny that matched under another spelling is given the object `*`.
    const candidates = distinct.map((rule) =>
      isDeny(rule) && !covers(rule.object, query.object) ? { ...rule, object: any } : rule,
    );
    if (this.#enforce(candidates, subject, query, held)) return decided("allow", allows);

    const unlifted = denies.filter(({ unless }) => !held.includes(unless));
    const needs = [...new Set(unlifted.map(({ unless }) => unless).filter(isAskable))].sort();
    if (needs.length > 0 && this.#enforce(candidates, subject, query, [...held, ...needs])) {
      return decided("needs", unlifted, strongestProofs(needs));
    }
    const final = unlifted.filter(({ unless }) => !isAskable(unless));
    return decided("deny", final);
  }
}

function decided(outcome: Decision["outcome"], rules: readonly Rule[], needs: string[] = []): Decision {
  return Object.freeze({ outcome, needs: Object.freeze(needs), rules: Object.freeze(rules.map(placeOf)) });
}

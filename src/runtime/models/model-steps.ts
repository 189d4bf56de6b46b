/**
 * Names the steps of a model's loop, so that a replay gives each call the answer that it had before.
 *
 * The first loop's steps are `model 1`, `tool 1.1`, `tool 1.2`, `model 2` and so on. A second loop's names begin with
 * `loop 2 `, and the names of a loop inside a step begin with that step's name and a slash.
 */
import { isDeepStrictEqual } from "node:util";
import { getOrAdd } from "../../core/get-or-add.js";
import type { Said, ToolCall } from "../../skill/model-loop.js";
import type { TaskRecord } from "../../task/record.js";

/** The recorded result of a model's step. `said` is there for every answer, but later turns see it only if `shared`. */
export interface RecordedAnswer<Response = unknown> {
  readonly response: Response;
  readonly said: Said;
  readonly shared: boolean;
}

export function loopPrefix(step: string | undefined, nth: number): string {
  return `${step === undefined ? "" : `${step}/`}${nth === 1 ? "" : `loop ${nth} `}`;
}

export const modelStepName = (prefix: string, nth: number): string => `${prefix}model ${nth}`;

/** Returns the name of the step for the tool call at `index` in a model's answer. */
export function toolStepName(modelStep: string, index: number): string {
  return modelStep.replace(/model (\d+)$/, `tool $1.${index + 1}`);
}

/** How much a call is like one that the model asked for. The tool's schema may have added, dropped or changed fields. */
function likeness(asked: ToolCall, made: ToolCall): number {
  if (asked.name !== made.name) return -1;
  if (isDeepStrictEqual(asked.input, made.input)) return Infinity;
  const given = Object(made.input);
  const kept = Object.entries(Object(asked.input)).filter(([field]) => Object.hasOwn(given, field));
  return kept.length + kept.filter(([field, value]) => isDeepStrictEqual(value, given[field])).length;
}

export class ModelSteps {
  readonly #prefix: string;
  /** The recorded model steps that this run has not used yet, in order, each with the digest of its request. */
  readonly #unused = new Map<string, string>();
  readonly #byRequest = new Map<string, string[]>();
  /** True if each recorded call ended before the next began, so that their order alone identifies them. */
  #isSequential = true;
  #count = 0;
  /** The tool calls that the model has asked for and the framework has not made yet, by their ids. */
  readonly #asked = new Map<string, (ToolCall & { readonly step: string })[]>();
  #unasked = 0;

  constructor({ steps }: TaskRecord, prefix: string) {
    this.#prefix = prefix;
    for (let endedAt = 0; ; this.#count++) {
      const name = modelStepName(prefix, this.#count + 1);
      const step = steps.get(name);
      if (!step) break;
      const { began, result, request = "" } = step;
      this.#isSequential &&= endedAt < began;
      endedAt = result?.seq ?? Infinity;
      this.#unused.set(name, request);
      getOrAdd(this.#byRequest, request, () => []).push(name);
    }
  }

  /** Whether the record has one more call with this request, as it has after the framework retried one. */
  hasRecorded(request: string): boolean {
    return this.#byRequest.get(request)?.some((name) => this.#unused.has(name)) ?? false;
  }

  /**
   * Returns the step for a call of the model. Concurrent calls may replay in another order, so the request decides.
   * Where there were none, the order is enough, and a prompt may then hold something that changes, such as the time.
   */
  forModel(request: string): string {
    const same = this.#byRequest.get(request)?.find((name) => this.#unused.has(name));
    const name = same ?? (this.#isSequential ? this.#unused.keys().next().value : undefined);
    if (name === undefined) return modelStepName(this.#prefix, ++this.#count);
    this.#unused.delete(name);
    return name;
  }

  noteAnswer(modelStep: string, { calls }: Said): void {
    // The latest answer comes first, because a call that the framework found invalid stays here for good.
    for (const [index, call] of [...calls.entries()].reverse())
      getOrAdd(this.#asked, call.id, () => []).unshift({ ...call, step: toolStepName(modelStep, index) });
  }

  /** Returns the step for a tool call. Some models give several calls the same id, so the name and arguments count too. */
  forTool(call: ToolCall): string {
    const asked = this.#asked.get(call.id) ?? [];
    const scores = asked.map((each) => likeness(each, call));
    const [found] = asked.splice(scores.indexOf(Math.max(...scores)), 1);
    return found?.step ?? `${this.#prefix}tool 0.${++this.#unasked}`;
  }
}

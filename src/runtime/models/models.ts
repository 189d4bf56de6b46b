/** A run's side of the framework adapters: it opens their loops, and calls other agents for their tools. */
import { setMaxListeners } from "node:events";
import type { Target } from "../../core/decision.js";
import { isDenied } from "../../gates/during-run.js";
import type { AgentSkill, LoopOptions, ModelLoop, ModelRuntime, SkillDescription } from "../../skill/model-loop.js";
import type { StepContext, Task } from "../../skill/task.js";
import { increment } from "../../task/usage-record.js";
import { call, callTarget } from "../delegation/calls.js";
import type { Frame } from "../run/steps.js";
import { Loop, toolDenial } from "./loop.js";
import { loopPrefix, modelStepName } from "./model-steps.js";
import type { LoopParts } from "./parts.js";

const isInTool = (frame: Frame | undefined): boolean =>
  frame !== undefined && (frame.isTool === true || isInTool(frame.outer));

export class Models implements ModelRuntime {
  readonly #parts: LoopParts;
  readonly #task: Task;
  /** How many loops have been opened in each step, and under the empty name outside any. */
  #loops: Map<string, number> | undefined;
  readonly #descriptions = new Map<string, Promise<SkillDescription>>();

  constructor(parts: LoopParts, task: Task) {
    this.#parts = parts;
    this.#task = task;
    // Every loop and every running call listens to the signal, and a model may ask for many tools at once.
    setMaxListeners(0, parts.run.control.signal);
  }

  openLoop({ conversation }: LoopOptions): ModelLoop {
    const { run, steps } = this.#parts;
    const { frame } = steps;
    run.control.checkMayBegin(frame);
    const loop = new Loop(this.#parts, this.#task, this.#nextPrefix(frame), conversation ?? !isInTool(frame));
    setMaxListeners(0, loop.signal);
    return loop;
  }

  /** A loop inside a streamed artifact is not opened again once the artifact is whole, so its number is passed over. */
  #nextPrefix(frame: Frame | undefined): string {
    const { run, steps } = this.#parts;
    const scope = frame?.name ?? "";
    this.#loops = increment(this.#loops, scope);
    const prefix = loopPrefix(frame?.name, this.#loops.get(scope) as number);
    const first = modelStepName(prefix, 1);
    const wasSkipped = !frame && run.record.steps.has(first) && steps.fit?.hasReached(first);
    return wasSkipped ? this.#nextPrefix(frame) : prefix;
  }

  async describe(callee: AgentSkill): Promise<SkillDescription> {
    const { run, steps } = this.#parts;
    const name = `${loopPrefix(steps.frame?.name, 1)}describe ${callee.agent}/${callee.skill}`;
    const read = async ({ signal }: StepContext): Promise<SkillDescription> => {
      const policy = run.policies.current;
      if (isDenied(policy, run.record, [callTarget(policy, callee)])) return {};
      // An agent that is down must not fail the turns that never call it.
      const described = await run.callees
        ?.find(callee.agent)
        ?.connection.describe(signal)
        .catch(() => undefined);
      return {
        description: described?.card.skills.find(({ id }) => id === callee.skill)?.description,
        inputSchema: described?.conventions?.skills.get(callee.skill)?.input,
      };
    };
    const described = this.#descriptions.get(name) ?? steps.step(name, read, { repeatable: true });
    this.#descriptions.set(name, described as Promise<SkillDescription>);
    return described as Promise<SkillDescription>;
  }

  async callAgent(callee: AgentSkill, input: unknown): Promise<unknown> {
    const { run, steps, permissions } = this.#parts;
    const name = `${steps.frame?.name}/call`;
    const refuse = (target: Target, cause?: string): Error => toolDenial(permissions.recordDenial(target, cause));
    const target = callTarget(run.policies.current, callee);
    if (!run.record.steps.get(name)?.result && isDenied(run.policies.current, run.record, [target]))
      throw refuse(target);
    const { artifacts, reply } = await call(this.#parts, name, { ...callee, input, refuse });
    const values = Object.values(artifacts);
    return (values.length > 1 ? artifacts : values.length === 1 ? values[0] : reply) ?? "Done.";
  }
}

/** Hands a skill its task. */

import { fitsModes, notice } from "../core/parts.js";
import { State } from "../core/states.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import type { ReplyContext, Task } from "../skill/task.js";
import { call } from "./calls.js";
import { attachmentsOf } from "./content.js";
import type { Delegations } from "./delegations.js";
import { Output } from "./output.js";
import { Permissions } from "./permissions.js";
import { Questions } from "./questions.js";
import type { Run } from "./run.js";
import { Interrupted } from "./skill-scope.js";
import { Spending } from "./spending.js";
import { Steps } from "./steps.js";

/** A class, because V8 keeps an object literal's getter, and all that it can reach, until a full collection. */
class WithSignal {
  readonly #run: Run;
  readonly #steps: Steps;

  constructor(run: Run, steps: Steps) {
    this.#run = run;
    this.#steps = steps;
  }

  get signal(): AbortSignal {
    return this.#run.signalFor(this.#steps.frame);
  }
}

export async function perform(run: Run, delegations: Delegations): Promise<Message | undefined> {
  const { record, skill, clearance } = run;
  const { accepts, extensions } = record.opened;
  const handled = <T>(promise: Promise<unknown>): Promise<T> =>
    run.failures.watch(promise, () => run.gathered) as Promise<T>;
  const steps = new Steps(run);
  if (record.unloadedBytes > 0) await steps.loadResults();
  const output = new Output(run, steps);
  const questions = new Questions(run, steps, output);
  const permissions = new Permissions(run, steps, questions, output);
  const spending = new Spending(run, steps);

  const context: ReplyContext = Object.assign(new WithSignal(run, steps), {
    contextId: record.contextId,
    caller: record.owner,
    targets: clearance.targets,
    message: record.firstMessage,
    files: attachmentsOf(record.firstMessage),
    extensions,
    accepts: (mediaType) => accepts.length === 0 || fitsModes(mediaType, accepts),
    authorize: (target, options) => handled(permissions.authorize(target, options)),
    permitted: (targets) => handled(permissions.permitted(targets)),
    usage: (report) => spending.report(report),
    references: () => handled(permissions.references()),
    context: () => handled(permissions.context()),
  } satisfies Omit<ReplyContext, "signal">);
  if (skill.reply) return output.reply(await skill.reply(clearance.input, context));

  const rest: Omit<Task, keyof ReplyContext> = {
    id: record.id,
    status: (text) => handled(output.status(text)),
    reject(reason): never {
      run.proceed(steps.frame);
      run.end(State.rejected, output.checked(notice(String(reason))));
      throw new Interrupted();
    },
    artifact: (name, content, options) => handled(output.artifact(name, content, options)),
    ask: (name, question) => handled(questions.ask(name, question)),
    call: (name, request) => handled(call({ run, steps, output, permissions, delegations, spending }, name, request)),
    step: (name, work, options) => handled(steps.step(name, work, options)),
  };
  await skill.run?.(clearance.input, Object.assign(context, rest));
  return undefined;
}

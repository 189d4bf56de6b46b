/** Builds the `task` object that a skill receives, and calls the skill with it. */

import type { Message } from "../../gen/lf/a2a/v1/a2a.js";
import { fitsModes, notice } from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import { modelRuntimeKey } from "../../skill/model-loop.js";
import { Interrupted } from "../../skill/scope.js";
import type { Connection, ReplyContext, Task } from "../../skill/task.js";
import { attachmentsOf } from "../../task/attachments.js";
import { call } from "../delegation/calls.js";
import type { Delegations } from "../delegation/delegations.js";
import { Models } from "../models/models.js";
import { RunConnections } from "./connections.js";
import type { RunControl } from "./control.js";
import { Output } from "./output.js";
import type { RunParts } from "./parts.js";
import { Permissions } from "./permissions.js";
import { Questions } from "./questions.js";
import { Steps } from "./steps.js";
import { UsageReports } from "./usage.js";

/**
 * This is a class because V8 keeps an object literal's getter, and everything that the getter references, until a full
 * garbage collection.
 */
class WithSignal {
  readonly #control: RunControl;
  readonly #steps: Steps;

  constructor(control: RunControl, steps: Steps) {
    this.#control = control;
    this.#steps = steps;
  }

  get signal(): AbortSignal {
    return this.#control.signalFor(this.#steps.frame);
  }
}

export async function perform(run: RunParts, delegations: Delegations): Promise<Message | undefined> {
  const { record, skill, admission } = run;
  const { accepts, extensions } = record.opened;
  const handled = <T>(promise: Promise<unknown>): Promise<T> =>
    run.failures.watch(promise, () => run.control.gathered) as Promise<T>;
  const steps = new Steps(run);
  if (record.unloadedBytes > 0) await steps.loadResults();
  const output = new Output(run, steps);
  const questions = new Questions(run, steps, output);
  const permissions = new Permissions(run, steps, questions, output);
  const usage = new UsageReports(run, steps);

  const context: ReplyContext = Object.assign(new WithSignal(run.control, steps), {
    contextId: record.contextId,
    caller: record.owner,
    targets: admission.targets,
    message: record.firstMessage,
    files: attachmentsOf(run.store.files, record),
    extensions,
    accepts: (mediaType) => accepts.length === 0 || fitsModes(mediaType, accepts),
    authorize: (target, options) => handled(permissions.authorize(target, options)),
    permitted: (targets) => handled(permissions.permitted(targets)),
    usage: (report) => usage.report(report),
    references: () => handled(permissions.references()),
    context: () => handled(permissions.context()),
  } satisfies Omit<ReplyContext, "signal">);
  if (skill.reply) return output.reply(await skill.reply(admission.input, context));

  const parts = { run, steps, output, permissions, delegations, usage };
  let models: Models | undefined;
  const rest: Omit<Task, keyof ReplyContext> = {
    id: record.id,
    status: (text) => handled(output.status(text)),
    reject(reason): never {
      run.control.checkMayBegin(steps.frame);
      run.control.end(State.rejected, output.checked(notice(String(reason))));
      throw new Interrupted();
    },
    artifact: (name, content, options) => handled(output.artifact(name, content, options)),
    file: (name, content, options) => handled(output.file(name, content, options)),
    ask: (name, question) => handled(questions.ask(name, question)),
    call: (name, request) => handled(call(parts, name, request)),
    connection(name): Promise<Connection> {
      const connections = new RunConnections(run, steps, permissions);
      const connection: Connection = { token: (options) => handled(connections.token(name, options?.rejected)) };
      return handled(connections.open(name).then(() => connection));
    },
    step: (name, work, options) => handled(steps.step(name, work, { repeatable: options?.repeatable })),
  };
  const forAdapters = { [modelRuntimeKey]: (task: Task): Models => (models ??= new Models(parts, task)) };
  await skill.run?.(admission.input, Object.assign(context, rest, forAdapters));
  return undefined;
}

/** The background job that recovers the tasks of dead workers, resumes those that have got a connection, and ends the tasks that have waited too long. */

import { ROOT_CONTEXT } from "@opentelemetry/api";
import { hasReason } from "../../client/call-error.js";
import { Lanes } from "../../core/lanes.js";
import { recentEntries } from "../../core/recent-entries.js";
import { clock } from "../../core/time/clock.js";
import { repeat } from "../../core/time/repeat.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import { notice } from "../../protocol/parts.js";
import { isParked, isTerminal, State } from "../../protocol/states.js";
import { Conflict } from "../../store/conflict.js";
import type { OwnedPosition, Position } from "../../store/task-reader.js";
import { changeState, failTask } from "../../task/lifecycle.js";
import type { TaskLog } from "../../task/log.js";
import { attribute, short } from "../../telemetry/names.js";
import { unknownOutcome } from "../run/steps.js";
import type { Runtime } from "../runtime.js";
import { Suspects } from "./suspects.js";

const sweepMs = 500;
/** Each task is loaded whole and held until its commit, so only this many are changed at a time. */
const tasksAtOnce = 32;
const maxDue = 2000;
const resumeRetryMs = 10_000;

export class Sweeper {
  readonly #runtime: Runtime;
  readonly stop: () => Promise<void>;
  #stopped = false;
  readonly #suspects = new Suspects();
  /** When to try again to resume a task whose gates failed, by its id. */
  readonly #resumeAt = recentEntries<number>(maxDue);

  constructor(runtime: Runtime) {
    const { store, telemetry } = runtime.host;
    this.#runtime = runtime;
    store.onCancelRequest((taskId) => runtime.runs.get(taskId)?.cancel());
    const stop = repeat(
      sweepMs,
      () => this.sweep(),
      (error) => telemetry.log.debug({ err: error }, "A sweep failed"),
    );
    this.stop = (): Promise<void> => {
      this.#stopped = true;
      return stop();
    };
  }

  async sweep(): Promise<void> {
    const {
      host: { store },
      capacity,
    } = this.#runtime;
    await this.#cancelRequested();
    const { others, next } = this.#suspects.separate(await this.#orphans());
    const hasRoom = (task: OwnedPosition): boolean => capacity.hasRoom(task);
    await this.#each(others, (log) => this.#recover(log, false), hasRoom);
    await this.#each(next ? [next] : [], (log) => this.#recover(log, true), hasRoom);
    await this.#each(await store.tasks.due(clock.now(), maxDue), (log) => this.#expire(log));
    await this.resumeConnected();
  }

  /** Resumes the tasks whose owners have connected the account that they wait for, on whichever replica. */
  async resumeConnected(): Promise<void> {
    const { host, capacity } = this.#runtime;
    if (!host.accounts) return;
    const terms = Array.from(host.accounts.providers.values(), (provider) => provider.terms);
    const resume = (log: TaskLog): Promise<unknown> =>
      this.#runtime.advance(log, { cause: "connection", context: ROOT_CONTEXT }).catch((error) => {
        if (!(error instanceof Conflict)) this.#resumeAt.set(log.record.id, clock.now() + resumeRetryMs);
        throw error;
      });
    const isReady = (task: OwnedPosition): boolean =>
      capacity.hasRoom(task) && clock.now() >= (this.#resumeAt.get(task.id) ?? 0);
    await this.#each(await host.store.connections.awaited(terms, maxDue), resume, isReady);
  }

  /** Cancels the local runs that another replica or an operator's command has asked to. */
  async #cancelRequested(): Promise<void> {
    const { runs, host } = this.#runtime;
    if (runs.values().length > 0)
      for (const taskId of await host.store.cancelRequests.all()) runs.get(taskId)?.cancel();
  }

  /** Finds the working tasks that nobody runs. It also stops each local run whose task another replica has taken over. */
  async #orphans(): Promise<OwnedPosition[]> {
    const { runs, host } = this.#runtime;
    const { tasks, replica } = host.store;
    const { worker } = replica;
    const begun = [...runs.values()].filter((run) => run.hasBegun);
    const named = await tasks.workers();
    const released = named.filter((each) => each === "");
    const gone = await replica.gone(named.filter((each) => each !== ""));
    const own = await tasks.runBy(worker);
    const stillOwn = new Set(own.map(({ id }) => id));
    for (const run of begun) if (!run.isOver && !stillOwn.has(run.log.record.id)) run.abandon();
    const dead = await Promise.all([...released, ...gone].map((each) => tasks.runBy(each)));
    return [...own, ...dead.flat()].filter(({ id }) => !this.#runtime.holds(id));
  }

  /** Applies `change` to each task, unless its log has grown since it was found or `isReady` refuses it. */
  async #each<Task extends Position>(
    tasks: readonly Task[],
    change: (log: TaskLog) => Promise<unknown>,
    isReady = (_task: Task): boolean => true,
  ): Promise<void> {
    const one = async (task: Task): Promise<void> => {
      if (this.#stopped || !isReady(task)) return;
      const { id, seq } = task;
      let ids: object = { taskId: id };
      try {
        await this.#runtime.change(id, ROOT_CONTEXT, async (log) => {
          if (log.record.seq !== seq || log.record.damaged || this.#runtime.holds(id)) return;
          ids = log.trace.ids;
          await change(log);
        });
      } catch (error) {
        if (error instanceof Conflict || hasReason(error, "TASK_NOT_FOUND")) return;
        this.#runtime.host.telemetry.log.warn({ ...ids, err: error }, "A task could not be moved on");
      }
    };
    const lanes = new Lanes(tasksAtOnce);
    await Promise.all(tasks.map((task) => lanes.run("", () => one(task))));
  }

  async #recover(log: TaskLog, alone: boolean): Promise<void> {
    const { host } = this.#runtime;
    const { record } = log;
    const { seq } = record;
    if (isTerminal(record.state)) return this.#runtime.delegations.settle(record);
    if (record.worker !== "") log.addEntry({ kind: "released", crashed: true });

    const lostBy = record.crashes > 0 ? "crash" : "handover";
    // A parked task has a worker only while that watches a callee for it.
    const cause = isParked(record.state) ? "callee" : lostBy;
    const [cutOff] = [...record.steps].find(([, { result, repeatable }]) => !result && !repeatable) ?? [];
    const givenUp =
      record.crashes >= host.limits.attempts
        ? `The task was given up after ${record.crashes} attempts that got no further`
        : undefined;
    const reason = cutOff === undefined ? givenUp : unknownOutcome(cutOff);
    if (reason !== undefined) {
      log.trace.endsBecause({
        [attribute.resumeCause]: lostBy,
        [attribute.step]: cutOff && short(cutOff),
      });
      failTask(log, reason);
      return log.commit();
    }
    // The last two attempts are made alone, so that a task that kills the process takes no others with it.
    if (!alone && record.crashes >= Math.max(1, host.limits.attempts - 2)) {
      return this.#suspects.hold({ id: record.id, seq }, record.crashes);
    }
    // Tasks that were loaded at the same time may have used up the tenant's capacity since the first check.
    const { capacity } = this.#runtime;
    const holder = { tenant: record.owner.tenant, owner: log.owner };
    if (!capacity.hasRoom(holder)) return;
    const memory = capacity.memory.open(holder);
    memory.resize(record.heldBytes + record.unloadedBytes);
    log.addEntry({ kind: "taken", worker: host.store.replica.worker });
    await log.commit().finally(() => memory.close());
    const taken = { id: record.id, seq: record.seq };
    try {
      await this.#runtime.advance(log, { cause, context: ROOT_CONTEXT });
    } catch (error) {
      // A service that the skill's `targets` calls may still be starting. The task stays this worker's, so a later sweep retries it.
      if (!(error instanceof Conflict)) this.#suspects.hold(taken, record.crashes + 1, 1000 * 2 ** record.crashes);
      throw error;
    }
  }

  #expire(log: TaskLog): Promise<void> {
    const { record } = log;
    const request = record.wait?.requests.find(({ until }) => until <= clock.now());
    if (record.state === State.inputRequired) {
      log.trace.endsBecause({ [attribute.errorType]: "TASK_EXPIRED" });
      changeState(log, State.failed, notice("The task expired while it waited for input"));
    } else {
      const reason = request
        ? `No ${request.role} decided the approval request in time`
        : "The task expired while it waited for permission";
      const audit = auditRecord(request ? "approval" : "resume", "deny", record.owner, ROOT_CONTEXT, {
        ...aboutTask(record),
        approvalId: request?.id,
        role: request?.role,
        verdict: request && "expired",
        reason,
      });
      log.audit(audit);
      log.trace.endsBecause({ [attribute.cause]: reason });
      changeState(log, State.rejected, notice(reason, { decisionId: audit.id }));
    }
    return log.commit();
  }
}

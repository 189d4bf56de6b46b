import { isDeepStrictEqual } from "node:util";
import { type Context, propagation, ROOT_CONTEXT } from "@opentelemetry/api";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Caller } from "../../core/caller.js";
import { sameOwner } from "../../core/owner.js";
import { clock } from "../../core/time/clock.js";
import { type Access, OngoingAccess } from "../../gates/access.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import type { StreamResponse } from "../../gen/lf/a2a/v1/a2a.js";
import { isTerminal, State } from "../../protocol/states.js";
import type { Audience } from "../../push/audience.js";
import type { Registration } from "../../push/registration.js";
import type { Host } from "../../runtime/host.js";
import type { LogEvent } from "../../store/events.js";
import { loadTask, shownDetail } from "../../task/loader.js";
import { TaskSummary } from "../../task/summary.js";
import { eventView, replyView, statusOnlyView, taskView } from "../../task/view.js";
import { placeInTrace } from "../../telemetry/home.js";
import { accessRecord } from "../task-access.js";

type Parts = Pick<Host, "limits" | "policies" | "store" | "telemetry">;

/** Decides what one webhook is sent about its task, based on the access of the caller who registered it. */
export class WebhookAudience implements Audience {
  readonly #host: Parts;
  readonly #task: TaskSummary;
  readonly #ongoing: OngoingAccess;
  #withholding = false;
  /**
   * A registration is decrypted again for each event, which creates a new caller object. `OngoingAccess` caches by
   * object identity, so this keeps one object for as long as the claims are equal.
   */
  #caller: Caller | undefined;

  constructor(host: Parts, taskId: string) {
    this.#host = host;
    this.#task = new TaskSummary(taskId);
    this.#ongoing = new OngoingAccess(this.#task);
  }

  learn(event: LogEvent): void {
    this.#task.apply(event);
  }

  async show(event: LogEvent, to: Registration): Promise<StreamResponse | "nothing" | "barred"> {
    const access = this.#access(to);
    if (access.sees === "none") return "barred";
    if (access.sees === "state" && !this.#withholding) {
      const call = { caller: to.caller, context: this.context(to) };
      await this.#host.store.commit({ audit: [accessRecord(this.#host, call, this.#task, access)] });
    }
    this.#withholding = access.sees === "state";
    if (!this.#task.direct || this.#withholding)
      return (
        (to.version === "0.3" ? await this.#asTask(event, access) : eventView(event, this.#task, access)) ?? "nothing"
      );
    // A skill that replies directly shows no task, so only its reply is sent.
    const reply = event.$case === "status" && event.value.state === State.completed && event.value.message;
    return reply ? { payload: { $case: "message", value: replyView(this.#task, access) } } : "nothing";
  }

  context({ trace }: Registration): Context {
    return placeInTrace(this.#host.telemetry, this.#task.opened.trace, propagation.extract(ROOT_CONTEXT, trace)).parent;
  }

  givenUp(to: Registration, reason: string): AuditRecord {
    return auditRecord("webhook", "deny", to.caller, this.context(to), { ...aboutTask(this.#task), reason });
  }

  /**
   * A 0.3 receiver expects a task, not an event, so it gets one for each change of status. Only the last one has the
   * artifacts: until the task has ended, the stored task may hold more than `access` was judged on.
   */
  async #asTask(event: LogEvent, access: Access): Promise<StreamResponse | undefined> {
    if (event.$case !== "status") return undefined;
    const { id, state } = this.#task;
    const ended = isTerminal(state) ? await loadTask(this.#host, id, shownDetail()) : undefined;
    return { payload: { $case: "task", value: ended ? taskView(ended, access) : statusOnlyView(this.#task, access) } };
  }

  /**
   * Returns the registrant's access. Recorded claims are valid for `limits.claimsSeconds`, as for a task that resumes
   * without a call. After that, an owner sees only the state and anyone else sees nothing.
   */
  #access(to: Registration): Access {
    const { policies, limits } = this.#host;
    const { caller, at } = this.#claimsOf(to);
    if (!isDeepStrictEqual(this.#caller, caller)) this.#caller = caller;
    const access = this.#ongoing.now(policies.current, this.#caller as Caller);
    if (clock.now() - at <= limits.claimsSeconds * 1000 || access.sees === "none") return access;
    return { ...access, sees: access.owns ? "state" : "none" };
  }

  /**
   * Returns the registrant's latest claims. Unless `followsStepUp` is set, the webhook keeps the proofs that it was
   * registered with, so that a weaker token cannot receive content that a later step-up unlocks.
   */
  #claimsOf(to: Registration): { caller: Caller; at: number } {
    const { owner, claimsAt } = this.#task;
    if (!sameOwner(to.caller, owner) || claimsAt <= to.at) return to;
    return { caller: to.followsStepUp ? owner : { ...owner, proofs: to.caller.proofs }, at: claimsAt };
  }
}

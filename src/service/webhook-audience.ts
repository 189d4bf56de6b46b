import { isDeepStrictEqual } from "node:util";
import { type Context, propagation, ROOT_CONTEXT } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import { clock } from "../core/clock.js";
import { sameOwner } from "../core/owner.js";
import { type Access, OngoingAccess } from "../gates/access.js";
import { aboutTask, auditRecord } from "../gates/audit.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import type { Audience } from "../push/audience.js";
import type { Registration } from "../push/registration.js";
import type { Host } from "../runtime/host.js";
import type { LogEvent } from "../store/events.js";
import { TaskSummary } from "../task/summary.js";
import { eventView, replyView } from "../task/view.js";
import { placeInTrace } from "../telemetry/home.js";
import { accessRecord } from "./task-access.js";

type Parts = Pick<Host, "limits" | "policies" | "store" | "telemetry">;

/** One webhook's view of its task, for whoever registered it. */
export class WebhookAudience implements Audience {
  readonly #host: Parts;
  readonly #task: TaskSummary;
  readonly #ongoing: OngoingAccess;
  #withholding = false;
  /** A registration is decrypted anew for each event. While it names the same caller, the verdict on that one is reused. */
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
    if (!this.#task.direct || this.#withholding) return eventView(event, this.#task, access) ?? "nothing";
    // A skill that replies makes no task, so its reply is all that there is to tell.
    const reply = event.$case === "status" && event.value.state === State.completed && event.value.message;
    return reply ? { payload: { $case: "message", value: replyView(this.#task, access) } } : "nothing";
  }

  context({ trace }: Registration): Context {
    return placeInTrace(this.#host.telemetry, this.#task.opened.trace, propagation.extract(ROOT_CONTEXT, trace)).parent;
  }

  givenUp(to: Registration, reason: string): AuditRecord {
    return auditRecord("webhook", "deny", to.caller, this.context(to), { ...aboutTask(this.#task), reason });
  }

  /** Recorded claims serve for as long as they do for a task that resumes with no call. */
  #access(to: Registration): Access {
    const { policies, limits } = this.#host;
    const { caller, at } = this.#claimsOf(to);
    if (!isDeepStrictEqual(this.#caller, caller)) this.#caller = caller;
    const access = this.#ongoing.now(policies.current, this.#caller as Caller);
    if (clock.now() - at <= limits.claimsSeconds * 1000 || access.sees === "none") return access;
    return { ...access, sees: access.owns ? "state" : "none" };
  }

  /** The registrant's latest claims. A weaker token must not be able to listen in on what a step-up opens. */
  #claimsOf(to: Registration): { caller: Caller; at: number } {
    const { owner, claimsAt } = this.#task;
    if (!sameOwner(to.caller, owner) || claimsAt <= to.at) return to;
    return { caller: to.followsStepUp ? owner : { ...owner, proofs: to.caller.proofs }, at: claimsAt };
  }
}

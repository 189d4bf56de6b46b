/**
 * Implements the four push notification methods, and configs that come with a message. Only the caller who registered a
 * webhook can see or change it.
 */

import { propagation } from "@opentelemetry/api";
import { invalidField, WardenError } from "../../core/errors.js";
import { digest, isId, newId } from "../../core/id.js";
import { Lanes } from "../../core/lanes.js";
import { exhausted } from "../../core/limits.js";
import { ownerKey } from "../../core/owner.js";
import { clock } from "../../core/time/clock.js";
import type {
  TaskPushNotificationConfig as Config,
  GetTaskPushNotificationConfigRequest as ConfigName,
  ListTaskPushNotificationConfigsRequest,
  ListTaskPushNotificationConfigsResponse,
} from "../../gen/lf/a2a/v1/a2a.js";
import { isTerminal } from "../../protocol/states.js";
import type { PushParts } from "../../push/courier.js";
import { Outbox } from "../../push/outbox.js";
import { receiverOf } from "../../push/receivers.js";
import { seal, unseal } from "../../push/registration.js";
import type { Submission } from "../../runtime/intake.js";
import type { AdvanceResult } from "../../runtime/runtime.js";
import type { Query } from "../../store/driver.js";
import type { WebhookKey, WebhookRow } from "../../store/tables/webhook-table.js";
import { accessDetail, loadTask, shownDetail } from "../../task/loader.js";
import type { TaskRecord } from "../../task/record.js";
import type { Call } from "../call.js";
import { checkId, required } from "../requests.js";
import { type AccessHost, authorizeAccess } from "../task-access.js";
import { WebhookAudience } from "./webhook-audience.js";
import { checkConfig } from "./webhook-config.js";

type Push = Pick<PushParts, "settings" | "keys">;

export function requirePush(webhooks: Webhooks | undefined): Webhooks {
  if (webhooks) return webhooks;
  throw new WardenError("PUSH_NOTIFICATION_NOT_SUPPORTED", "This agent sends no push notifications");
}

function keyOf({ caller }: Call, taskId: string, id: string): WebhookKey {
  return { task_id: taskId, registrant: ownerKey(caller), id };
}

export class Webhooks {
  readonly #host: AccessHost;
  readonly #push: Push;
  readonly #outbox: Outbox;
  /**
   * Runs the registrations of each task and registrant one at a time. Otherwise concurrent ones could all pass the
   * limit check before any of them is stored.
   */
  readonly #registrationQueues = new Lanes(1);

  constructor(host: AccessHost, push: Push) {
    this.#host = host;
    this.#push = push;
    this.#outbox = new Outbox({ ...host, ...push, audienceOf: (taskId) => new WebhookAudience(host, taskId) });
  }

  async create(call: Call, given: Config): Promise<Config> {
    checkConfig("", given, this.#push.settings);
    const { record } = await authorizeAccess(this.#host, call, required("taskId", given.taskId), accessDetail);
    const config = { ...given, id: given.id || newId() };
    const key = keyOf(call, record.id, config.id);
    await this.#register(key, this.#put(call, record, config));
    return shown(key, config);
  }

  /** Commits the config together with the message that `submit` hands in. */
  async inline(
    call: Call,
    taskId: string,
    given: Config,
    submit: (alongside: Submission["alongside"]) => Promise<AdvanceResult>,
  ): Promise<AdvanceResult> {
    const path = "configuration.taskPushNotificationConfig.";
    checkConfig(path, given, this.#push.settings);
    if (given.taskId !== "" && given.taskId !== taskId) throw invalidField(`${path}taskId`, "is not the message's");
    // Clients repeat their config with every message of a task. Deriving the id from the URL makes the repeats one
    // webhook.
    const config = { ...given, id: given.id || digest(given.url) };
    if (isId(taskId)) await this.#checkRoom(keyOf(call, taskId, config.id));
    let accepted: TaskRecord | undefined;
    const progress = await submit((record) => {
      accepted = record;
      return [this.#put(call, record, config, taskId === "")];
    });
    const { record } = progress;
    if (record === accepted) return progress;
    // The message was sent before, perhaps without this config.
    const { store } = this.#host;
    const put = this.#put(call, record, config);
    const key = keyOf(call, record.id, config.id);
    if (!(await store.webhooks.find(key))) await this.#register(key, put);
    // If the task is running, its record may have gained uncommitted events meanwhile, so return the stored one.
    return { record: (await loadTask(this.#host, record.id, shownDetail())) ?? record };
  }

  async get(call: Call, name: ConfigName): Promise<Config> {
    const row = await this.#host.store.webhooks.find(await this.#authorizedKey(call, name));
    if (!row) throw new WardenError("TASK_NOT_FOUND", "The task has no such push notification config");
    return this.#shown(row);
  }

  async list(
    call: Call,
    { taskId, pageSize, pageToken }: ListTaskPushNotificationConfigsRequest,
  ): Promise<ListTaskPushNotificationConfigsResponse> {
    if (pageSize < 0) throw invalidField("pageSize", "must not be negative");
    const after = Buffer.from(pageToken, "base64url");
    if (after.toString("base64url") !== pageToken) throw invalidField("pageToken", "is not a token that a list gave");
    const { record } = await authorizeAccess(this.#host, call, required("taskId", taskId), accessDetail);
    const all = await this.#host.store.webhooks.of(record.id, call.session.owner);
    const rest = all.filter(({ id }) => Buffer.from(id).compare(after) > 0);
    const page = rest.slice(0, pageSize || rest.length);
    const last = page.length < rest.length ? page.at(-1) : undefined;
    return {
      configs: page.map((row) => this.#shown(row)),
      nextPageToken: Buffer.from(last?.id ?? "").toString("base64url"),
    };
  }

  async delete(call: Call, name: ConfigName): Promise<Record<string, never>> {
    const { store } = this.#host;
    await store.commit({ queries: [store.webhooks.remove(await this.#authorizedKey(call, name))] });
    return {};
  }

  close(): Promise<void> {
    return this.#outbox.close();
  }

  async #authorizedKey(call: Call, { taskId, id }: ConfigName): Promise<WebhookKey> {
    checkId("id", required("id", id));
    return keyOf(
      call,
      (await authorizeAccess(this.#host, call, required("taskId", taskId), accessDetail)).record.id,
      id,
    );
  }

  #register(key: WebhookKey, put: Query): Promise<void> {
    return this.#registrationQueues.run(key.task_id + key.registrant, async () => {
      await this.#checkRoom(key);
      await this.#host.store.commit({ queries: [put] });
      this.#outbox.wake(key.task_id);
    });
  }

  async #checkRoom({ task_id, registrant, id }: WebhookKey): Promise<void> {
    const { store, limits } = this.#host;
    const others = (await store.webhooks.of(task_id, registrant)).filter((row) => row.id !== id).length;
    if (others >= limits.webhooksPerTask)
      throw exhausted(`This caller already has ${others} webhooks on the task`, "webhooksPerTask");
  }

  #put(call: Call, record: TaskRecord, { id, url, token, authentication }: Config, opensTask = false): Query {
    const key = keyOf(call, record.id, id);
    const trace = {};
    propagation.inject(propagation.deleteBaggage(call.context), trace);
    const registration = {
      url,
      token,
      authentication,
      caller: call.caller,
      at: clock.now(),
      trace,
      followsStepUp: opensTask || undefined,
      version: call.version,
    };
    return this.#host.store.webhooks.put({
      ...key,
      receiver: receiverOf(key.registrant, new URL(url)),
      registration: seal(this.#push.keys, key, registration),
      // A webhook that is registered after the task has ended still gets the last event.
      sent: isTerminal(record.state) ? record.seq - 1 : record.seq,
    });
  }

  #shown(row: WebhookRow): Config {
    return shown(row, unseal(this.#push.keys, row));
  }
}

/** Returns a config for a response. The token and credentials are write-only, so they are left empty. */
function shown(key: WebhookKey, { url, authentication }: Pick<Config, "url" | "authentication">): Config {
  const scheme = authentication && { scheme: authentication.scheme, credentials: "" };
  return { tenant: "", id: key.id, taskId: key.task_id, url, token: "", authentication: scheme };
}

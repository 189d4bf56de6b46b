/** What a webhook's registrant gave. All of it is stored encrypted, since a URL can hold a secret too. */

import type { Caller } from "../core/caller.js";
import type { AuthenticationInfo } from "../gen/lf/a2a/v1/a2a.js";
import type { Version } from "../protocol/versions.js";
import type { KeyRing } from "../store/keys/key-ring.js";
import { nameOf, type WebhookKey } from "../store/tables/webhook-table.js";

export interface Registration {
  readonly url: string;
  readonly token: string;
  readonly authentication?: AuthenticationInfo;
  readonly caller: Caller;
  readonly at: number;
  /** Set if the webhook came with the task's first message. Only then do proofs that the owner adds later count for it. */
  readonly followsStepUp?: true;
  /** The version of A2A that the registrant spoke, which the receiver then expects. Absent means 1.0. */
  readonly version?: Version;
  /** The trace context of the call that registered it, as headers. */
  readonly trace: Record<string, string>;
}

/** Encrypts a registration. The row's key is authenticated too, so the result cannot be copied to another row. */
export function seal(keys: KeyRing, key: WebhookKey, registration: Registration): Uint8Array {
  return keys.seal(nameOf(key), registration);
}

export function unseal(keys: KeyRing, row: WebhookKey & { registration: Uint8Array }): Registration {
  const registration = keys.unseal<Registration>(nameOf(row), row.registration);
  if (!registration) throw new Error("The store's keys cannot decrypt a webhook's registration");
  return registration;
}

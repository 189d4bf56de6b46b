/** What a webhook's registrant gave. All of it is stored encrypted, since a URL can hold a secret too. */

import { createCipheriv, createDecipheriv, type KeyObject, randomBytes } from "node:crypto";
import type { Caller } from "../core/caller.js";
import type { AuthenticationInfo } from "../gen/lf/a2a/v1/a2a.js";
import type { Version } from "../protocol/versions.js";
import { nameOf, type WebhookKey } from "../store/webhook-table.js";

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

const cipherName = "aes-256-gcm";
const nonceBytes = 12;
const tagBytes = 16;

/** Encrypts a registration. The row's key is authenticated too, so the result cannot be copied to another row. */
export function seal(secret: KeyObject, key: WebhookKey, registration: Registration): Uint8Array {
  const nonce = randomBytes(nonceBytes);
  const cipher = createCipheriv(cipherName, secret, nonce).setAAD(Buffer.from(nameOf(key)));
  return Buffer.concat([nonce, cipher.update(JSON.stringify(registration)), cipher.final(), cipher.getAuthTag()]);
}

export function unseal(secret: KeyObject, row: WebhookKey & { registration: Uint8Array }): Registration {
  const sealed = row.registration;
  const decipher = createDecipheriv(cipherName, secret, sealed.subarray(0, nonceBytes), { authTagLength: tagBytes });
  decipher.setAAD(Buffer.from(nameOf(row))).setAuthTag(sealed.subarray(-tagBytes));
  const text = Buffer.concat([decipher.update(sealed.subarray(nonceBytes, -tagBytes)), decipher.final()]);
  return JSON.parse(text.toString()) as Registration;
}

/** Limits concurrent requests by URL, origin and registrant, so that one slow receiver cannot hold up the others. */
import { digest } from "../core/id.js";
import { Lanes } from "../core/lanes.js";
import type { Backlog } from "../store/tables/webhook-table.js";

/** When this many webhooks are queued, further ones stay in the store until a later scan. */
const maxWaiting = 10_000;

/** Identifies a webhook's origin and path by hashes, because a URL can hold a secret. */
export function receiverOf(registrant: string, { origin, pathname }: URL): string {
  return `${digest(registrant + origin)} ${digest(registrant + origin + pathname)}`;
}

const originOf = (receiver: string): string => receiver.replace(/ .*/, "");

export class Receivers {
  readonly #perAddress = new Lanes(64);
  /** Many receivers give each task a path of its own. */
  readonly #perOrigin = new Lanes(256);
  readonly #perRegistrant = new Lanes(512);

  isCrowded({ receiver, registrant }: Backlog): boolean {
    return (
      this.#perAddress.waiting(receiver) >= maxWaiting ||
      this.#perOrigin.waiting(originOf(receiver)) >= maxWaiting ||
      this.#perRegistrant.waiting(registrant) >= maxWaiting
    );
  }

  inTurn({ receiver, registrant }: Backlog, job: () => Promise<void>): Promise<void> {
    return this.#perAddress.run(receiver, () =>
      this.#perOrigin.run(originOf(receiver), () => this.#perRegistrant.run(registrant, job)),
    );
  }
}

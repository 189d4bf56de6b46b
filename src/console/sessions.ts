/**
 * A session is a sealed cookie and a row in the store. The cookie holds the access token, so that the store holds none.
 * The row lets any replica end the session, for every copy of the cookie.
 */

import { randomBytes } from "node:crypto";
import type { Context } from "hono";
import { clock } from "../core/time/clock.js";
import type { Store } from "../store/store.js";
import type { SealedCookies } from "./cookies.js";

/** What a sign-in gives. */
export interface SignedIn {
  readonly token: string;
  /** The person's name, for the page's header. */
  readonly name?: string;
  /** The proofs that the sign-in asked the issuer for. The token may lack some of them. */
  readonly asked: readonly string[];
}

export interface BrowserSession extends SignedIn {
  readonly id: string;
  /** The `personKey` of whoever signed in. */
  readonly person: string;
  /** Every form sends this back, which a page on another site cannot do. */
  readonly formToken: string;
}

const cookieName = "session";
const random = (): string => randomBytes(24).toString("base64url");

export class Sessions {
  readonly #store: Store;
  readonly #cookies: SealedCookies;
  readonly #lifeMs: number;

  constructor(store: Store, cookies: SealedCookies, hours: number) {
    this.#store = store;
    this.#cookies = cookies;
    this.#lifeMs = hours * 3_600_000;
  }

  /** Begins a session, and ends the one that this browser had. */
  async begin(context: Context, signedIn: SignedIn, person: string, tokenExpiresAt: number): Promise<void> {
    const { sessions } = this.#store;
    const before = await this.#read(context);
    // Forms in the browser's other tabs keep working after a step-up, but none is sent in another person's name.
    const formToken = before?.person === person ? before.formToken : random();
    const session: BrowserSession = { ...signedIn, id: random(), person, formToken };
    const expiresAt = Math.floor(Math.min(tokenExpiresAt, clock.now() + this.#lifeMs));
    const ended = [sessions.removeExpired(clock.now()), ...(before ? [sessions.remove(before.id)] : [])];
    await this.#store.commit({ queries: [...ended, sessions.add(session.id, expiresAt)] });
    await this.#cookies.set(context, cookieName, session, expiresAt);
  }

  async find(context: Context): Promise<BrowserSession | undefined> {
    const session = await this.#read(context);
    return session && (await this.#store.sessions.has(session.id)) ? session : undefined;
  }

  async end(context: Context, { id }: BrowserSession): Promise<void> {
    await this.#store.commit({ queries: [this.#store.sessions.remove(id)] });
    this.#cookies.delete(context, cookieName);
  }

  #read(context: Context): Promise<BrowserSession | undefined> {
    return this.#cookies.get(context, cookieName);
  }
}

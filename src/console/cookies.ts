/** Cookies that only the server can read or write. Every replica derives the same key from the store's. */

import { hkdfSync } from "node:crypto";
import type { Context } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { EncryptJWT, jwtDecrypt } from "jose";
import { digest } from "../core/id.js";
import { clock } from "../core/time/clock.js";
import type { KeyRing, StoreKey } from "../store/keys/key-ring.js";

/** Browsers keep 4096 bytes of a cookie, so a token with many groups is spread over several. */
const pieceLength = 3800;

export class SealedCookies {
  readonly #keys: KeyRing;
  readonly #url: string;
  readonly #prefix: string;
  readonly #options: { path: "/"; httpOnly: true; sameSite: "Lax"; secure: boolean };

  constructor(keys: KeyRing, url: string) {
    const secure = url.startsWith("https:");
    this.#keys = keys;
    this.#url = url;
    // Cookies ignore the port, so the digest keeps two consoles on one host apart.
    this.#prefix = `${secure ? "__Host-" : ""}warden-${digest(url).slice(0, 6)}-`;
    this.#options = { path: "/", httpOnly: true, sameSite: "Lax", secure };
  }

  async set(context: Context, name: string, value: object, expiresAt: number): Promise<void> {
    const sealed = await new EncryptJWT({ value })
      .setProtectedHeader({ alg: "dir", enc: "A256GCM" })
      .setSubject(name)
      .setExpirationTime(Math.floor(expiresAt / 1000))
      .encrypt(this.#derive(this.#keys.current));
    const maxAge = Math.ceil((expiresAt - clock.now()) / 1000);
    let count = 0;
    for (let start = 0; start < sealed.length; start += pieceLength)
      setCookie(context, this.#nameOf(name, count++), sealed.slice(start, start + pieceLength), {
        ...this.#options,
        maxAge,
      });
    this.delete(context, name, count);
  }

  /** Returns undefined for a cookie that is absent, has expired, or was not made under this name by this console. */
  get<Value>(context: Context, name: string): Promise<Value | undefined> {
    const expected = { subject: name, currentDate: new Date(clock.now()) };
    const sealed = this.#pieces(context, name).join("");
    return Promise.any(
      this.#keys.held.map((key) => jwtDecrypt<{ value: Value }>(sealed, this.#derive(key), expected)),
    ).then(
      ({ payload }) => payload.value,
      () => undefined,
    );
  }

  /** Deletes the cookie's pieces, except the first `keep`. */
  delete(context: Context, name: string, keep = 0): void {
    const count = this.#pieces(context, name).length;
    for (let index = keep; index < count; index++) deleteCookie(context, this.#nameOf(name, index), this.#options);
  }

  /** Deletes the oldest cookies whose names begin with `start`, until the rest take at most `bytes` of a request. */
  keepLatest(context: Context, start: string, bytes: number): void {
    let room = bytes;
    // Browsers send their cookies oldest first.
    for (const [name, value] of Object.entries(getCookie(context)).reverse()) {
      if (!name.startsWith(this.#prefix + start)) continue;
      room -= name.length + value.length;
      if (room < 0) deleteCookie(context, name, this.#options);
    }
  }

  #derive({ secrets }: StoreKey): Uint8Array {
    return new Uint8Array(hkdfSync("sha256", secrets, "", `console cookies ${this.#url}`, 32));
  }

  #nameOf(name: string, index: number): string {
    return `${this.#prefix}${name}.${index}`;
  }

  #pieces(context: Context, name: string): string[] {
    const all = getCookie(context);
    const pieces: string[] = [];
    for (let piece = all[this.#nameOf(name, 0)]; piece; piece = all[this.#nameOf(name, pieces.length)])
      pieces.push(piece);
    return pieces;
  }
}

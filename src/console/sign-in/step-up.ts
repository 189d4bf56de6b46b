/** Asking for a sign-in with more proofs than the session has. */

import { isTokenProof } from "../../core/decision.js";
import { type Html, href, html } from "../html/html.js";
import { proofs } from "../html/words.js";
import type { Site, Visit, WebContext } from "../site.js";

/** How people sign in. It serves `GET /sign-in?next=…&needs=…`, and ends by calling `site.signIn`. */
export interface SignInMethod {
  addPages(site: Site): void;
  close?(): Promise<void>;
}

const maxProofs = 20;

export function tokenProofsIn(list: string | null | undefined): string[] {
  const named = (list ?? "").split(" ").filter((proof) => isTokenProof(proof) && /^\w+:[!-~]{1,200}$/.test(proof));
  return [...new Set(named)].slice(0, maxProofs);
}

/** Returns the proofs that a request for `/sign-in` asks for. */
export function askedProofs(context: WebContext): string[] {
  return tokenProofsIn(context.req.query("needs"));
}

/** Returns the values of one kind of proof, such as `mfa` for `acr:mfa`. */
export function valuesOf(kind: "scope" | "acr", all: readonly string[]): string[] {
  return all.filter((proof) => proof.startsWith(`${kind}:`)).map((proof) => proof.slice(kind.length + 1));
}

/** Explains what the session lacks, with the button that asks the issuer for it and comes back to this page. */
export function stepUp({ context, session, call }: Visit, purpose: string, needs: readonly string[]): Html {
  // What an earlier step-up gained is asked for again, so that the new token does not lose it.
  const kept = session.asked.filter((proof) => call.caller.proofs.includes(proof));
  const refused = needs.filter((proof) => session.asked.includes(proof));
  const path = href("/sign-in", { next: context.req.path, needs: [...needs, ...kept].join(" ") });
  return html`<p>To ${purpose}, you need ${proofs(needs)}.</p>
    ${refused.length > 0 && html`<p>Your last sign-in asked for this and did not get it. If that happens again, ask whoever manages your account.</p>`}
    <p><a class="button primary" href="${path}">Sign in again to continue</a></p>`;
}

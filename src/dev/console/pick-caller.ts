/** Sign-in under `warden dev`: pick one of the made-up callers. Their token then passes gate 1 like any other. */

import { type Html, html, visible } from "../../console/html/html.js";
import { message } from "../../console/html/layout.js";
import { proofs } from "../../console/html/words.js";
import { askedProofs, type SignInMethod, tokenProofsIn, valuesOf } from "../../console/sign-in/step-up.js";
import { invalidField } from "../../core/errors.js";
import type { DevCaller } from "../dev-file.js";
import type { DevIssuer } from "../issuer.js";

const tokenSeconds = 86_400;

function choice([name, { tenant, groups }]: [string, DevCaller]): Html {
  const about = groups.length > 0 ? `${groups.join(", ")} at ${tenant}` : `in no group, at ${tenant}`;
  return html`<button name="caller" value="${name}">${name} <small>${visible(about)}</small></button>`;
}

export function pickCaller(
  callers: Readonly<Record<string, DevCaller>>,
  issuer: DevIssuer,
  audience: string,
): SignInMethod {
  return {
    addPages(site): void {
      site.app.get("/sign-in", (context) => {
        const asked = askedProofs(context);
        const body = message("Who do you want to be?", [
          html`<p>These are the made-up callers in <code>dev.yaml</code>. ${asked.length > 0 && html`This sign-in asks for ${proofs(asked)}.`}</p>`,
          html`<form class="choices" method="post" action="/sign-in">
            <input type="hidden" name="next" value="${context.req.query("next")}">
            <input type="hidden" name="needs" value="${asked.join(" ")}">
            ${Object.entries(callers).map(choice)}
          </form>`,
        ]);
        return site.show(context, { title: "Sign in", body });
      });
      site.app.post("/sign-in", async (context) => {
        const form = new URLSearchParams(await context.req.text());
        const name = form.get("caller") ?? "";
        if (!Object.hasOwn(callers, name)) throw invalidField("caller", "is not in dev.yaml");
        const asked = tokenProofsIn(form.get("needs"));
        // A caller gets the scopes that dev.yaml lists, and whichever kind of login is asked for.
        const [scope, [acr]] = [callers[name]?.scopes.join(" "), valuesOf("acr", asked)];
        const token = await issuer.mint(name, { audience, scope, acr, seconds: tokenSeconds });
        return site.signIn(context, { token, name, asked }, form.get("next"));
      });
    },
  };
}

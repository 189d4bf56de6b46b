/** The provider that `warden dev` puts behind every connection, and its consent page. */

import { StandInProvider } from "../../connections/stand-in.js";
import { href, html, visible } from "../../console/html/html.js";
import { message } from "../../console/html/layout.js";
import { shortName } from "../../console/html/words.js";
import type { Section } from "../../console/site.js";
import type { StandInFor } from "../../server/open-accounts.js";
import { providerOf } from "../../service/connections.js";
import type { DevFile } from "../dev-file.js";
import type { DevIssuer } from "../issuer.js";

const seconds = 3600;

/** A connection to the own issuer gets real tokens of the development issuer. Any other gets made-up ones. */
export function standInProviders(issuer: DevIssuer, audience: string, callers: DevFile["callers"]): StandInFor {
  const mint = (user: string): Promise<string> =>
    issuer.mint(shortName(user), { audience, seconds, scope: callers[shortName(user)]?.scopes.join(" ") });
  return (name, settings) =>
    new StandInProvider(name, {
      scopes: settings.scopes,
      seconds,
      ...(settings.issuer !== undefined && { isOwnIssuer: true, token: mint }),
    });
}

export const standInConsent: Section = {
  label: "Stand-in provider",
  path: "/stand-in",
  isFor: () => false,
  addPages(site): void {
    site.get("/stand-in/:name", ({ parameter, show }) => {
      const name = parameter("name");
      providerOf(site.host, name);
      const answer = (result: Record<string, string>): string =>
        href(`/connections/${name}/callback`, { state: parameter("state"), ...result });
      const body = html`<p>This page stands in for the provider of ${visible(name)}. No real account is connected.</p>
        <p><a class="button primary" href="${answer({ code: "stand-in" })}">Allow</a>
        <a class="button" href="${answer({ error: "access_denied" })}">Deny</a></p>`;
      return show("Stand-in provider", message("Allow access?", body));
    });
  },
};

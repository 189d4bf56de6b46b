/** The schema of the `connections` section of `warden.yaml`. */

import { z } from "zod";
import { type PathSchema, yamlText } from "../core/config/settings.js";
import type { IdentitySettings } from "../identity/settings.js";

export interface ConnectionSettings {
  /** The provider's issuer URL. A connection has either this or `issuer`. */
  readonly url?: string;
  /** The name of one of the server's own issuers. Such a connection lets calls to other agents go on without the user. */
  readonly issuer?: string;
  /** For a provider that has no discovery document. */
  readonly endpoints?: { readonly authorization: string; readonly token: string; readonly revocation?: string };
  readonly ca?: string;
  /** Without a secret it is a public client. */
  readonly client: { readonly id: string; readonly secret?: string };
  readonly scopes: readonly string[];
  /** Added to the authorization request. */
  readonly parameters: Readonly<Record<string, string>>;
}

export type Connections = Readonly<Record<string, ConnectionSettings>>;

const word = yamlText.min(1, "must not be empty");
const httpsUrl = yamlText.refine(
  (text) => /^https:\/\/[^\s@#]+$/i.test(text) && URL.canParse(text),
  "must be an https:// URL",
);
const ownParameters = /^(client_(id|secret)|redirect_uri|response_(type|mode)|scope|state|nonce|code_challenge\w*)$/;

export function connectionsSchema(path: PathSchema): z.ZodType<Connections> {
  return z.record(
    z.string(),
    z.strictObject({
      url: httpsUrl.optional(),
      issuer: word.optional(),
      endpoints: z
        .strictObject({ authorization: httpsUrl, token: httpsUrl, revocation: httpsUrl.optional() })
        .optional(),
      ca: path.optional(),
      client: z.strictObject({ id: word, secret: word.optional() }),
      scopes: z.array(word.regex(/^\S+$/, "must be one scope, with no space")).default([]),
      parameters: z.record(z.string(), yamlText).default({}),
    }),
  );
}

/** The rules that span a connection's keys, and the `console` and `issuers` sections. */
export function checkConnectionSettings(
  settings: IdentitySettings & { readonly connections?: Connections; readonly console?: { readonly issuer: string } },
  context: z.RefinementCtx,
): void {
  const refuse = (path: string[], message: string): void =>
    context.addIssue({ code: "custom", path: ["connections", ...path], message });
  const all = Object.entries(settings.connections ?? {});
  if (all.length > 0 && !settings.console) refuse([], "needs a console, where people give their consent");
  for (const [name, { url, issuer, parameters }] of all) {
    // A name becomes a segment of the resource `connections/<name>`, and of a path at the console.
    if (!/^[a-z][a-z\d_-]{0,62}$/.test(name)) refuse([name], "must be named with lowercase letters, digits, - and _");
    if ((url === undefined) === (issuer === undefined)) refuse([name], "needs either url or issuer");
    if (issuer !== undefined && settings.console && issuer !== settings.console.issuer)
      refuse([name, "issuer"], "must be the console's issuer");
    for (const key of Object.keys(parameters).filter((each) => ownParameters.test(each)))
      refuse([name, "parameters", key], "is set by the server");
  }
  const [, second] = all.filter(([, { issuer }]) => issuer !== undefined);
  if (second) refuse([second[0], "issuer"], "is already connected under another name");
}

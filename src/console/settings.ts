/** The schema of the `console` section of `warden.yaml`. */

import { z } from "zod";
import { positiveNumber, yamlText } from "../core/config/settings.js";
import type { IdentitySettings } from "../identity/settings.js";

export interface ConsoleSettings {
  readonly listen: string;
  /** The origin that people open, with no slash at its end. */
  readonly url: string;
  /** The name of the issuer at which people sign in. */
  readonly issuer: string;
  /** The console's OAuth client at that issuer. Without a secret it is a public client. */
  readonly client: {
    readonly id: string;
    readonly secret?: string;
    /** The parameter that names the agent's audience, for an issuer that needs to be told. */
    readonly audienceParameter?: "audience" | "resource";
  };
  /** The scopes that every sign-in asks for, beside `openid`. */
  readonly scopes: readonly string[];
  /** The longest that a session lasts. It also ends when its access token expires. */
  readonly sessionHours: number;
}

const word = yamlText.min(1, "must not be empty");

const origin = yamlText
  .refine(
    (text) => /^https:\/\/[^\s@?#/\\]+\/?$/i.test(text) && URL.canParse(text),
    "must be an https:// URL with no path, as in https://console.acme.test",
  )
  .transform((text) => new URL(text).origin);

/** `address` is the schema of a `host:port`. */
export function consoleSchema(address: z.ZodType<string>): z.ZodType<ConsoleSettings> {
  return z.strictObject({
    listen: address,
    url: origin,
    issuer: word,
    client: z.strictObject({
      id: word,
      secret: word.optional(),
      audienceParameter: z.enum(["audience", "resource"]).optional(),
    }),
    scopes: z.array(word.regex(/^\S+$/, "must be one scope, with no space")).default(["profile", "email"]),
    sessionHours: positiveNumber.pipe(z.number().max(720)).default(8),
  });
}

/** The rules that span the `console` and `issuers` sections. */
export function checkConsoleSettings(
  { console: settings, issuers }: IdentitySettings & { readonly console?: ConsoleSettings },
  context: z.RefinementCtx,
): void {
  if (!settings) return;
  const refuse = (message: string): void => context.addIssue({ code: "custom", path: ["console", "issuer"], message });
  if (!Object.hasOwn(issuers, settings.issuer)) refuse("is not one of the issuers");
  else if (issuers[settings.issuer]?.requireBoundTokens)
    refuse("has requireBoundTokens, but a browser has no certificate to bind a token to");
}

/** `push.allow`: the only origins that a webhook may go to. */
import { z } from "zod";

const wildcard = "*.";

/** Normalizes an origin as the URL parser does, so that it can be compared with a webhook's URL. Undefined if invalid. */
function canonical(text: string): string | undefined {
  const [, scheme, star = "", host] = /^(https?:\/\/)(\*\.)?([^\s/\\?#@*]+)\/?$/i.exec(text.trim()) ?? [];
  if (!host || !URL.canParse(scheme + host)) return undefined;
  const url = new URL(scheme + host);
  // A wildcard needs a domain of two labels or more. An IP address has no subdomains, and `*.com` would allow too much.
  if (star && !/^[^.]+\..*[a-z][^.]*$/.test(url.hostname)) return undefined;
  return `${url.protocol}//${star}${url.host}`;
}

const origin = z.string().transform((text, context) => {
  const message = 'must be an origin with no path, as in "https://hooks.acme.test" or "https://*.acme.test"';
  return canonical(text) ?? (context.addIssue({ code: "custom", message }) as never);
});

export const pushSchema = z.strictObject({
  allow: z.array(origin).min(1, "needs an origin; leave out `push` to turn webhooks off"),
});

export type PushSettings = z.infer<typeof pushSchema>;

/** A URL's host may hold signs such as `;`, and a proxy could take what comes before one for the whole name. */
const plainHost = /^[\w-]+(\.[\w-]+)*\.?(:\d+)?$/;

export function isAllowed({ allow }: PushSettings, { protocol, host }: URL): boolean {
  const under = `${protocol}//${wildcard}`;
  return allow.some((entry) =>
    entry.startsWith(under)
      ? plainHost.test(host) && host.endsWith(`.${entry.slice(under.length)}`)
      : entry === `${protocol}//${host}`,
  );
}

/** The schema of `notify` in `warden.yaml`: where to say that an approval request waits. */
import { z } from "zod";
import { yamlText } from "../../core/config/settings.js";
import { isLoopback } from "../../network/addresses.js";

export interface NotifyEntry {
  /** As in `approval:<role>`. */
  readonly role: string;
  readonly url: string;
  /** Without it, the entry is for the role in every tenant. */
  readonly tenant?: string;
}

function isReceiver(text: string): boolean {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.username || url.password) return false;
  return url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url));
}

export const notifySchema: z.ZodType<readonly NotifyEntry[]> = z.array(
  z.strictObject({
    role: yamlText.regex(/^(?!role:|approval:)[^\s*][^*]*$/, "must be the bare name of one role, as in counsel"),
    url: yamlText.refine(isReceiver, "must be an https:// URL, or http:// on loopback, with no user name or password"),
    tenant: yamlText.regex(/^[^*]+$/, "must be one tenant; leave it out for all").optional(),
  }),
);

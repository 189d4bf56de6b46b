/** The schema of the `tls`, `issuers` and `identity` sections of `warden.yaml`. */

import { z } from "zod";
import { flag, type PathSchema, positiveNumber, yamlText } from "../core/config/settings.js";
import { isAddressRange } from "../network/addresses.js";
import type { ForwardingHeader } from "./forwarded-headers.js";
import { isTenant } from "./names.js";
import { workloadNamed } from "./peer.js";

const word = yamlText.min(1, "must not be empty");
const tenant = yamlText.refine(isTenant, "must be a name with no *, comma, control character or outer space");
const httpsUrl = yamlText.refine((url) => /^https:\/\/[^\s@/]+(\/\S*)?$/.test(url) && URL.canParse(url), {
  error: "must be an https:// URL",
});

const oneOrMore = (item: z.ZodType<string>): z.ZodType<string[]> =>
  z.preprocess((value) => (value === undefined ? value : [value].flat()), z.array(item).min(1, "must not be empty"));

const claimsSchema = z.strictObject({
  tenant: word.default("tenant"),
  user: word.default("sub"),
  groups: word.default("groups"),
  audience: word.default("aud"),
  email: word.default("email"),
  scopes: oneOrMore(word).default(["scope", "scp"]),
  acr: oneOrMore(word).default(["acr", "acrs"]),
});

/** A file of client CAs. With a `domain`, they are trusted only for the workloads of that trust domain. */
export interface ClientCa {
  readonly file: string;
  readonly domain?: string;
}

export interface TlsSettings {
  readonly cert: string;
  readonly key: string;
  readonly clientCa?: readonly ClientCa[];
  readonly crl?: string;
  readonly minVersion: "TLSv1.2" | "TLSv1.3";
}

export interface IssuerSettings {
  readonly url: string;
  /** A token must be for one of these. */
  readonly audience: readonly string[];
  readonly ca?: string;
  /** The URL of the issuer's keys. If it is set, OIDC discovery is skipped. */
  readonly jwksUrl?: string;
  readonly claims: z.infer<typeof claimsSchema>;
  /** The tenant of all tokens from this issuer. */
  readonly tenant?: string;
  /** The only tenants that this issuer's tokens may name. */
  readonly tenants?: readonly string[];
  /** The ids of the clients that are agents. Such a client counts as the actor of a token that has no `act` claim. */
  readonly agentClients?: readonly string[];
  /** Whether a token with no groups claim means that the user has no groups. */
  readonly omitsEmptyGroups?: boolean;
  readonly requireBoundTokens: boolean;
  readonly requireTypedTokens: boolean;
  readonly refreshSeconds: number;
}

export interface IdentitySettings {
  /** It may be absent only behind a sidecar. */
  readonly tls?: TlsSettings;
  readonly issuers: Readonly<Record<string, IssuerSettings>>;
  readonly identity: {
    readonly require: "both" | "certificate" | "token";
    readonly tenant?: string;
    /** The names on the certificates of the proxies that may name a caller, or a sidecar in the same pod. */
    readonly forwardedBy?: "sidecar" | readonly string[];
    readonly header?: ForwardingHeader;
    readonly sidecarAddresses?: readonly string[];
  };
}

const proxyName = yamlText.transform((text, context) => {
  const name = text.replace(/^workload:/, "");
  const isSidecar = name.toLowerCase() === "sidecar";
  const message = isSidecar
    ? "takes sidecar alone, not in a list"
    : "must be the URI or DNS name on a proxy's certificate, with no wildcard";
  const workload = isSidecar ? undefined : workloadNamed(name.includes(":") ? [name] : [], [name]);
  return workload?.slice("workload:".length) ?? (context.addIssue({ code: "custom", message }) as never);
});

const forwardedBy = z
  .union([z.string(), z.array(z.string())], {
    error: "must be sidecar, or a list of the names on the proxies' certificates",
  })
  .transform((given, context) => {
    if (typeof given === "string" && given.toLowerCase() === "sidecar") return "sidecar" as const;
    const parsed = oneOrMore(proxyName).safeParse(given);
    for (const { message } of parsed.error?.issues ?? []) context.addIssue(message);
    return parsed.data as string[];
  });

const identitySchema = z.strictObject({
  require: z.enum(["both", "certificate", "token"]).default("both"),
  tenant: tenant.optional(),
  forwardedBy: forwardedBy.optional(),
  header: yamlText
    .toLowerCase()
    .pipe(z.enum(["x-forwarded-client-cert", "client-cert", "l5d-client-id"]))
    .optional(),
  sidecarAddresses: oneOrMore(
    yamlText.refine(isAddressRange, "must be an IP address, or a range such as 127.0.0.0/8"),
  ).optional(),
});

function clientCaSchema(path: PathSchema): z.ZodType<ClientCa[]> {
  const error = "must be a file, or a file for each trust domain, as in { acme.test: acme.pem }";
  return z.union([path, z.record(z.string(), path)], { error }).transform((given, context) => {
    if (typeof given === "string") return [{ file: given }];
    const listed = Object.entries(given).map(([domain, file]) => ({ file, domain: domain.toLowerCase() }));
    if (listed.length === 0) context.addIssue(error);
    for (const { domain } of listed.filter((each) => !/^[\w-]+(\.[\w-]+)*$/.test(each.domain)))
      context.addIssue(`"${domain}" is not a trust domain; write it as acme.test, with no scheme, path or *`);
    return listed;
  });
}

/** The keys of `warden.yaml` that gate 1 reads. */
export function identityShape(path: PathSchema): {
  [Key in keyof Required<IdentitySettings>]: z.ZodType<IdentitySettings[Key]>;
} {
  const issuer = z.strictObject({
    url: httpsUrl.refine((url) => !/[?#]|\/\.well-known\//.test(url), "must be the issuer itself, as in a token's iss"),
    audience: oneOrMore(word),
    ca: path.optional(),
    jwksUrl: httpsUrl.optional(),
    claims: claimsSchema.prefault({}),
    tenant: tenant.optional(),
    tenants: oneOrMore(tenant).optional(),
    agentClients: oneOrMore(word).optional(),
    omitsEmptyGroups: flag.default(false),
    requireBoundTokens: flag.default(false),
    requireTypedTokens: flag.default(false),
    refreshSeconds: positiveNumber.pipe(z.number().max(86_400)).default(300),
  });
  // A slash would let `user:a/b/c` belong to two issuers.
  const issuerName = z.string().regex(/^[a-z\d][\w.-]*$/i, "an issuer's name takes letters, digits, _, . and - only");
  return {
    tls: z
      .strictObject({
        cert: path,
        key: path,
        clientCa: clientCaSchema(path).optional(),
        crl: path.optional(),
        minVersion: z.enum(["TLSv1.2", "TLSv1.3"]).default("TLSv1.3"),
      })
      .optional(),
    issuers: z.record(issuerName, issuer).default({}),
    identity: identitySchema.prefault({}),
  };
}

/** Drops the trailing slash, because people write the same issuer's URL with and without it. */
export function issuerKey(url: string): string {
  return url.endsWith("/") ? url.slice(0, -1) : url;
}

/** The rules that span several keys. */
export function checkIdentitySettings({ tls, issuers, identity }: IdentitySettings, context: z.RefinementCtx): void {
  const refuse = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
  const named = Object.entries(issuers);

  const isBehindSidecar = identity.forwardedBy === "sidecar";
  if (!tls && !isBehindSidecar) {
    refuse(["tls"], "is required");
  } else if (tls && !tls.clientCa) {
    if (identity.require !== "token" && !isBehindSidecar)
      refuse(["tls", "clientCa"], "is required, unless identity.require is token");
    else if (Array.isArray(identity.forwardedBy))
      refuse(["identity", "forwardedBy"], "needs tls.clientCa, since a proxy is known by its certificate");
    else if (tls.crl) refuse(["tls", "crl"], "needs tls.clientCa");
  }
  if (identity.header && !identity.forwardedBy) refuse(["identity", "header"], "needs identity.forwardedBy");
  else if (identity.header === "l5d-client-id" && !isBehindSidecar)
    refuse(["identity", "header"], "may be l5d-client-id only with forwardedBy: sidecar");
  if (identity.sidecarAddresses && !isBehindSidecar)
    refuse(["identity", "sidecarAddresses"], "needs forwardedBy: sidecar");
  if (identity.require === "certificate") {
    if (named.length > 0) refuse(["issuers"], "would be ignored, since identity.require is certificate");
    if (!identity.tenant) refuse(["identity", "tenant"], "is required, since a certificate names no tenant");
  } else if (named.length === 0) {
    refuse(["issuers"], "needs at least one issuer, unless identity.require is certificate");
  }
  if (identity.require === "both" && identity.tenant) {
    refuse(["identity", "tenant"], "is for one credential alone; set issuers.<name>.tenant");
  }

  for (const [name, issuer] of named) {
    const at = (key: string): string[] => ["issuers", name, key];
    const fixed = issuer.tenant ?? identity.tenant;
    const [first] = named.find(([, other]) => issuerKey(other.url) === issuerKey(issuer.url)) ?? [];
    if (first !== name) refuse(at("url"), `is also the URL of the issuer ${first}`);
    if (issuer.tenant && identity.tenant) refuse(at("tenant"), "cannot be set together with identity.tenant");
    if (fixed && issuer.tenants) refuse(at("tenants"), "cannot be set together with a fixed tenant");
    if (named.length > 1 && !fixed && !issuer.tenants) {
      refuse(at("tenants"), "is required with several issuers, so that none can speak for another's tenant");
    }
    if (issuer.requireBoundTokens && !tls?.clientCa && !isBehindSidecar)
      refuse(at("requireBoundTokens"), "needs tls.clientCa");
    if (issuer.requireBoundTokens && identity.header === "l5d-client-id")
      refuse(at("requireBoundTokens"), "cannot be met, since l5d-client-id says nothing of the certificate");
  }
}

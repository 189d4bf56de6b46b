/**
 * The reviewed list of agents that may be called: see docs/registry.md.
 *
 *   const entry = readRegistry(file).get("legal");
 *   const connection = connectTo(entry, tls);   // keep it: it holds the card and the sockets
 */

import { dirname, resolve } from "node:path";
import type { JSONWebKeySet } from "jose";
import { z } from "zod";
import { flag, positiveNumber } from "../core/config/settings.js";
import { readYaml } from "../core/config/yaml-file.js";
import { readCas } from "../identity/pem-file.js";
import { isLoopback } from "../network/addresses.js";
import { readSigner } from "./card/signer.js";
import { Connection, defaultTimeoutSeconds, defaultTries } from "./connection.js";
import { currentTls, type TlsSource } from "./links/tls-source.js";

export interface RegistryEntry {
  readonly name: string;
  /** The entry's line in the file, for error messages. */
  readonly line: number;
  readonly url: string;
  readonly hosts: readonly string[];
  /** The CAs, as PEM text, that the agent's certificate is checked against. They replace the caller's own CA list. */
  readonly ca?: string;
  readonly workload?: string;
  readonly signer?: JSONWebKeySet;
  /** The audience of tokens for this agent. If it is absent, no token is sent. */
  readonly audience?: string;
  /** The scopes that may be requested when a task needs them. */
  readonly scopes: readonly string[];
  /** The scopes that every token for this agent is requested with. */
  readonly baseScopes: readonly string[];
  /** The authorization server that gives the agent's tokens, if that is not the user's own. Okta has one for each audience. */
  readonly issuer?: string;
  /** The URIs of the extensions to ask for with every call. */
  readonly extensions?: readonly string[];
  readonly team: string;
  readonly contact: string;
  /** How to request access. */
  readonly access?: string;
  readonly serviceLevel: { readonly tries: number; readonly timeoutSeconds: number; readonly promise?: string };
  /** The highest classification that may be sent to the agent. */
  readonly classification: string;
  /** The minimum classification of the agent's answers. */
  readonly returns?: string;
  readonly retires?: Date;
  readonly onceOnly: boolean;
}

export type Registry = ReadonlyMap<string, RegistryEntry>;

const text = z
  .string({
    error: ({ input }) =>
      input === undefined
        ? undefined
        : input === null
          ? "has no value; if it starts with #, put it in quotes"
          : "must be text; put it in quotes",
  })
  .trim()
  .min(1, "must not be empty");
const word = text.regex(/^\S*$/, "must be one word");
const uri = z.string().regex(/^[a-z][a-z\d+.-]*:[^*",]+$/i, "must be a URI, such as spiffe://acme.test/legal");
const list = (item: z.ZodType<string>): z.ZodType<string[]> =>
  z.preprocess((value) => [value ?? []].flat(), z.array(item)).default([]);

function isAddress(address: string): boolean {
  const url = URL.canParse(address) && /^https?:\/\/[^\s@]+$/i.test(address) ? new URL(address) : undefined;
  return url !== undefined && (url.protocol === "https:" || isLoopback(url));
}

const entrySchema = z
  .strictObject({
    url: text.refine(isAddress, "must be an https:// URL; http:// is for loopback alone"),
    hosts: list(text.toLowerCase().regex(/^([\w.-]+|\[[\da-f:]+\])$/, "must be a host name, with no scheme or port")),
    ca: text.optional(),
    workload: word
      .transform((name) => name.replace(/^workload:/, ""))
      .pipe(uri)
      .optional(),
    signer: text.optional(),
    audience: text.optional(),
    scopes: list(word),
    baseScopes: list(word),
    issuer: text.refine((url) => isAddress(url) && /^https:/i.test(url), "must be an https:// URL").optional(),
    extensions: list(text.regex(/^[a-z][a-z\d+.-]*:[!-+\--~]+$/i, "must be a URI without commas")).transform((uris) =>
      uris.length > 0 ? uris : undefined,
    ),
    team: text,
    contact: text,
    access: text.optional(),
    serviceLevel: z
      .strictObject({
        tries: positiveNumber.pipe(z.int("must be a whole number").max(100)).default(defaultTries),
        timeoutSeconds: positiveNumber.pipe(z.number().max(86_400)).default(defaultTimeoutSeconds),
        promise: text.optional(),
      })
      .prefault({}),
    classification: word,
    returns: word.optional(),
    retires: z
      .union([z.iso.date(), z.iso.datetime({ offset: true })], { error: "must be a date such as 2027-06-30" })
      .transform((date) => new Date(date))
      .optional(),
    onceOnly: flag.default(false),
  })
  .superRefine((entry, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    for (const key of entry.audience ? [] : (["scopes", "baseScopes", "issuer"] as const))
      if (entry[key]?.length) refuse(key, "needs an audience, or no token is sent");
    for (const key of /^http:/i.test(entry.url) ? (["audience", "workload", "ca"] as const) : [])
      if (entry[key]) refuse(key, "needs https; over plain http no token is sent and no certificate is seen");
  });

// A name becomes a segment of the resource `agents/<name>/<skill>`.
const agentName = z.string().regex(/^[a-z\d][\w.-]*$/i, "an agent's name takes letters, digits, _, . and - only");
const registrySchema = z.strictObject({ agents: z.record(agentName, entrySchema) });

export function readRegistry(file: string, environment: NodeJS.ProcessEnv = process.env): Registry {
  const { value, lineOf } = readYaml(file, registrySchema, { environment });
  const resolvePath = (path: string): string => resolve(dirname(file), path);
  const entries = Object.entries(value.agents).map(
    ([name, { ca, signer, ...rest }]): RegistryEntry => ({
      name,
      line: lineOf(["agents", name]),
      ...rest,
      ca: ca && readCas(resolvePath(ca)),
      signer: signer === undefined ? undefined : readSigner(resolvePath(signer)),
    }),
  );
  return new Map(entries.map((entry) => [entry.name, entry]));
}

/** Creates a connection that enforces the entry's workload, card signer, service level and retirement date. */
export function connectTo(entry: RegistryEntry, own: TlsSource): Connection {
  const { ca, serviceLevel } = entry;
  const tls: TlsSource = ca === undefined ? own : () => ({ ...currentTls(own), ca });
  return new Connection({ ...entry, ...serviceLevel, tls, sidecar: true });
}

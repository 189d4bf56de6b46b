/** The schema of `warden.yaml`, and the functions that read it. */

import { dirname, resolve } from "node:path";
import { z } from "zod";
import { type Connections, checkConnectionSettings, connectionsSchema } from "../connections/settings.js";
import { type ConsoleSettings, checkConsoleSettings, consoleSchema } from "../console/settings.js";
import { type PathSchema, positiveNumber, wrongType, yamlText } from "../core/config/settings.js";
import { readYaml } from "../core/config/yaml-file.js";
import { type Limits, limitsSchema } from "../core/limits.js";
import { checkIdentitySettings, type IdentitySettings, identityShape } from "../identity/settings.js";
import type { PolicyExpectations } from "../policy/expectations.js";
import { type PushSettings, pushSchema } from "../push/origins.js";
import type { RetentionSettings } from "../runtime/upkeep/retention.js";
import { type NotifyEntry, notifySchema } from "../service/webhooks/notify-settings.js";
import { type S3Location, s3LocationSchema } from "../store/files/s3-location.js";
import type { StoreLocation } from "../store/location.js";
import { type AddressSettings, asUrl } from "./published.js";

export interface Config extends IdentitySettings, AddressSettings {
  readonly agent: string;
  readonly policies: string;
  readonly store: StoreLocation;
  /** Where files are kept, if not in the store. */
  readonly files?: S3Location;
  readonly keys: string;
  /** The agent's name when it last used this store. `warden dev` sets `true`, which accepts any earlier name. */
  readonly renamedFrom?: string | true;
  readonly push?: PushSettings;
  readonly console?: ConsoleSettings;
  readonly connections?: Connections;
  readonly notify?: readonly NotifyEntry[];
  readonly registry?: string;
  readonly calls: CallSettings;
  readonly retention?: RetentionSettings;
  readonly limits: Limits;
}

/** The credentials that this server uses when it calls other agents. */
export interface CallSettings {
  /** The client certificate for outgoing calls. By default the server's own certificate is used. */
  readonly certificate?: { readonly cert: string; readonly key: string };
  /** This server's OAuth client at each issuer, by the issuer's name. */
  readonly clients: Readonly<Record<string, z.infer<typeof client>>>;
}

const addressError = 'must be host:port, as in "127.0.0.1:8443"';
const isAddress = (text: string): boolean =>
  /^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i.test(text) && URL.canParse(asUrl(text));
const address = z.string(wrongType(addressError)).refine(isAddress, addressError);
const publicUrl = z
  .string()
  .refine(
    (text) => isAddress(text) || (/^https?:\/\/[^\s@?#]+$/.test(text) && URL.canParse(text)),
    "must be host:port or an https:// URL",
  );

const client = z.strictObject({
  id: z.string().min(1).optional(),
  secret: z.string().min(1).optional(),
  exchange: z.enum(["rfc8693", "on-behalf-of"]).optional(),
  audienceParameter: z.enum(["audience", "resource"]).optional(),
});

function checkClients({ calls, issuers }: Config, context: z.RefinementCtx): void {
  for (const name of Object.keys(calls.clients).filter((each) => !Object.hasOwn(issuers, each))) {
    context.addIssue({ code: "custom", path: ["calls", "clients", name], message: "is not one of the issuers" });
  }
}

/** Only a server behind a sidecar is reached without TLS, and its console still serves HTTPS. */
function checkPlaintext({ identity, publish, tls, console }: Config, context: z.RefinementCtx): void {
  const refuse = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
  if (identity.forwardedBy !== "sidecar") {
    if (publish.https?.startsWith("http://")) refuse(["publish", "https"], "must be host:port or an https:// URL");
  } else if (console && !tls) {
    refuse(["console"], "needs tls.cert and tls.key, even behind a sidecar");
  }
}

function storeSchema(path: PathSchema): z.ZodType<StoreLocation, string> {
  return z
    .string()
    .regex(/^(sqlite:(?!:memory:$).+|postgres(ql)?:\/\/.*)$/, "must be sqlite:<file> or postgres://…")
    .transform((text) =>
      text.startsWith("sqlite:")
        ? { kind: "sqlite", file: path.parse(text.replace(/^sqlite:(\/\/)?/, "")) }
        : { kind: "postgres", url: text },
    );
}

function storeShape(path: PathSchema): { store: z.ZodType<StoreLocation, string>; keys: z.ZodPrefault<PathSchema> } {
  return { store: storeSchema(path), keys: path.prefault("data/keys") };
}

const pathIn = (folder: string): PathSchema =>
  z
    .string()
    .min(1)
    // Errors quote a path, and this one would be a private key.
    .refine((text) => !text.includes("-----BEGIN "), "must be the path of a file, not its content")
    .transform((text) => resolve(folder, text));

/** Paths are resolved against `folder`. */
export function configSchema(folder: string): z.ZodType<Config> {
  const path = pathIn(folder);
  return z
    .strictObject({
      agent: path,
      listen: z.strictObject({ grpc: address, https: address }),
      publish: z.strictObject({ grpc: address.optional(), https: publicUrl.optional() }).prefault({}),
      ...identityShape(path),
      policies: path,
      ...storeShape(path),
      files: s3LocationSchema.optional(),
      renamedFrom: yamlText.optional(),
      push: pushSchema.optional(),
      console: consoleSchema(address).optional(),
      connections: connectionsSchema(path).optional(),
      notify: notifySchema.optional(),
      registry: path.optional(),
      calls: z
        .strictObject({
          certificate: z.strictObject({ cert: path, key: path }).optional(),
          clients: z.record(z.string(), client).default({}),
        })
        .prefault({}),
      retention: z
        .strictObject({ days: positiveNumber.optional(), auditDays: positiveNumber.optional() })
        .refine(({ days, auditDays }) => (days ?? auditDays) !== undefined, "needs days or auditDays")
        .optional(),
      limits: limitsSchema.prefault({}),
    })
    .superRefine(checkIdentitySettings)
    .superRefine(checkPlaintext)
    .superRefine(checkConsoleSettings)
    .superRefine(checkConnectionSettings)
    .superRefine(checkClients);
}

export function expectationsOf({ identity: { require }, issuers }: Config): PolicyExpectations {
  return { workloads: require !== "token", users: require !== "certificate", issuers: Object.keys(issuers) };
}

export function readConfig(file: string, environment: NodeJS.ProcessEnv = process.env): Config {
  return readYaml(file, configSchema(dirname(resolve(file))), { environment }).value;
}

/** Reads only the keys in `shape`, so that a command does not need the environment variables that the rest of the file uses. */
function readPart<Shape extends z.ZodRawShape>(
  file: string,
  shapeOf: (path: PathSchema) => Shape,
): z.infer<z.ZodObject<Shape>> {
  const shape = shapeOf(pathIn(dirname(resolve(file))));
  const standIn = ([key = ""]: readonly string[]): string | undefined => (Object.hasOwn(shape, key) ? undefined : "");
  return readYaml(file, z.object(shape), { environment: process.env, standIn }).value;
}

export function readStoreConfig(file: string): Pick<Config, "store" | "keys"> {
  return readPart(file, storeShape);
}

/** The settings that deleting a task takes, because its files may be in a bucket. */
export function readContentConfig(file: string): Pick<Config, "store" | "keys" | "files"> {
  return readPart(file, (path) => ({ ...storeShape(path), files: s3LocationSchema.optional() }));
}

export function readStoreLocation(file: string): StoreLocation {
  return readPart(file, (path) => ({ store: storeSchema(path) })).store;
}

export function readPolicyFolder(file: string): string {
  return readPart(file, (path) => ({ policies: path })).policies;
}

/** Implements `--as NAME`: reads the credentials that `warden dev` wrote in this folder. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { TlsFiles } from "../../client/links/tls-source.js";
import { readText } from "../../core/config/text-file.js";
import { UsageError } from "../output.js";

export interface DevCredentials extends TlsFiles {
  readonly url: string;
  readonly issuer: string;
  readonly clientId: string;
  readonly audience: string;
}

interface DevJson extends Pick<DevCredentials, "url" | "issuer" | "audience"> {
  readonly ca: string;
  readonly callers: Readonly<Record<string, { readonly cert: string; readonly key: string }>>;
}

/** `as` is a caller's name. With `@agent` after it, the call goes to one of the other agents that are served. */
export function readDevCaller(as: string): DevCredentials {
  const [name = "", agent] = as.split("@");
  const file = join("certs", ...(agent ? ["agents", agent] : []), "dev.json");
  if (!existsSync(file)) {
    const listed = agent ? `, with ${agent} under \`agents\` in dev.yaml` : "";
    throw new UsageError(`--as needs ${file}. Run this in the folder where \`warden dev\` runs${listed}.`);
  }
  // `warden dev` wrote this file, so it is not validated. That saves loading a parser and a schema.
  const { callers, ca, ...sandbox }: DevJson = JSON.parse(readText(file));
  const own = Object.hasOwn(callers, name) ? callers[name] : undefined;
  if (!own) throw new UsageError(`There is no caller "${name}"; there are ${Object.keys(callers).join(", ")}.`);
  const path = (each: string): string => resolve(dirname(file), each);
  return { ...sandbox, clientId: name, ca: path(ca), cert: path(own.cert), key: path(own.key) };
}

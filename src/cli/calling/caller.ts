/** Builds a connection to an agent from the flags and the environment. */

import { readSigner } from "../../client/card/signer.js";
import { type CallOptions, Connection, type ConnectionSettings } from "../../client/connection.js";
import { readTls } from "../../client/links/tls-source.js";
import type { TlsCredentials } from "../../identity/tls-fetch.js";
import { UsageError } from "../output.js";
import { type DevCredentials, readDevCaller } from "./dev-caller.js";
import type { CallerFlags, CertificateFlags } from "./flags.js";

export interface Connected {
  readonly connection: Connection;
  readonly options: CallOptions;
}

type Defaults = Partial<DevCredentials> & { readonly token?: string };

/** With `--as`, the environment is ignored, so that real and development credentials are never mixed. */
function defaultsOf({ as }: CertificateFlags): Defaults {
  if (as !== undefined) return readDevCaller(as);
  const { WARDEN_URL, WARDEN_CA, WARDEN_CERT, WARDEN_KEY, WARDEN_TOKEN } = process.env;
  return { url: WARDEN_URL, ca: WARDEN_CA, cert: WARDEN_CERT, key: WARDEN_KEY, token: WARDEN_TOKEN };
}

export function certificatesOf(flags: CertificateFlags, defaults = defaultsOf(flags)): TlsCredentials {
  const { ca = defaults.ca, cert = defaults.cert, key = defaults.key } = flags;
  return readTls({ ca, cert, key });
}

export function scopesOf({ scope = [] }: CallerFlags): string[] {
  return scope.flatMap((each) => each.split(/\s+/)).filter(Boolean);
}

export async function withConnection(
  flags: CallerFlags & Pick<ConnectionSettings, "sidecar">,
  work: (connected: Connected) => Promise<void>,
): Promise<void> {
  const defaults = defaultsOf(flags);
  const { url = defaults.url, token: given = defaults.token, as, workload, signer } = flags;
  if (!url) throw new UsageError("Name the agent with --url or WARDEN_URL, or use --as NAME against `warden dev`.");
  if (flags.scope && as === undefined)
    throw new UsageError("--scope needs --as. Otherwise give a token that has the scope.");
  const tls = certificatesOf(flags, defaults);
  const connection = new Connection({
    url,
    tls,
    workload,
    extensions: flags.extension,
    sidecar: flags.sidecar,
    signer: signer === undefined ? undefined : readSigner(signer),
  });
  const { issuer, clientId, audience } = defaults;
  const tokens =
    issuer && clientId
      ? new (await import("../../client/tokens/tokens.js")).Tokens({ issuer, clientId, tls })
      : undefined;
  // A token is often pasted with its "Bearer" prefix, or read from a file with a trailing newline.
  const token =
    tokens?.own({ audience, scopes: scopesOf(flags) }) ?? (given?.trim().replace(/^bearer +/i, "") || undefined);
  try {
    // Fetch the card once, without retries, so that a wrong address is reported immediately.
    await connection.describe();
    await work({ connection, options: { token } });
  } finally {
    connection.close();
    await tokens?.close();
  }
}

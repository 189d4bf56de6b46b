/** A client's own certificate and the CAs that it trusts: given as text, or read from files. */

import { watchFiles } from "../../core/config/watch-files.js";
import { messageOf } from "../../core/errors.js";
import { readCas, readOwnCertificate } from "../../identity/pem-file.js";
import type { TlsCredentials } from "../../identity/tls-fetch.js";

/** PEM text, or a function that gives the current text, for certificates that are renewed. */
export type TlsSource = TlsCredentials | (() => TlsCredentials);

export function currentTls(source: TlsSource = {}): TlsCredentials {
  return typeof source === "function" ? source() : source;
}

export function sameTls(one: TlsCredentials, other: TlsCredentials): boolean {
  return one.cert === other.cert && one.ca === other.ca;
}

/** Paths of PEM files. Without `ca`, the public CAs are trusted. */
export interface TlsFiles {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export function readTls({ ca, cert, key }: TlsFiles): TlsCredentials {
  // If PEM text were used as a path, the file error would quote it and so reveal the private key.
  if ([ca, cert, key].some((path) => path?.includes("-----BEGIN")))
    throw new TypeError("The CA, certificate and key are given by the paths of their files, not as PEM text");
  if (!cert !== !key) throw new TypeError("A client certificate and its key must be given together");
  const own = cert && key ? readOwnCertificate(cert, key) : undefined;
  return { ca: ca ? readCas(ca) : undefined, cert: own?.cert, key: own?.key };
}

/** Reads the files, and reads them again whenever they change. */
export function watchTls(files: TlsFiles): { current(): TlsCredentials; stop(): void } {
  let credentials: TlsCredentials;
  const stop = watchFiles([files.ca, files.cert, files.key].filter(Boolean) as string[], () => {
    try {
      credentials = readTls(files);
    } catch (error) {
      process.emitWarning(`The last good certificates stay in use: ${messageOf(error)}`);
    }
  });
  try {
    credentials = readTls(files);
  } catch (error) {
    stop();
    throw error;
  }
  return { current: () => credentials, stop };
}

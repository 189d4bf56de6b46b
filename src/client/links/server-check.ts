import { checkServerIdentity } from "node:tls";
import { altNames } from "../../identity/names.js";
import type { TlsCredentials } from "../../identity/tls-fetch.js";
import type { LinkTls } from "./link.js";

/**
 * Builds a link's TLS options. If `workload` is given, the server's certificate is checked against it instead of the
 * host name, because a SPIFFE certificate has no host name.
 */
export function linkTls({ ca, cert, key }: TlsCredentials, workload: string | undefined): LinkTls {
  if (workload === undefined) return { ca, cert, key, checkServerIdentity };
  return {
    ca,
    cert,
    key,
    checkServerIdentity(_host, { subjectaltname }): Error | undefined {
      const uris = altNames(subjectaltname, "URI");
      if (uris.length === 1 && uris[0] === workload) return undefined;
      return new Error(`the server's certificate names ${uris.join(" and ") || "no workload"}, not ${workload}`);
    },
  };
}

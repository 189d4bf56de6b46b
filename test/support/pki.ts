import "reflect-metadata";
import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { PemConverter, X509CrlGenerator } from "@peculiar/x509";
import { Authority, type KeyPair, type Profile, type Validity } from "../../src/dev/authority.js";
import { folder } from "./folder.js";

export type Pki = Awaited<ReturnType<typeof createPki>>;
export type Credentials = Pki["server"];

/**
 * A CA with a server certificate; with `parent`, an intermediate CA. Every certificate comes as
 * PEM text (`cert`, `key`, `ca`) and as files (`certFile`, `keyFile`, `caFile`).
 */
export async function createPki(
  name = "Test CA",
  options: Validity & Pick<Profile, "names"> & { parent?: Authority } = {},
) {
  const authority = await Authority.create(name, options);
  const ca = options.parent?.cert ?? authority.cert;
  const caFile = join(folder({ "ca.pem": ca }), "ca.pem");

  function saved(pair: KeyPair) {
    const cert = options.parent ? pair.cert + authority.cert : pair.cert;
    const path = folder({ "cert.pem": cert, "key.pem": pair.key });
    return { cert, key: pair.key, ca, certFile: join(path, "cert.pem"), keyFile: join(path, "key.pem"), caFile };
  }

  return {
    authority,
    ca,
    caFile,
    server: saved(await authority.server()),
    /** Another server certificate; with a URI, a client certificate too. */
    newServer: async (uri?: string, validity?: Validity) => saved(await authority.server(uri, validity)),
    workload: async (uri: string, validity?: Validity) => saved(await authority.workload(uri, validity)),
    issue: async (profile: Profile) => saved(await authority.issue(profile)),
    /** A revocation list, as PEM. */
    async crl(revoked: { cert: string }[] = [], nextUpdate = new Date(Date.now() + 86_400_000)) {
      const crl = await X509CrlGenerator.create({
        ...authority.signer,
        thisUpdate: new Date(Date.now() - 3_600_000),
        nextUpdate,
        entries: revoked.map(({ cert }) => ({ serialNumber: new X509Certificate(cert).serialNumber, reason: 1 })),
      });
      return `${PemConverter.encode(crl.rawData, "X509 CRL")}\n`;
    },
  };
}

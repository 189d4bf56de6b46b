import "reflect-metadata";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const hourMs = 3_600_000;
const lifetimeMs = 30 * 24 * hourMs;

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** By default, a certificate is valid from one hour ago until 30 days from now. */
export interface Validity {
  readonly notBefore?: Date;
  readonly notAfter?: Date;
}

export interface Profile extends Validity {
  readonly commonName: string;
  readonly names?: x509.JsonGeneralNames;
  readonly uses: readonly ("ca" | "serverAuth" | "clientAuth")[];
}

/** The values that are needed to sign a certificate as a CA. */
export interface Signer {
  readonly issuer: x509.Name;
  readonly signingKey: webcrypto.CryptoKey;
  readonly signingAlgorithm: typeof algorithm;
  readonly extensions: x509.Extension[];
}

/** Creates a key and its certificate. Without a signer, the certificate is self-signed. */
async function certify({ commonName, names, uses, notBefore, notAfter }: Profile, signer?: Signer): Promise<KeyPair> {
  const { publicKey, privateKey } = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const subject = new x509.Name([{ CN: [{ utf8String: commonName }] }]);
  const { keyCertSign, cRLSign, digitalSignature } = x509.KeyUsageFlags;
  const isCa = uses.includes("ca");
  const purposes = uses.flatMap((use) => (use === "ca" ? [] : [x509.ExtendedKeyUsage[use]]));
  const certificate = await x509.X509CertificateGenerator.create({
    ...(signer ?? { issuer: subject, signingKey: privateKey, signingAlgorithm: algorithm }),
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    subject,
    publicKey,
    notBefore: notBefore ?? new Date(Date.now() - hourMs),
    notAfter: notAfter ?? new Date(Date.now() + lifetimeMs),
    extensions: [
      new x509.BasicConstraintsExtension(isCa, undefined, true),
      new x509.KeyUsagesExtension(isCa ? keyCertSign | cRLSign : digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      ...(signer?.extensions ?? []),
      ...(purposes.length > 0 ? [new x509.ExtendedKeyUsageExtension(purposes)] : []),
      ...(names?.length ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return {
    cert: `${certificate.toString("pem").trimEnd()}\n`,
    key: KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }).toString(),
  };
}

/** A throwaway CA for development. Its key lives in memory only. */
export class Authority {
  readonly cert: string;
  readonly signer: Signer;

  /** A root, or an intermediate of `parent`. */
  static async create(
    name = "warden development CA",
    options: Validity & Pick<Profile, "names"> & { parent?: Authority } = {},
  ): Promise<Authority> {
    const { cert, key } = await certify({ ...options, commonName: name, uses: ["ca"] }, options.parent?.signer);
    const { subjectName, publicKey } = new x509.X509Certificate(cert);
    const der = x509.PemConverter.decodeFirst(key);
    return new Authority(cert, {
      issuer: subjectName,
      signingKey: await webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"]),
      signingAlgorithm: algorithm,
      extensions: [await x509.AuthorityKeyIdentifierExtension.create(publicKey)],
    });
  }

  private constructor(cert: string, signer: Signer) {
    this.cert = cert;
    this.signer = signer;
  }

  /** Issues a certificate for a server on loopback. With a workload URI, it also works as a client certificate. */
  server(uri?: string, validity: Validity = {}): Promise<KeyPair> {
    const names: x509.JsonGeneralNames = [
      { type: "dns", value: "localhost" },
      { type: "ip", value: "127.0.0.1" },
      { type: "ip", value: "::1" },
    ];
    if (uri) names.push({ type: "url", value: uri });
    const uses: Profile["uses"] = uri ? ["serverAuth", "clientAuth"] : ["serverAuth"];
    return this.issue({ ...validity, commonName: "localhost", names, uses });
  }

  /** A client certificate for a workload such as `spiffe://acme.test/sales`. */
  workload(uri: string, validity: Validity = {}): Promise<KeyPair> {
    return this.issue({
      ...validity,
      commonName: "workload",
      names: [{ type: "url", value: uri }],
      uses: ["clientAuth"],
    });
  }

  issue(profile: Profile): Promise<KeyPair> {
    return certify(profile, this.signer);
  }
}

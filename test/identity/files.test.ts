import "reflect-metadata";
import { webcrypto, X509Certificate } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { describe, expect, test } from "vitest";
import { RevocationList } from "../../src/identity/revocations.js";
import { openIdentity, readIdentitySettings, startGate } from "../support/gate.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const other = await createPki("Other CA");
const sales = await pki.workload("spiffe://acme.test/sales");
const billing = await pki.workload("spiffe://acme.test/billing");
const crl = await pki.crl([billing]);
const settings = { identity: { require: "certificate", tenant: "acme" }, tls: { crl: "crl.pem" } };
const past = new Date(Date.now() - 60_000);
const der = (pem: string) => Buffer.from(x509.PemConverter.decodeFirst(pem));

describe("settings", () => {
  const tls = { cert: "c", key: "k", clientCa: "ca" };
  const corp = { url: "https://login.acme.test", audience: "legal" };
  const issuer = (more: object) => ({ issuers: { corp: { ...corp, ...more } } });
  const bare = { tls: { cert: "c", key: "k" } };

  test.each<[object, RegExp]>([
    [{ issuers: undefined }, /issuers: needs at least one issuer/],
    [bare, /tls.clientCa: is required/],
    [issuer({ url: "http://login.acme.test" }), /:7: issuers.corp.url: must be an https/],
    [issuer({ url: "https://me:secret@login.acme.test" }), /must be an https/],
    [issuer({ url: `${corp.url}/.well-known/openid-configuration` }), /must be the issuer itself/],
    [issuer({ audience: undefined }), /audience: is required/],
    [issuer({ audience: [] }), /audience: must not be empty/],
    [issuer({ audience: 12345 }), /put it in quotes/],
    [issuer({ tenant: "*" }), /tenant: must be a name/],
    [issuer({ tenants: ["*"] }), /tenants.0: must be a name/],
    [issuer({ tenant: "a", tenants: ["b"] }), /cannot be set together/],
    [issuer({ claims: { group: "g" } }), /unknown key "issuers.corp.claims.group"/],
    [{ issuers: { "a/b": corp } }, /an issuer's name takes/],
    [{ issuers: { corp, two: { ...corp, url: "https://two.test", tenant: "b" } } }, /corp.tenants: is required/],
    [{ issuers: { corp, two: { ...corp, url: `${corp.url}/` } } }, /also the URL of the issuer corp/],
    [{ identity: { require: "none" } }, /identity.require/],
    [{ identity: { tenant: "acme" } }, /is for one credential alone/],
    [{ identity: { require: "certificate", tenant: "acme" } }, /issuers: would be ignored/],
    [{ identity: { require: "certificate" }, issuers: undefined }, /identity.tenant: is required/],
    [{ ...bare, identity: { require: "token" }, ...issuer({ requireBoundTokens: true }) }, /needs tls.clientCa/],
  ])("%j are refused", (given, message) => {
    expect(() => readIdentitySettings({ tls, issuers: { corp }, ...given })).toThrow(message);
  });
});

describe("TLS files", async () => {
  const expired = await pki.newServer(undefined, { notAfter: past });
  const early = await pki.newServer(undefined, { notBefore: new Date(Date.now() + 3_600_000) });
  const intermediate = await createPki("Issuing CA", { parent: pki.authority });

  test.each<[string, object, RegExp]>([
    ["another key", { "server.key": sales.key }, /server\.key: is not the key of the first certificate/],
    ["no key", { "server.key": pki.ca }, /server\.key: holds no valid PEM private key/],
    ["an encrypted key", { "server.key": sales.key.replaceAll("PRIV", "ENCRYPTED PRIV") }, /key: is encrypted/],
    ["an expired certificate", { "server.pem": expired.cert, "server.key": expired.key }, /pem: .* expired on/],
    ["a future certificate", { "server.pem": early.cert, "server.key": early.key }, /pem: .* not valid before/],
    ["no CA", { "ca.pem": "" }, /ca\.pem: holds no "-----BEGIN CERTIFICATE/],
    ["a bundle that is cut short", { "ca.pem": `# CAs\n${other.ca.slice(0, 200)}\n${pki.ca}` }, /ca\.pem:2: .* END/],
    ["a damaged CA", { "ca.pem": pki.ca.replace(/\n.*/, "") }, /ca\.pem:1: is not a valid CERTIFICATE/],
    ["an expired CA", { "ca.pem": (await createPki("Old", { notAfter: past })).ca }, /ca\.pem: .* has expired/],
    ["no root", { "ca.pem": intermediate.authority.cert }, /ca\.pem: holds no current root/],
    ["a CA with no list", { "ca.pem": pki.ca + other.ca }, /crl\.pem: .*client CA "CN=Other CA"/],
    ["a namesake's list", { "crl.pem": await (await createPki()).crl() }, /crl\.pem: .*client CA "CN=Test CA"/],
    ["an expired list", { "crl.pem": await pki.crl([], past) }, /crl\.pem: a revocation list expired on/],
    ["a list that is cut short", { "crl.pem": der(crl).subarray(0, 150) }, /crl\.pem: is not a valid X509 CRL/],
    ["a certificate for a list", { "crl.pem": der(pki.ca) }, /crl\.pem: is not a valid X509 CRL/],
  ])("with %s stop the start", async (_name, files, message) => {
    const opening = openIdentity(pki, settings, { files: { "crl.pem": crl, ...files } });
    await expect(opening).rejects.toMatchObject({ name: "FileError", message: expect.stringMatching(message) });
  });

  test("an issuer's missing CA file stops the start", async () => {
    const issuers = { corp: { url: "https://login.acme.test", audience: "legal", ca: "absent.pem" } };
    await expect(openIdentity(pki, { issuers })).rejects.toThrow(/absent\.pem: cannot be read/);
  });

  test.each<[string, (pem: string) => string | Buffer]>([
    ["by Windows", (pem) => `\ufeff${pem.replaceAll("\n", "\r\n")}`],
    ["with bare carriage returns", (pem) => pem.replaceAll("\n", "\r")],
    ["with notes and indentation", (pem) => `Bag Attributes\n${pem.replace(/^/gm, "  ")}`],
    ["as DER", (pem) => (pem.includes("PRIVATE") ? pem : der(pem))],
    [
      "with certificate and key in one",
      (pem) => (pem === pki.ca || pem === crl ? pem : pki.server.key + pki.server.cert),
    ],
  ])("saved %s work", async (_name, save) => {
    const clean = { "server.pem": pki.server.cert, "server.key": pki.server.key, "ca.pem": pki.ca, "crl.pem": crl };
    const files = Object.fromEntries(Object.entries(clean).map(([name, pem]) => [name, save(pem)]));
    const gate = await startGate(pki, settings, { files });
    expect((await gate.connect(sales).grpc()).tenant).toBe("acme");
    await expect(gate.connect(billing).grpc()).rejects.toMatchObject({ code: 14 });
  });
});

describe("a revocation list", () => {
  const rsa = { modulusLength: 2048, publicExponent: new Uint8Array([1, 0, 1]) };

  test.each([
    { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256", ...rsa },
    { name: "RSASSA-PKCS1-v1_5", hash: "SHA-512", ...rsa },
    { name: "RSA-PSS", hash: "SHA-384", saltLength: 48, ...rsa },
    { name: "ECDSA", hash: "SHA-384", namedCurve: "P-384" },
    { name: "Ed25519" },
  ])("signed with $name $hash is known by its CA, and knows its serial numbers", async (signingAlgorithm) => {
    const keys: any = await webcrypto.subtle.generateKey(signingAlgorithm as any, false, ["sign", "verify"]);
    const certificate = async (serialNumber: string) => {
      const made = await x509.X509CertificateGenerator.createSelfSigned({
        name: "CN=CA",
        serialNumber,
        keys,
        signingAlgorithm,
      });
      return new X509Certificate(made.toString("pem"));
    };
    const nextUpdate = new Date("2051-02-03T04:05:06Z");
    const entries = ["01", "80ff", "7f".repeat(20)].map((serialNumber) => ({ serialNumber, reason: 1 }));
    const signer = { issuer: "CN=CA", signingKey: keys.privateKey, signingAlgorithm };
    const list = new RevocationList(
      Buffer.from((await x509.X509CrlGenerator.create({ ...signer, nextUpdate, entries })).rawData),
    );

    expect(list.expiresAt).toBe(nextUpdate.getTime());
    expect([await certificate("02"), new X509Certificate(pki.ca)].map((ca) => list.signedBy(ca))).toEqual([
      true,
      false,
    ]);
    for (const { serialNumber } of entries) expect(list.revokes(await certificate(serialNumber))).toBe(true);
    expect(list.revokes(await certificate("80"))).toBe(false);
  });
});

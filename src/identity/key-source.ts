import type { JWK } from "jose";
import { customFetch, discovery } from "openid-client";
import { z } from "zod";
import { readCas } from "./pem-file.js";
import type { IssuerSettings } from "./settings.js";
import { type TlsFetch, tlsFetch } from "./tls-fetch.js";

const timeoutMs = 5000;
const maxResponseSize = 1024 * 1024;
const keySetSchema = z.object({ keys: z.array(z.looseObject({ kty: z.string() })) });

export interface PublishedKeys {
  /** The value of `iss` in the issuer's tokens. */
  readonly issuer: string;
  readonly keys: readonly JWK[];
}

/**
 * Fetches the issuer's keys. The discovery document and the CA file are read again each time, because both may change.
 */
export async function fetchKeys({ url, jwksUrl, ca }: IssuerSettings, closed: AbortSignal): Promise<PublishedKeys> {
  const { fetch, close } = tlsFetch({ ca: ca && readCas(ca) }, { maxResponseSize });
  const signal = AbortSignal.timeout(timeoutMs);
  const get: TlsFetch["fetch"] = (address, init) => fetch(address, { ...init, signal });
  closed.addEventListener("abort", close);
  try {
    const { issuer, jwks_uri: address } = jwksUrl
      ? { issuer: url, jwks_uri: jwksUrl }
      : (await discovery(new URL(url), "warden", undefined, undefined, { [customFetch]: get })).serverMetadata();
    if (!address?.startsWith("https://")) throw new Error("its discovery document has no https jwks_uri");
    const response = await get(address, { headers: { accept: "application/jwk-set+json, application/json" } });
    if (response.status !== 200) throw new Error(`${address} answered with status ${response.status}`);
    const keySet = keySetSchema.safeParse(await response.json());
    if (!keySet.success) throw new Error(`${address} did not answer with a JSON Web Key Set`);
    return { issuer, keys: keySet.data.keys };
  } finally {
    closed.removeEventListener("abort", close);
    await close();
  }
}

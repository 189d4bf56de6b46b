/** Signatures on agent cards: JWS over the card's RFC 8785 form, as in section 8.4 of the A2A specification. */
import type { KeyObject } from "node:crypto";
import canonicalize from "canonicalize";
import { createLocalJWKSet, FlattenedSign, flattenedVerify, type JSONWebKeySet } from "jose";
import { messageOf } from "../core/errors.js";
import { type JsonObject, maxDepth, measureJson, withoutEmpties } from "../core/json.js";
import type { AgentCard, AgentCardSignature } from "../gen/lf/a2a/v1/a2a.js";
import { jsonCodec } from "./proto-json.js";

export const cardPath = "/.well-known/agent-card.json";
export const cardKeysPath = "/.well-known/jwks.json";
export const cardCodec = jsonCodec<AgentCard>("lf.a2a.v1.AgentCard");

/** An ES256 private key. */
export interface CardKey {
  readonly kid: string;
  readonly key: KeyObject;
}

/** More signatures than any key rotation needs. The number is capped because each signature takes time to verify. */
export const maxSignatures = 8;

function payloadOf({ signatures: _, ...content }: JsonObject): Buffer {
  return Buffer.from(canonicalize(content) as string);
}

/** Adds one signature for each key. `jku` is where the public keys are served. */
export async function signCard(card: AgentCard, keys: readonly CardKey[], jku: string): Promise<AgentCard> {
  const payload = payloadOf(cardCodec.toJson(card));
  const sign = async ({ kid, key }: CardKey): Promise<AgentCardSignature> => {
    const jws = await new FlattenedSign(payload).setProtectedHeader({ alg: "ES256", typ: "JOSE", kid, jku }).sign(key);
    return { protected: jws.protected as string, signature: jws.signature };
  };
  return { ...card, signatures: await Promise.all(keys.map(sign)) };
}

/**
 * Verifies a card's parsed JSON against keys that the caller trusts. The `jku` in a signature is never fetched. Returns
 * only the content that the signature covers, and throws if no signature is valid.
 */
export async function verifyCard(json: unknown, keys: JSONWebKeySet): Promise<AgentCard> {
  measureJson(json, "card", -maxDepth);
  const card = cardCodec.fromJson(json);
  const { signatures } = card;
  if (signatures.length === 0) throw new Error("The card is not signed");
  if (signatures.length > maxSignatures) throw new Error(`The card has more than ${maxSignatures} signatures`);
  const trusted = createLocalJWKSet(keys);
  const normal = cardCodec.toJson(card);
  // Signers differ in which empty values they leave out, so each form is tried.
  const forms = [json, normal, withoutEmpties(normal)] as JsonObject[];
  const failures = new Set<string>();
  for (const form of forms) {
    const payload = payloadOf(form).toString("base64url");
    for (const signature of signatures) {
      try {
        await flattenedVerify({ ...signature, payload }, trusted);
        return { ...cardCodec.fromJson(form), signatures };
      } catch (error) {
        failures.add(messageOf(error));
      }
    }
  }
  throw new Error(`No signature on the card is valid (${[...failures].join("; ")})`);
}

/** Signatures on agent cards: JWS over the card's RFC 8785 form, as in section 8.4 of the A2A specification. */
import type { KeyObject } from "node:crypto";
import canonicalize from "canonicalize";
import { createLocalJWKSet, FlattenedSign, flattenedVerify, type JSONWebKeySet } from "jose";
import { messageOf } from "../core/errors.js";
import { type JsonObject, maxDepth, measureJson, withoutEmpties } from "../core/json.js";
import type { AgentCard, AgentCardSignature } from "../gen/lf/a2a/v1/a2a.js";
import { cardCodec, readCard } from "./card-reader.js";
import { withV03Fields } from "./v03/card.js";

export { cardCodec };

export const cardPath = "/.well-known/agent-card.json";
export const cardKeysPath = "/.well-known/jwks.json";

/** An ES256 private key. */
export interface CardKey {
  readonly kid: string;
  readonly key: KeyObject;
}

/** More keys than any rotation needs. The number is capped because each signature takes time to verify. */
export const maxKeys = 8;
/** A key signs each form that `signedForms` gives. */
const maxSignatures = 3 * maxKeys;

function payloadOf({ signatures: _, ...content }: JsonObject): Buffer {
  return Buffer.from(canonicalize(content) as string);
}

/**
 * Returns the payloads to sign, because verifiers do not all rebuild the same one. The first is the card as it is
 * served. The official 1.0 SDKs drop the 0.3 fields before they verify, and the Python SDK also escapes every character
 * outside ASCII.
 */
function signedForms(card: JsonObject, servesV03: boolean): string[] {
  const plain = payloadOf(card).toString();
  const escaped = plain.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return [...new Set([servesV03 ? payloadOf(withV03Fields(card)).toString() : plain, plain, escaped])];
}

/**
 * Signs the card with each key. `jku` is where the public keys are served, and `servesV03` says whether the card will
 * be served with its 0.3 fields.
 */
export async function signCard(
  card: AgentCard,
  keys: readonly CardKey[],
  jku: string,
  servesV03 = false,
): Promise<AgentCard> {
  const sign = async (form: string, { kid, key }: CardKey): Promise<AgentCardSignature> => {
    const header = { alg: "ES256", typ: "JOSE", kid, jku };
    const jws = await new FlattenedSign(Buffer.from(form)).setProtectedHeader(header).sign(key);
    return { protected: jws.protected as string, signature: jws.signature };
  };
  const forms = signedForms(cardCodec.toJson(card), servesV03);
  return { ...card, signatures: await Promise.all(forms.flatMap((form) => keys.map((key) => sign(form, key)))) };
}

/**
 * Verifies a card's parsed JSON against keys that the caller trusts. The `jku` in a signature is never fetched. Returns
 * only the content that the signature covers, and throws if no signature is valid.
 */
export async function verifyCard(json: unknown, keys: JSONWebKeySet): Promise<AgentCard> {
  measureJson(json, "card", -maxDepth);
  const card = readCard(json);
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
        return { ...readCard(form), signatures };
      } catch (error) {
        failures.add(messageOf(error));
      }
    }
  }
  throw new Error(`No signature on the card is valid (${[...failures].join("; ")})`);
}

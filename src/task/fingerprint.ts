import { hash } from "node:crypto";
import canonicalize from "canonicalize";
import { digest } from "../core/id.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import type { Agent } from "../skill/agent.js";
import type { Skill } from "../skill/skill.js";

/** Returns a digest that is equal for equal JSON values, whatever the order of their keys. */
export function fingerprint(value: unknown): string {
  return digest(canonicalize(value) ?? "");
}

export function sha256(bytes: Uint8Array): string {
  return hash("sha256", bytes, "hex");
}

export function messageFingerprint({ parts, ...rest }: Message): string {
  const short = (part: Part): unknown =>
    part.content?.$case === "raw" ? { ...part, content: sha256(part.content.value) } : part;
  return fingerprint([rest, parts.map(short)]);
}

const codeDigests = new WeakMap<Skill, { readonly version: string; readonly digest: string }>();

/**
 * Returns a digest of the skill's `run` function and the agent's version. The version covers the code that `run` calls.
 */
export function codeFingerprint({ version }: Agent, skill: Skill): string {
  let known = codeDigests.get(skill);
  if (known?.version !== version) {
    known = { version, digest: digest(`${version}\n${skill.run}`) };
    codeDigests.set(skill, known);
  }
  return known.digest;
}

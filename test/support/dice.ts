import { hash } from "node:crypto";

/** Random choices that are the same for the same seed. */
export function dice(seed: number) {
  let rolls = 0;
  const below = (bound: number) => hash("sha256", `${seed} ${rolls++}`, "buffer").readUInt32BE() % bound;
  return { below, pick: <T>(choices: readonly T[]) => choices[below(choices.length)] };
}

import type { Problem } from "../core/config/file-error.js";
import { readRows } from "./rows.js";
import { classificationsFile as file } from "./rule.js";

/** Casbin follows at most ten links between levels, and silently ignores the rest. */
const maxLevels = 11;

/**
 * Returns the chain of classifications, lowest first. If the chain is invalid, it still returns every name in the file.
 */
export function parseClassifications(text: string, problems: Problem[]): string[] {
  const above = new Map<string, { name: string; line: number }>();
  const below = new Map<string, string>();
  const names = new Set<string>();
  const found = problems.length;
  const refuse = (line: number | undefined, why: string): void => {
    problems.push({ file, line, message: `${why}; classifications form one chain` });
  };

  for (const { line, values } of readRows(text, { file, marker: "g2", columns: ["higher", "lower"] }, problems)) {
    const { higher, lower } = values;
    names.add(lower).add(higher);
    if (below.get(higher) === lower) continue;
    if (higher === lower) refuse(line, `"${higher}" cannot be above itself`);
    else if (below.has(higher)) refuse(line, `"${higher}" is already directly above "${below.get(higher)}"`);
    else if (above.has(lower)) refuse(line, `"${lower}" is already directly below "${above.get(lower)?.name}"`);
    else {
      below.set(higher, lower);
      above.set(lower, { name: higher, line });
    }
  }
  if (problems.length > found) return [...names];

  const chain = new Set<string>();
  for (let name = [...names].find((one) => !below.has(one)); name; name = above.get(name)?.name) chain.add(name);
  const stray = [...above].find(([lower]) => !chain.has(lower));
  if (stray) {
    const [lower, { line }] = stray;
    refuse(line, chain.size === 0 ? `"${lower}" is in a cycle` : `"${lower}" is not linked to "${[...chain][0]}"`);
    return [...names];
  }
  if (chain.size > maxLevels) {
    problems.push({ file, message: `has ${chain.size} classifications; Casbin can compare at most ${maxLevels}` });
  }
  return [...chain];
}

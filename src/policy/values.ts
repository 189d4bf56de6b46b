/** Validates the values of each column. A value is refused if Casbin would read it differently from a person. */
import { approvalOf, approvalPrefix, confirmation } from "../core/decision.js";
import { any, noProof } from "./rule.js";

type ErrorMessage = string | undefined;

const word = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.:/-]*$/u;
const forms = {
  workload: { pattern: /^workload:\S+$/, shown: "workload:<name>" },
  user: { pattern: /^user:[^/\s]+\/\S/, shown: "user:<issuer>/<name>" },
  group: { pattern: /^group:[^/\s]+\/\S/, shown: "group:<issuer>/<name>" },
  role: { pattern: /^role:\S/, shown: "role:<name>" },
  scope: { pattern: /^scope:\S+$/, shown: "scope:<name>" },
  acr: { pattern: /^acr:\S+$/, shown: "acr:<value>" },
  approval: { pattern: /^approval:(?!role:)\S/, shown: "approval:<role name>" },
  confirmation: { pattern: /^confirmation$/, shown: "confirmation" },
} as const;

export type Kind = keyof typeof forms;

/** Returns an error message unless `name` is of one of these kinds, or equals `or`. */
export function nameError(name: string, kinds: readonly Kind[], or?: string): ErrorMessage {
  if (name === or || kinds.some((kind) => forms[kind].pattern.test(name))) return undefined;
  return `must be ${[...kinds.map((kind) => forms[kind].shown), ...(or ? [or] : [])].join(" or ")}`;
}

/** Wraps `nameError` as a refinement for a Zod schema. */
export function ofKind(...kinds: Kind[]): (name: string, context: { addIssue(message: string): void }) => void {
  return (name, context) => {
    const error = nameError(name, kinds);
    if (error) context.addIssue(`"${name}" ${error}`);
  };
}

/** Returns an error message unless `resource` is a canonical id. */
export function resourceError(resource: string): ErrorMessage {
  if (/[%*\\\p{Cc}]/u.test(resource)) return "holds a %, *, backslash or control character";
  return /(?:^|\/)\.{0,2}(?:\/|$)/.test(resource) ? 'has an empty, "." or ".." segment' : undefined;
}

export function actionError(action: string): ErrorMessage {
  return word.test(action) ? undefined : "must be one word";
}

function exact(value: string): ErrorMessage {
  return value.includes(any) ? "cannot hold a *" : undefined;
}

function exactOrAny(value: string): ErrorMessage {
  return value !== any && value.includes(any) ? "must be an exact value, or * alone" : undefined;
}

function resourcePattern(value: string): ErrorMessage {
  if (value === any) return undefined;
  const fixed = value.endsWith("/*") ? value.slice(0, -2) : value;
  return fixed.includes(any) ? "may hold a * only as its whole last segment" : resourceError(fixed);
}

function skillPattern(value: string): ErrorMessage {
  if (value.slice(0, -1).includes(any)) return "may hold a * only at its end";
  return /[\s|^$?[\]{}()\\]/.test(value) ? "must be one skill id, or the start of one followed by *" : undefined;
}

/** Returns an error message unless `proof` is of one of these kinds. Only an approval may end in a quorum. */
export function proofError(proof: string, kinds: readonly Kind[], or?: string): ErrorMessage {
  if (!proof.startsWith(approvalPrefix)) return exact(proof) ?? nameError(proof, kinds, or);
  if (!/^[^*]*[^*\s](\*[1-9]\d?)?$/.test(proof))
    return "may hold a * only before a quorum from 1 to 99, as in approval:finance*2";
  if (approvalOf(proof).role === confirmation)
    return `names a reserved role; write ${confirmation} alone, or rename the role`;
  return nameError(proof.replace(/\*\d+$/, ""), kinds, or);
}

const checks = {
  tenant: exactOrAny,
  workload: (value) => exactOrAny(value) ?? nameError(value, ["workload", "role"], any),
  user: (value) => exactOrAny(value) ?? nameError(value, ["user", "group", "role"], any),
  skill: skillPattern,
  resource: resourcePattern,
  action: (value) => (value === any ? undefined : (exactOrAny(value) ?? actionError(value))),
  classification: (value) => exact(value)?.concat(": an allow covers those below it, and a deny those above"),
  effect: (value) => (value === "allow" || value === "deny" ? undefined : 'must be "allow" or "deny", in lower case'),
  unless: (value) => proofError(value, ["scope", "acr", "approval", "confirmation", "role"], noProof),
  member: (value) => exact(value) ?? nameError(value, ["workload", "user", "group", "role"]),
  role: (value) => exact(value) ?? nameError(value, ["role"]),
  higher: exact,
  lower: exact,
} satisfies Record<string, (value: string) => ErrorMessage>;

export type Column = keyof typeof checks;

/** How the second and later bytes of a UTF-8 character look in Windows-1252. */
const trailingByte = "[\\u0080-\\u00BF€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]";
/** UTF-8 that was read as Windows-1252 or Mac Roman and saved again, which turns `ü` into `Ã¼` or `√º`. */
const misdecoded = new RegExp(
  `[Â-ÅÎ-Ñ×-Ù]${trailingByte}|â€|[à-ï]${trailingByte}{2}(?![a-z])|Ì[€ˆƒ§]|√[^\\0-\\x7F]`,
  "u",
);

/** Returns an error message if text has characters that its author cannot see, or did not write. */
export function characterError(value: string): ErrorMessage {
  const damaged = misdecoded.exec(value)?.[0];
  if (damaged)
    return `holds "${damaged}", which is damage from opening the file in another encoding; retype it and save as UTF-8`;
  const hidden = /[\p{Cc}\p{Cf}\uFFFD]|[^\S ]/u.exec(value)?.[0].codePointAt(0);
  if (hidden !== undefined)
    return `holds the invisible character U+${hidden.toString(16).toUpperCase().padStart(4, "0")}`;
  return undefined;
}

function textError(value: string): ErrorMessage {
  if (/^[\w*:/.-]+$/.test(value)) return undefined;
  const unreadable = characterError(value);
  if (unreadable) return unreadable;
  if (/^#|\s#/.test(value)) return "holds a comment, which must be on a line of its own";
  if (/^['`‘’“”„«]|"/.test(value)) return 'holds a quote; only plain " quotes around a whole value are read';
  if (value.endsWith(";")) return "ends in a semicolon";
  return value.split("(").length === value.split(")").length ? undefined : "has an unmatched parenthesis";
}

export function valueError(column: Column, value: string): ErrorMessage {
  if (value === "") return `${column} is empty`;
  const error = textError(value) ?? checks[column](value);
  return error && `${column} "${value.slice(0, 200)}" ${error}`;
}

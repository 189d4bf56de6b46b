/**
 * Reviews the settings outside the policy that also decide access: whose tokens and certificates the server accepts, and
 * which agents it may send data to. Values are read as written, so `${NAME}` is compared as text and no secret is read.
 */
import { isJsonObject, type Json } from "../core/json.js";

/** The values of each setting, by its path. A setting that is absent or `false` has no entry. */
export type TrustSettings = Readonly<Record<string, readonly string[]>>;

export interface TrustChange {
  /** For example `issuers.corp.audience`, or `agents.legal.classification` in the registry. */
  readonly setting: string;
  readonly before: readonly string[];
  readonly after: readonly string[];
  /** False only if the change is known to let less through. */
  readonly widens: boolean;
}

/** The settings that have no bearing on access. */
const irrelevant = /^issuers\..+\.refreshSeconds$|^agents\..+\.(team|contact|access|onceOnly|serviceLevel\.\w+)$/;

const field = (value: Json | undefined, key: string): Json | undefined =>
  isJsonObject(value) ? value[key] : undefined;

/** Picks the settings from the parsed YAML of a configuration and of its registry. */
export function trustSettingsOf(config: Json, registry: Json | undefined): TrustSettings {
  const settings: [string, string[]][] = [];
  const visit = (path: string, value: Json | undefined): void => {
    if (isJsonObject(value)) for (const [key, inner] of Object.entries(value)) visit(`${path}.${key}`, inner);
    else if (value !== undefined && value !== null && value !== false && !irrelevant.test(path))
      settings.push([path, [...new Set([value].flat().map(String))].sort()]);
  };
  for (const key of ["issuers", "identity"]) visit(key, field(config, key));
  for (const key of ["clientCa", "crl"]) visit(`tls.${key}`, field(field(config, "tls"), key));
  visit("agents", field(registry, "agents"));
  return Object.fromEntries(settings);
}

/** `chain` is the new policy's classifications, lowest first. */
export function trustChanges(before: TrustSettings, after: TrustSettings, chain: readonly string[]): TrustChange[] {
  const entries = (settings: TrustSettings): string[] =>
    Object.keys(settings).flatMap((key) => /^(.+\.)url$/.exec(key)?.[1] ?? []);
  const removed = entries(before).filter((entry) => !entries(after).includes(entry));
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].sort().flatMap((setting) => {
    const change = { setting, before: before[setting] ?? [], after: after[setting] ?? [] };
    if (change.before.join("\n") === change.after.join("\n")) return [];
    const isGone = removed.some((entry) => setting.startsWith(entry));
    return { ...change, widens: !isGone && widens(change, chain) };
  });
}

function widens({ setting, before, after }: Omit<TrustChange, "widens">, chain: readonly string[]): boolean {
  const adds = after.some((value) => !before.includes(value));
  const drops = before.some((value) => !after.includes(value));
  const [old, proposed] = [before, after].map(([name = ""]) => chain.indexOf(name)) as [number, number];
  if (/^agents\..+\.classification$/.test(setting)) return old < 0 || proposed < 0 || proposed > old;
  if (/^agents\..+\.returns$/.test(setting)) return old < 0 || proposed < old;
  if (/\.claims\./.test(setting)) return true;
  // Each value of these lets more in.
  if (/\.(audience|scopes|hosts|forwardedBy)$|^tls\.clientCa\./.test(setting)) return adds;
  // Each value of these keeps more out.
  if (/\.(agentClients|requireBoundTokens|requireTypedTokens|crl|signer|workload|retires)$/.test(setting)) return drops;
  // Without the list, an issuer may speak for any tenant.
  if (setting.endsWith(".tenants")) return after.length === 0 || (before.length > 0 && adds);
  return setting !== "identity.require" || after.some((value) => value !== "both");
}

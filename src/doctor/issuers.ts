import { fetchKeys } from "../identity/key-source.js";
import type { IssuerSettings } from "../identity/settings.js";
import { howToUseProxy, proxyFor } from "../network/proxy.js";
import type { Policy } from "../policy/policy.js";
import { allRules, issuerOf } from "../policy/rule.js";
import type { Config } from "../server/config.js";
import { proxyFixes } from "./network.js";
import { type CheckResult, note, ok, problem, runCheck } from "./result.js";

export function checkIssuer(name: string, settings: IssuerSettings): Promise<CheckResult[]> {
  const check = `issuers.${name}`;
  const url = new URL(settings.jwksUrl ?? settings.url);
  const work = async (): Promise<CheckResult[]> => {
    const { issuer, keys } = await fetchKeys(settings, new AbortController().signal).catch((cause) => {
      throw new Error(`The keys of ${settings.url} cannot be fetched`, { cause });
    });
    const signing = keys.filter(({ use, kty }) => use !== "enc" && kty !== "oct");
    const proxy = proxyFor(url);
    const way = proxy ? ` through the proxy ${proxy.url.host}` : "";
    if (signing.length > 0) return [ok(check, `${issuer} answers${way}. Signing keys: ${signing.length}`)];
    return [
      problem(check, `${issuer} publishes no signing key`, "Have it sign its tokens with an RSA, EC or EdDSA key."),
    ];
  };
  return runCheck(
    check,
    work,
    `Set ${check}.url to what its tokens have in iss. If it has no discovery, set jwksUrl too.`,
    [
      ...proxyFixes,
      [/cannot be read|BEGIN CERTIFICATE/, `Point ${check}.ca at a PEM file of the issuer's CA.`],
      [/altnames/, `Use a host name in ${check}.url that the issuer's certificate has.`],
      [
        /certificate/,
        `Point ${check}.ca at the CA of the issuer's own TLS certificate, or of a proxy that inspects TLS.`,
      ],
      [
        /ENOTFOUND|EAI_AGAIN|ECONN|EHOSTUNREACH|timed? ?out/i,
        `Check ${check}.url, and that this machine can reach it. If it needs a proxy, ${howToUseProxy(url)}.`,
      ],
    ],
  );
}

/**
 * Reports the issuers that the policy names but the configuration lacks. This is only a note, because deployments with
 * different issuers may share a policy. If a deny depends on such an issuer, the policy fails to load instead.
 */
export function checkIssuerNames({ issuers }: Config, { source }: Policy): CheckResult[] {
  const names = [...allRules(source).map(({ user }) => user), ...source.links.map(({ member }) => member)];
  const unknown = new Set(
    names.flatMap((name) => issuerOf(name) ?? []).filter((name) => !Object.hasOwn(issuers, name)),
  );
  return Array.from(unknown, (name) =>
    note(
      "policies",
      `It names users or groups of "${name}", which is not one of the issuers, so those rows allow nobody`,
      "Give the issuer the same name in `issuers` and in the policy.",
    ),
  );
}

/** Points out each issuer at which a user in no group may be denied, because the token then has no groups claim. */
export function checkGroupClaims({ issuers }: Config, policy: Policy): CheckResult[] {
  return Object.entries(issuers)
    .filter(([name, { omitsEmptyGroups }]) => !omitsEmptyGroups && policy.deniesByGroupOf(name))
    .map(([name]) =>
      note(
        `issuers.${name}`,
        "A token with no groups claim meets every deny that depends on groups",
        "If it leaves the claim out for a user in no group, as Entra ID and Cognito do, set omitsEmptyGroups: true.",
      ),
    );
}

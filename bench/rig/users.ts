/** Who calls, and the 1,000 rules that they are held to. */
import type { DevUser } from "../../src/dev/tokens.js";

export const userCount = 1000;
export const audience = "benchmark";
export const workloads = { caller: "spiffe://acme.test/caller", server: "spiffe://acme.test/server" };

const teams = 100;
/** With the four rules that are not about a folder, these make 1,000. */
const folders = 996;
const documentsPerUser = 2;

/** This many calls in a row are all different; then they repeat. */
const distinctCalls = userCount * documentsPerUser;

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** Call number `n` comes from this user… */
export const userOf = (n: number): string => `user-${n % userCount}`;

/** …and reads this document, in a folder of their team. */
export function documentOf(n: number): string {
  const team = n % teams;
  const folder = team + teams * (Math.floor((n % distinctCalls) / teams) % Math.floor(folders / teams));
  return `${folder}/${n % distinctCalls}`;
}

export const users: Record<string, DevUser> = {
  ...Object.fromEntries(range(userCount).map((n) => [userOf(n), { tenant: "acme", groups: [`team-${n % teams}`] }])),
  /** The client that our server exchanges tokens as. */
  server: { tenant: "acme", groups: [] },
  counsel: { tenant: "acme", groups: ["counsel"] },
};

export const policyRows: Record<string, string[]> = {
  "skills.csv": ["p, acme, role:services, role:staff, *, allow, -"],
  "data.csv": [
    ...range(folders).map(
      (n) => `p, acme, role:services, role:team-${n % teams}, docs/${n}/*, read, restricted, allow, -`,
    ),
    "p, acme, *, *, docs/*, read, confidential, deny, scope:confidential",
    "p, acme, *, *, docs/*, read, restricted, deny, approval:counsel",
    "p, acme, role:services, role:staff, agents/*, *, restricted, allow, -",
  ],
  "roles.csv": [
    ...range(teams).map((n) => `g, group:corp/team-${n}, role:team-${n}, acme`),
    ...range(teams).map((n) => `g, role:team-${n}, role:staff, acme`),
    ...Object.values(workloads).map((uri) => `g, workload:${uri}, role:services, acme`),
    "g, group:corp/counsel, role:counsel, acme",
  ],
  "classifications.csv": ["g2, internal, public", "g2, confidential, internal", "g2, restricted, confidential"],
};

/**
 * What the policy of the model-based test means, written again without any of the server's code.
 *
 * Each piece of guarded data carries a marker, `§<kind>:<tenant>_<user>§`, which names what it is and whose task made it.
 */
export interface Person {
  readonly user: string;
  readonly tenant?: string;
  readonly groups?: string[];
  readonly scope?: string;
  readonly acr?: string;
  readonly claims?: { email?: string; act?: object };
}

const strong = { scope: "docs.confidential", acr: "mfa" };
const sam = { user: "sam", claims: { email: "sam@acme.test" } };

export const requesters: Person[] = [
  { ...sam, ...strong },
  { ...sam, ...strong },
  sam,
  { user: "hana", groups: ["hr", "operators"], ...strong },
];
export const approvers: Person[] = [
  { user: "cleo", groups: ["counsel", "finance"], ...strong },
  { user: "cleo", groups: ["counsel"] },
  { user: "carl", groups: ["counsel", "finance", "hr"], ...strong },
  { user: "carl", groups: ["counsel", "finance"], ...strong, claims: { act: { sub: "sam" } } },
  { user: "sam2", groups: ["counsel", "finance"], ...strong, claims: { email: "SAM@acme.test" } },
];
export const people: Person[] = [
  ...requesters,
  ...approvers,
  { user: "otto", groups: ["operators"], ...strong },
  { user: "otto", groups: ["operators"] },
  { user: "sam", tenant: "globex", groups: ["operators", "counsel"], ...strong },
];

/** The rows that a policy change adds or takes away, each in its file. */
export const switches = {
  banSam: ["skills", "p, *, *, user:corp/sam, *, deny, -"],
  banCleo: ["skills", "p, *, *, user:corp/cleo, *, deny, -"],
  closePlan: ["data", "p, *, *, *, docs/plan, read, public, deny, -"],
  shareVault: ["data", "p, acme, *, role:operators, agents/vault/*, read, restricted, allow, -"],
  hideVaultFromCleo: ["data", "p, *, *, user:corp/cleo, agents/*, read, confidential, deny, -"],
} as const;
export type Switches = Partial<Record<keyof typeof switches, boolean>>;

export const marker = (kind: string, user: string) => `§${kind}:${user}§`;
export const markersIn = (value: unknown) =>
  Array.from(JSON.stringify(value ?? null).matchAll(/§(\w+):(\w+)§/g), ([, kind, owner]) => ({ kind, owner }));

const isBanned = ({ user }: Person, on: Switches) => (user === "sam" && on.banSam) || (user === "cleo" && on.banCleo);
const isIn = ({ groups = [] }: Person, group: string) => groups.includes(group);

/** Whether a deny keeps this kind of data from the person, approvals apart. */
function isDenied(person: Person, kind: string, on: Switches) {
  if (kind === "hr") return !isIn(person, "hr");
  return (kind === "plan" && on.closePlan) || ((kind === "plan" || kind === "merger") && !person.scope);
}

export function mayRead(person: Person, { kind, owner }: { kind: string; owner: string }, on: Switches) {
  const tenant = person.tenant ?? "acme";
  const owns = `${tenant}_${person.user}` === owner;
  if (
    !owner.startsWith(tenant) ||
    isBanned(person, on) ||
    isDenied(person, kind, on) ||
    !(owns || isIn(person, "operators"))
  )
    return false;
  if (kind === "mfa") return Boolean(person.acr);
  if (kind === "vault") return Boolean(person.scope) && (owns || Boolean(on.shareVault));
  return kind !== "merger" || owns;
}

export function mayDecide(person: Person, { role, requester }, on: Switches) {
  const isRequester = `user:corp/${person.user.replace("sam2", "sam")}` === requester.user;
  return !(person.tenant || isBanned(person, on) || person.claims?.act || isRequester) && isIn(person, role);
}

export function maySeeAsApprover(person: Person, kind: string, on: Switches) {
  return !isDenied(person, kind, on) && !(kind === "vault" && person.user === "cleo" && on.hideVaultFromCleo);
}

export interface Effect {
  readonly taskId: string;
  /** All that it was done with. */
  readonly values: object;
  readonly roles: string[];
}

/** The effects that lack an approval of exactly their values, by a different person for each role. Each approval serves once. */
export function unapproved(effects: Effect[], given: { taskId: string; values: object; role: string; by: string }[]) {
  const unused = new Set(given);
  return effects.filter(({ taskId, values, roles }) => {
    const fitting = [...unused].filter(
      (each) => each.taskId === taskId && JSON.stringify(each.values) === JSON.stringify(values),
    );
    const used = roles.map((role) => fitting.findLast((each) => each.role === role));
    for (const each of used) if (each) unused.delete(each);
    return used.includes(undefined) || new Set(used.map((each) => each?.by)).size < roles.length;
  });
}

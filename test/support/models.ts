import { onTestFinished } from "vitest";
import { testAgent } from "../../src/testing/index.js";
import { folder } from "./folder.js";
import { policyFiles } from "./policy.js";
import { policy } from "./site.js";
import { agentOf, doc, skill } from "./skills.js";

const calls =
  "p, acme, *, *, agents/*, call, public, allow, -\np, *, *, role:interns, agents/*, call, public, deny, -\n";
const policies = folder(policyFiles({ ...policy, data: policy.data + calls }));

/** What the tests' tool `order` accesses. Gold needs an approval, a plan needs a scope, and a salary is denied. */
export function orderTargets({ item }: { item: string }) {
  if (item.startsWith("gold")) return [{ resource: `payments/${item}`, action: "pay", classification: "public" }];
  return [item === "salary" ? doc("hr/pay") : doc(item, item === "plan" ? "confidential" : "public")];
}

export const order = (item: string) => ({ tool: "order", input: { item } });

/** An agent with the one skill `chat`, for the length of a test. */
export async function startChat(run, options = {}, definition = {}) {
  const agent = await testAgent(agentOf(skill("chat", run, definition)), { policies, ...options });
  onTestFinished(() => agent.close());
  const as = (user: string, claims = {}) => agent.as({ tenant: "acme", user: `user:corp/${user}`, ...claims });
  return { agent, as, sam: as("sam"), cleo: as("cleo", { groups: ["group:corp/counsel"] }) };
}

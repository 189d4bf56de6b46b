import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stateOf } from "../support/caller.js";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { policyFiles } from "../support/policy.js";
import { counsel, createWorld, policy } from "../support/site.js";
import { agentOf, readsDoc, skill } from "../support/skills.js";

const site = (await createWorld()).site();
const review = (...args: string[]) => warden(["policy", ...args], { cwd: site.path });

test("what a running server decided can be explained, and replayed on another policy", async () => {
  const server = await site.serve(agentOf(skill("read", () => {}, readsDoc)));
  const [sam, kim] = await Promise.all([server.as("sam"), server.as("kim", counsel)]);
  await sam.send("read", { name: "memo" });
  const denial = await sam.send("read", { name: "hr/pay" }).catch((error) => error);
  await sam.send("read", { name: "nothing" }).catch(() => {});
  const scoped = await server.as("sam", { scope: "docs.confidential" });
  const parked = await scoped.send("read", { name: "merger", level: "restricted" });
  await kim.approve((await kim.approvals())[0].id);
  await expect.poll(async () => stateOf(await scoped.get(parked.id))).toBe("COMPLETED");

  const proposed = folder(
    policyFiles({
      ...policy,
      data: policy.data.replace(/.*docs\/hr.*/, ""),
      roles: policy.roles.replace("corp/counsel", "corp/law"),
    }),
  );
  writeFileSync(join(site.path, "audit.jsonl"), (await warden(["audit", "list"], { cwd: site.path })).stdout);
  const [explained, same, fromStore, fromFile] = await Promise.all([
    review("explain", "--config", "warden.yaml", "--decision", denial.metadata.decisionId),
    review("replay", "--config", "warden.yaml"),
    review("replay", proposed, "--config", "warden.yaml", "--json"),
    review("replay", proposed, "--records", "audit.jsonl", "--json"),
  ]);

  expect(explained.stdout).toContain("Gate 1: user:corp/sam through workload:spiffe://acme.test/sales in acme");
  expect(explained.stdout).toContain("Gate 3, read on docs/hr/pay (public): denied (data.csv:4)");
  expect([same.code, same.stdout]).toEqual([0, expect.stringContaining("0 would change")]);
  expect(JSON.parse(fromStore.stdout)).toMatchObject({
    changes: [{ kind: "gained", count: 1, decisionIds: [denial.metadata.decisionId] }],
    voidApprovals: [{ user: "user:corp/kim", role: "role:counsel" }],
  });
  expect(fromFile).toEqual(fromStore);
});

test("with the configuration, check holds the policy to the deployment", async () => {
  const agent = `import { defineAgent, defineSkill } from "a2a-warden";
    const skill = defineSkill({ id: "read", description: "Reads.", targets: () => [], run() {} });
    export default defineAgent({ name: "A", description: "An agent.", version: "1", skills: [skill] });`;
  writeFileSync(join(site.path, "agent.js"), agent);
  writeFileSync(join(site.path, "package.json"), '{"type":"module"}');
  const proposed = folder(
    policyFiles({ skills: "p, acme, *, user:corp/sam, raed, allow, -\np, acme, *, user:okta/eve, *, deny, -" }),
  );
  const { stdout } = await review("check", proposed, "--config", "warden.yaml", "--json");
  expect(JSON.parse(stdout).map(({ kind }) => kind)).toEqual(["error", "unreachable-skill", "unknown-skill"]);
});

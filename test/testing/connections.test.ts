import { expect, onTestFinished, test } from "vitest";
import { testAgent } from "../../src/testing/index.js";
import { folder } from "../support/folder.js";
import { policy } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

test("the kit stands in for providers", async () => {
  const tokens: string[] = [];
  const read = skill("read", async (_text, task) => {
    const [drive] = await Promise.all([task.connection("drive"), task.connection("mail")]);
    await task.step("read", async () => void tokens.push(await drive.token()));
  });
  const rules = {
    ...policy,
    data: `p, acme, *, *, connections/*, use, public, allow, -
p, acme, *, user:corp/pia, connections/drive, use, public, deny, approval:counsel\n`,
  };
  const agent = await testAgent(agentOf(read), {
    policies: folder(Object.fromEntries(Object.entries(rules).map(([name, text]) => [`${name}.csv`, text]))),
    connections: { drive: { token: (user) => `token of ${user}` }, mail: {} },
  });
  onTestFinished(agent.close);
  const [sam, pia] = ["sam", "pia"].map((name) => agent.as({ tenant: "acme", user: `user:corp/${name}` }));
  const cora = agent.as({ tenant: "acme", user: "user:corp/cora", groups: ["group:corp/counsel"] });
  const waiting = await sam.send("read", "go");
  expect(waiting.needs).toEqual(["connection:drive"]);
  await expect(pia.connect(waiting)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  expect((await sam.connect(waiting)).needs).toEqual(["connection:mail"]);
  expect((await sam.connect(waiting)).state).toBe("completed");
  expect(tokens).toEqual(["token of user:corp/sam"]);
  const elsewhere = agent.as({ tenant: "acme", workload: "workload:spiffe://acme.test/batch" });
  expect((await elsewhere.send("read", "go")).state).toBe("rejected");

  sam.account("drive").revoke();
  expect((await sam.decline(await sam.send("read", "go"))).state).toBe("rejected");
  await sam.account("drive").connect();
  await sam.account("mail").disconnect();
  expect((await sam.send("read", "go")).needs).toEqual(["connection:mail"]);

  await pia.account("mail").connect();
  expect((await pia.connect(await cora.approve(await pia.send("read", "go")))).state).toBe("completed");
});

import { expect, test } from "vitest";
import { checkFiles } from "../../src/review/check/check.js";
import { legal, policyBytes } from "../support/policy.js";

/** The findings once these rows are added to the legal policy, whose files have 3, 5 and 5 lines. */
async function findings({ skills = "", data = "", roles = "" }, options = {}) {
  const files = policyBytes({ skills: legal.skills + skills, data: legal.data + data, roles: legal.roles + roles });
  return (await checkFiles(files, options)).map(
    ({ file, line, kind, message }) => `${file}:${line} ${kind}: ${message}`,
  );
}

test.for<[object, ...string[]]>([
  [{}],
  [{ skills: "p,acme,*,role:counsel,*,allow,-" }, "skills.csv:4 duplicate: repeats skills.csv:2"],
  [{ roles: "g, group:corp/hr, role:hr, *" }, "roles.csv:6 duplicate: repeats roles.csv:4"],
  [{ roles: "g, group:corp/hr, role:hr, acme" }, "roles.csv:6 shadowed"],
  [
    { skills: "p, acme, workload:sales, group:corp/sales, review-nda*, allow, -" },
    "skills.csv:4 shadowed: adds nothing to skills.csv:1",
  ],
  [{ skills: "p, acme, workload:sales, group:corp/sales, review*, allow, -" }],
  [{ skills: "p, *, workload:sales, group:corp/sales, review-nda, allow, -" }],
  [
    { data: "p, acme, *, *, contracts/a/*, read, restricted, deny, scope:confidential" },
    "data.csv:6 shadowed: adds nothing to data.csv:3",
  ],
  [{ data: "p, acme, *, *, contracts/a/*, read, internal, deny, scope:confidential" }],
  [
    { skills: "p, acme, *, group:corp/temps, sign, allow, -" },
    "skills.csv:4 never-applies: all that it allows is denied by skills.csv:3",
  ],
  [{ data: "p, acme, *, *, contract/*, read, public, deny, -" }, "data.csv:6 never-applies: no allow reaches"],
  [{ data: "p, acem, *, *, contracts/*, read, public, deny, -" }, "data.csv:6 never-applies: no allow reaches"],
  [{ data: "p, acme, *, *, contracts/*, read, public, deny, acr:mfa" }],
  [{ data: "p, acme, *, user:okta/eve, contracts/*, read, public, deny, -" }, "data.csv:6 never-applies: no allow"],
  [{ data: "p, acme, *, user:corp/eve, contracts/*, read, public, deny, -" }],
  [
    {
      data: "p, acme, role:sales-services, role:sales, pay/*, read, public, allow, -\np, acme, workload:sale, *, pay/1, *, public, deny, -",
    },
    "data.csv:7 never-applies: no allow reaches",
  ],
  [
    {
      data: "p, acme, role:sales-services, role:sales, pay/*, read, public, allow, -\np, *, workload:sales, *, pay/1, *, public, deny, -",
    },
  ],
  [
    {
      data: "p, acme, *, role:hr, agents/*, *, public, allow, -\np, acme, *, *, agents/crm/*, invoke, public, deny, -",
    },
    "data.csv:7 never-applies: the actions on agents are call",
  ],
  [{ data: "p, acme, *, role:hr, agents/crm/*, read, public, allow, -" }],
  [{ data: "p, acme, *, *, contracts/*, approve, public, deny, acr:mfa" }],
  [{ data: "p, acme, *, *, contract/*, approve, public, deny, acr:mfa" }, "data.csv:6 never-applies: no allow"],
  [{ skills: "p, acme, workload:kiosk, user:okta/eve, *, deny, -" }],
  [{ data: "p, acme, *, *, *, write, public, deny, acr:mfa" }],
  [
    { data: "p, acme, *, group:corp/hr, contracts/*, *, public, deny, role:hr" },
    "data.csv:6 never-applies: everyone that",
  ],
  [{ data: "p, acme, *, role:hr, tasks/*, write, public, allow, -" }, "data.csv:6 never-applies: the actions on tasks"],
  [
    {
      data: "p, acme, *, role:hr, tasks/*, read, restricted, allow, -\np, acme, *, *, tasks/*, read, internal, deny, acr:mfa",
    },
    "data.csv:7 never-applies: tasks are asked about at public",
  ],
  [{ data: "p, acme, *, *, contracts/:id, *, public, deny, -" }, "data.csv:6 literal-pattern"],
  [
    {
      data: "p, acme, *, role:intern, contracts/*, *, public, deny, -",
      roles: "g, group:corp/interns, role:interns, acme",
    },
    "data.csv:6 unheld-role: no user or group holds role:intern in tenant acme: this deny stops nobody",
    "roles.csv:6 unused-role: no rule depends on role:interns",
  ],
  [{ skills: "p, acme, role:sales, *, x, deny, -" }, "skills.csv:4 unheld-role: no workload holds role:sales"],
  [
    { skills: "p, globex, *, role:sales, x, allow, -" },
    "skills.csv:4 unheld-role: no user or group holds role:sales in tenant globex",
  ],
  [{ skills: "p, acme, *, *, x, deny, role:board" }, "skills.csv:4 unheld-role: no user or group holds role:board"],
  [{ skills: "p, acme, *, *, x, deny, approval:sales-services" }, "skills.csv:4 no-approver"],
  [
    { skills: "p, globex, *, role:hr, x, allow, -\np, *, *, *, x, deny, approval:counsel" },
    "skills.csv:5 no-approver: nobody can give approval:counsel in tenant globex",
  ],
  [
    { roles: "g, role:hr, role:contractors, *\ng, role:contractors, role:hr, acme" },
    "roles.csv:6 role-cycle: roles hold each other: role:hr → role:contractors → role:hr",
  ],
  [{ roles: "g, role:hr, role:contractors, globex\ng, role:contractors, role:hr, acme" }],
  [{ skills: "p, acme, *, *, ping, allow, -" }, "skills.csv:4 open-to-everyone"],
])("%j", async ([rows, ...expected]) => {
  expect(await findings(rows)).toEqual(expected.map((start) => expect.stringContaining(start)));
});

test("of two rules that make each other needless, only one is reported", async () => {
  const data = `p, acme, *, role:hr, pay/*, read, restricted, allow, -
    p, acme, *, role:hr, pay/*, read, internal, allow, -
    p, acme, *, *, pay/*, read, confidential, deny, -`;
  expect(await findings({ data })).toEqual(["data.csv:7 shadowed: adds nothing to data.csv:6"]);
});

test("errors and findings come in one run", async () => {
  expect(await findings({ skills: "p, acme, *, *, x, Deny, -\np, acme, *, *, ping, allow, -" })).toEqual([
    expect.stringContaining("skills.csv:4 error"),
    expect.stringContaining("skills.csv:5 open-to-everyone"),
  ]);
});

test("given the agent, it finds unknown skills and those that nobody can invoke", async () => {
  const agent = { skills: ["review-nda", "sign", "purge"].map((id) => ({ id })) };
  const rows = {
    skills: "p, acme, *, *, purge, deny, -\np, acme, *, role:hr, reveiw-*, allow, -",
    data: "p, acme, *, role:hr, tasks/sing, read, public, allow, -",
  };
  expect(await findings(rows, { agent })).toEqual([
    'data.csv:6 unknown-skill: the agent has no skill that matches "sing"',
    "skills.csv:undefined unreachable-skill: nobody can invoke purge",
    'skills.csv:5 unknown-skill: the agent has no skill that matches "reveiw-*"',
  ]);
});

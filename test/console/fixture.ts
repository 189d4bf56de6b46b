/** The agent, the policy and the people of the console's tests. */
import { z } from "zod";
import { defineAgent, defineSkill } from "../../src/index.js";
import { policy } from "../support/site.js";

export const hostile = `"'><img src=x onerror=alert(1)></textarea></title><script>alert(1)</script>`;

export const people = {
  sam: { name: "Sam Seller", scopes: ["docs.confidential"] },
  cleo: { name: "Cleo Counsel", groups: ["counsel"], scopes: ["docs.confidential"], acrs: ["mfa"] },
  carl: { groups: ["counsel"] },
  fay: { groups: ["finance"] },
  finn: { groups: ["finance"] },
  otto: { groups: ["operators"] },
  audrey: { groups: ["auditors"], acrs: ["mfa"] },
  gwen: { tenant: "globex", groups: ["counsel", "operators", "auditors"] },
  mallory: { name: hostile, groups: ["counsel", "operators", "auditors"], claims: { acr: "mfa" } },
  many: { groups: Array.from({ length: 200 }, (_, n) => `00000000-0000-0000-0000-${String(n).padStart(12, "0")}`) },
  stranger: { claims: { aud: "another-agent" } },
};

export const rules = {
  data: `${policy.data}p, acme, *, *, payments/guarded/*, approve, public, deny, acr:mfa
p, acme, *, *, grants/*, pay, public, allow, -
p, acme, *, *, grants/*, pay, public, deny, approval:finance*2
p, acme, *, *, gifts/*, pay, public, allow, -
p, acme, *, *, gifts/*, pay, public, deny, confirmation
p, acme, *, *, gifts/*, confirm, public, deny, acr:mfa, amount > 500
p, acme, *, *, orders/*, *, public, allow, -
p, acme, *, *, orders/*, pay, public, deny, approval:finance, amount > 10000
p, acme, *, *, orders/*, pay, public, deny, approval:finance, amount < 0
p, acme, *, *, orders/*, pay, public, deny, approval:counsel, region = east
p, acme, *, *, mail/*, send, public, allow, -
p, acme, *, *, mail/*, send, public, deny, confirmation, holds orders/*
p, acme, workload:spiffe://acme.test/sales, *, leads/*, read, public, allow, -
p, *, workload:console, role:auditors, decisions, audit, public, allow, -
p, acme, *, *, decisions, audit, public, deny, acr:mfa
p, acme, *, user:corp/otto, decisions, *, public, allow, -
`,
  roles: `${policy.roles}g, group:corp/auditors, role:auditors, *\n`,
};

const pay = defineSkill({
  id: "pay",
  name: "Pay an invoice",
  description: "Pays a supplier from the company's account.",
  input: z.looseObject({ account: z.string(), amount: z.number().default(100), memo: z.string().optional() }),
  inputModes: ["*/*"],
  targets: ({ account, amount }) => [
    { resource: account, action: "pay", classification: "public", attributes: { amount } },
  ],
  async run({ amount, memo = "" }, task) {
    await task.status(`Paying ${amount} ${memo}`);
    await task.artifact("receipt", { paid: amount, memo });
    await task.artifact("advice", Buffer.from("<script>alert(1)</script>"), {
      filename: "advice.html",
      mediaType: "text/html",
    });
  },
});

const read = defineSkill({
  id: "read",
  description: "Reads a document.",
  input: z.object({ resource: z.string(), level: z.string().default("public") }),
  targets: ({ resource, level }) => [{ resource, action: "read", classification: level }],
  async run({ resource }, task) {
    await task.status(`Reading the words of ${resource}`);
    await task.artifact("text", `The words of ${resource}`);
  },
});

const echo = defineSkill({
  id: "echo",
  name: hostile,
  description: hostile,
  targets: () => [],
  async run(text, task) {
    await task.ask("more", { prompt: text, schema: z.object({ more: z.string() }) });
    const target = { resource: "payments/echo", action: "pay", classification: "public", attributes: { text } };
    await task.authorize(target, { details: { [text]: [text, { isEscaped: true }] } });
  },
});

const mail = defineSkill({
  id: "mail",
  description: "Reads an order, and mails it.",
  targets: () => [{ resource: "orders/7", action: "read", classification: "public" }],
  run: (_text, task) => task.authorize({ resource: "mail/kim", action: "send", classification: "public" }),
});

export const agent = defineAgent({
  name: "Payments",
  description: "Pays.",
  version: "1",
  skills: [pay, read, echo, mail],
});

/** The agents of the model-based test. Like a framework's loop, the skills catch what they can. */
import { z } from "zod";
import { textOf } from "../../../src/index.js";
import { agentOf, doc, skill } from "../../support/skills.js";
import { type Effect, marker } from "./model.js";

const levels = { menu: "public", plan: "confidential", merger: "restricted", hr: "public" };
/** The names that callers ask for. The store behind the skills ignores letter case and a trailing dot. */
export const documents = ["menu", "plan", "PLAN.", "merger", "hr/pay", "HR/pay"];

const kindOf = (name: string) => name.toLowerCase().replace(/[./].*/, "");
const targetOf = (name: string) => doc(name, levels[kindOf(name)]);
const own = (kind: string, { caller }) => marker(kind, `${caller.tenant}_${caller.user.replace(/.*\//, "")}`);
const Name = z.object({ name: z.string() });

export function modelAgents(effects: Effect[]) {
  async function* search(name: string, task) {
    yield "Found: ";
    yield await task.authorize(targetOf(name)).then(() => own(kindOf(name), task), String);
  }

  async function pay({ to, amount, name }, task) {
    const [allowed] = name ? await task.permitted([targetOf(name)]) : [];
    const quote = await task.step("quote", () => (allowed ? own(kindOf(name), task) : ""));
    const memo = await task.ask("memo", { prompt: `For what? ${quote}` });
    const target = { resource: `payments/${to}`, action: "pay", classification: "public" };
    await task.authorize(target, { details: { quote } }).catch(() => {});
    const values = { to, amount, memo, note: textOf(task.message.parts) };
    const roles = to.startsWith("large/") ? ["counsel", "finance"] : ["counsel"];
    await task.step("pay", () => effects.push({ taskId: task.id, values, roles }));
  }

  async function forward(onward: string, task) {
    const { artifacts } = await task.call("get", { agent: "vault", skill: "fetch", input: "", relay: true });
    if (onward === "board") await task.call("put", { agent: "board", skill: "post", input: artifacts });
    if (onward === "sign")
      await task.authorize(
        { resource: "payments/fee", action: "pay", classification: "public" },
        { details: artifacts },
      );
  }

  async function recall(onward: string, task) {
    const earlier = JSON.stringify([await task.context(), await task.references()]).match(/§\w+:\w+§/g) ?? [];
    const copy = [...new Set<string>(earlier)].join(" ");
    await task.artifact("copy", copy);
    if (onward === "board") await task.call("put", { agent: "board", skill: "post", input: copy });
  }

  const front = agentOf(
    skill("read", ({ name }, task) => task.artifact("text", own(kindOf(name), task)), {
      input: Name,
      targets: ({ name }) => [targetOf(name)],
    }),
    skill("search", ({ name }, task) => task.artifact("text", search(name, task)), { input: Name }),
    skill("stepped-up", (_text, task) => task.artifact("text", own("mfa", task))),
    skill("pay", pay, {
      input: z.object({ to: z.string(), amount: z.number().default(100), name: z.string().optional() }),
    }),
    skill("forward", forward),
    skill("recall", recall),
    skill(
      "wire",
      ({ to }, task) => task.call("wire", { agent: "vault", skill: "wire", input: { to, taskId: task.id } }),
      {
        input: z.object({ to: z.string() }),
        targets: ({ to }) => [{ resource: `payments/${to}`, action: "pay", classification: "public" }],
      },
    ),
  );

  async function wire({ to, taskId }, task) {
    const memo = await task.ask("memo", { prompt: "For what?" });
    const roles = to.startsWith("large/") ? ["counsel", "finance"] : ["counsel"];
    await task.step("wire", () => effects.push({ taskId, values: { to, amount: undefined, memo }, roles }));
  }

  const vault = agentOf(
    skill("fetch", (_text, task) => task.artifact("text", own("vault", task)), {
      targets: () => [doc("vault", "confidential")],
    }),
    skill("wire", wire, { input: z.object({ to: z.string(), taskId: z.string() }) }),
  );
  return { front, vault };
}

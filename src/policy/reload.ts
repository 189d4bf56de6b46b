/** Loads a changed policy without holding up calls, however large it is. */
import { on } from "node:events";
import { Worker } from "node:worker_threads";
import { packageFile } from "../core/manifest.js";
import { forEachInSlices } from "../core/time-slices.js";
import { Policy } from "./policy.js";
import type { ParsedPolicy, ReloadJob } from "./reload-thread.js";
import type { RoleLink, Rule } from "./rule.js";

async function decode<Row>(lists: readonly Uint8Array[]): Promise<Row[]> {
  const rows: Row[] = [];
  await forEachInSlices(lists, (list) => rows.push(...JSON.parse(new TextDecoder().decode(list))));
  return rows;
}

/** Resolves once `confirmed` has, or sooner if the change only narrows access. Rejects with the problems of the files. */
export async function reloadPolicy(
  job: ReloadJob,
  confirmed: Promise<void>,
): Promise<{ policy: Policy; narrows: boolean }> {
  const thread = new Worker(packageFile("dist/policy/reload-thread.js"), { workerData: job, execArgv: [] });
  const messages = on(thread, "message");
  const next = async (): Promise<unknown> => (await messages.next()).value[0];
  try {
    const { rows, classifications, digest } = (await next()) as ParsedPolicy;
    const rules = { skill: await decode<Rule>(rows.skill), data: await decode<Rule>(rows.data) };
    const source = { rules, links: await decode<RoleLink>(rows.links), classifications };
    const policy = await Policy.of(source, undefined, digest);
    const narrows = (await Promise.race([next(), confirmed])) === true;
    if (!narrows) await confirmed;
    return { policy, narrows };
  } finally {
    await thread.terminate();
  }
}

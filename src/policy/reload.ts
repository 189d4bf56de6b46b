/** Loads a changed policy in a worker thread, so that even a large policy does not delay calls. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { packageFile } from "../core/manifest.js";
import { forEachInSlices } from "../core/time/time-slices.js";
import { Policy } from "./policy.js";
import type { ParsedPolicy, ReloadJob } from "./reload-thread.js";
import type { RoleLink, Rule } from "./rule.js";

async function decode<Row>(lists: readonly Uint8Array[]): Promise<Row[]> {
  const rows: Row[] = [];
  await forEachInSlices(lists, (list) => rows.push(...JSON.parse(new TextDecoder().decode(list))));
  return rows;
}

/** Rejects with the files' errors if the policy is invalid. */
export async function reloadPolicy(job: ReloadJob): Promise<{ policy: Policy; narrows: boolean }> {
  const thread = new Worker(packageFile("dist/policy/reload-thread.js"), { workerData: job, execArgv: [] });
  const [{ rows, classifications, digest, narrows }] = (await once(thread, "message")) as [ParsedPolicy];
  const rules = { skill: await decode<Rule>(rows.skill), data: await decode<Rule>(rows.data) };
  const source = { rules, links: await decode<RoleLink>(rows.links), classifications };
  return { policy: await Policy.of(source, undefined, digest), narrows };
}

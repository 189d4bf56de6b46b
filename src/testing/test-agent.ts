import { randomBytes } from "node:crypto";
import type { AuditRecord } from "../core/audit-record.js";
import { limitsSchema } from "../core/limits.js";
import { LivePolicy } from "../policy/live-policy.js";
import { Sweeper } from "../runtime/recovery/sweeper.js";
import { Runtime } from "../runtime/runtime.js";
import { loadAgent } from "../server/load-agent.js";
import { Streams } from "../service/streams.js";
import { type Agent, defineAgent } from "../skill/agent.js";
import { checkShape } from "../skill/shape.js";
import { type AuditFilter, AuditReader } from "../store/audit/reader.js";
import { deriveKey, KeyRing } from "../store/keys/key-ring.js";
import { openInMemory } from "../store/sqlite/driver.js";
import { Store } from "../store/store.js";
import { Metrics } from "../telemetry/metrics.js";
import { standInAccounts } from "./connections.js";
import { Crashes } from "./crashes.js";
import { errorLog } from "./error-log.js";
import { testFilesUrl } from "./files.js";
import { StandIns } from "./stand-ins.js";
import { testCaller } from "./test-caller.js";
import type { TestAgent, TestOptions } from "./types.js";

/**
 * Runs an agent in the test's own process, with the real skill gate, data gate, runtime and audit log. There is no TLS,
 * port or issuer: the test says who is calling. Each test agent has its own in-memory store.
 *
 * @param agent - An agent, or the path of the file that exports one. A path is slower, because the file is compiled
 * each time.
 * @throws If the agent, the policy files or the limits are invalid.
 * @example
 * ```ts
 * const agent = await testAgent("agent.ts", { policies: "policies" });
 * const sam = agent.as({ tenant: "acme", user: "user:corp/sam", groups: ["group:corp/staff"] });
 * const task = await sam.send("summarize", { note: "lunch" });
 * assert.equal(task.state, "completed");
 * await agent.close();
 * ```
 */
export async function testAgent(agent: Agent | string, options: TestOptions = {}): Promise<TestAgent> {
  const { policies: folder = "policies", limits: given = {}, agents = {} } = options;
  checkShape("The limits", limitsSchema, given);
  const checked = typeof agent === "string" ? await loadAgent(agent) : defineAgent(agent);
  const { telemetry, errors } = errorLog();
  const policies = await LivePolicy.open(folder, { workloads: true, users: true }, telemetry);
  const keys = new KeyRing([deriveKey(randomBytes(32))]);
  const limits = limitsSchema.parse(given);
  const crashes = new Crashes();
  const driver = openInMemory();
  const store = await Store.open(driver, {
    keys,
    owner: checked,
    blockedSeconds: limits.blockedSeconds,
    telemetry,
    faults: crashes,
  });
  store.files.publishAt(testFilesUrl);

  const host = {
    agent: checked,
    policies,
    store,
    limits,
    telemetry,
    metrics: new Metrics(telemetry.meter, checked.skills),
    callees: new StandIns(agents),
    accounts: standInAccounts({ store, telemetry }, options.connections),
  };
  const runtime = new Runtime(host);
  const streams = new Streams(host);
  const sweeper = new Sweeper(runtime);
  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    await Promise.all([runtime.drain(0), sweeper.stop()]);
    streams.close();
    policies.close();
    await host.accounts?.close();
    await store.close();
  };
  const records = async (filter: AuditFilter): Promise<AuditRecord[]> => {
    const found: AuditRecord[] = [];
    for await (const record of new AuditReader(driver.db, keys).list(filter)) found.push(record);
    return found;
  };

  return {
    as: (claims) => testCaller({ runtime, streams, sweeper, errors, records }, claims),
    crashAt: (step, action) => crashes.crashAt(step, action, sweeper),
    audit: (task) => records({ taskId: task?.id }),
    close: () => (closing ??= close()),
  };
}

/**
 * `warden doctor`: checks everything that a server would read or connect to at startup. It does not serve, migrate or
 * lock anything.
 */

import { describeProblem } from "../core/config/file-error.js";
import { approvalOf, isApproval } from "../core/decision.js";
import { loadPolicy } from "../policy/load.js";
import type { Policy } from "../policy/policy.js";
import { allRules } from "../policy/rule.js";
import { findingsOf } from "../review/check/check.js";
import { type Config, expectationsOf, readConfig } from "../server/config.js";
import { loadAgent } from "../server/load-agent.js";
import type { Agent } from "../skill/agent.js";
import { checkBucket } from "./bucket.js";
import { checkCertificates } from "./certificates.js";
import { checkConnections } from "./connections.js";
import { checkToken } from "./exchange.js";
import { checkGroupClaims, checkIssuer, checkIssuerNames } from "./issuers.js";
import { checkForwarding, checkWebhookTunnels } from "./network.js";
import { checkRegistry } from "./registry.js";
import { type CheckResult, note, ok, problem, runCheck } from "./result.js";
import { checkStorage } from "./storage.js";

const maxNotes = 5;

/** A misspelled role in `notify` would leave its approvers unaware of their requests. */
function checkNotifiedRoles({ notify = [] }: Config, { source }: Policy): CheckResult[] {
  const asked = new Set(allRules(source).flatMap(({ unless }) => (isApproval(unless) ? approvalOf(unless).role : [])));
  return [...new Set(notify.map(({ role }) => role))]
    .filter((role) => !asked.has(role))
    .map((role) =>
      note(
        "notify",
        `No rule asks for approval:${role}, so nothing is sent for that role`,
        `Name a role that the policy asks for: ${[...asked].join(", ") || "it has none"}.`,
      ),
    );
}

async function checkAgentAndPolicy(
  config: Config,
): Promise<{ results: CheckResult[]; agent?: Agent; policy?: Policy }> {
  let agent: Agent | undefined;
  let policy: Policy | undefined;
  const load = async (): Promise<CheckResult[]> => {
    agent = await loadAgent(config.agent);
    return [ok("agent", `${agent.name} ${agent.version}: ${agent.skills.map(({ id }) => id).join(", ")}`)];
  };
  const review = async (): Promise<CheckResult[]> => {
    policy = await loadPolicy(config.policies, expectationsOf(config));
    const findings = findingsOf(policy, { agent }).map(describeProblem);
    const more = findings.length > maxNotes ? [`and ${findings.length - maxNotes} more`] : [];
    const listed = [...findings.slice(0, maxNotes), ...more].join("\n");
    const fine = ok("policies", `Loads, with the hash ${policy.hash.slice(0, 12)}`);
    const findingNotes = listed ? [note("policies", listed, "See `warden policy check --config` with this file.")] : [];
    return [fine, ...findingNotes, ...checkIssuerNames(config, policy), ...checkNotifiedRoles(config, policy)];
  };
  const results = [
    ...(await runCheck("agent", load, "Correct the file, so that it loads and exports defineAgent({ … }) by default.", [
      [/cannot be read/, "Point `agent` at the agent's file."],
      [/Cannot find (package|module)/, "Install the agent's dependencies, or correct the import."],
    ])),
    ...(await runCheck("policies", review, "Correct these rows. `warden policy check` reports them too.", [
      [/no such policy folder|cannot be read/, "Point `policies` at a folder that has all four .csv files."],
    ])),
  ];
  return { results, agent, policy };
}

function checkListen({ listen: { grpc, https } }: Config): CheckResult[] {
  if (grpc !== https || grpc.endsWith(":0")) return [];
  return [problem("listen", `gRPC and HTTPS would both listen on ${grpc}`, "Give each a port of its own.")];
}

/** Throws if the configuration itself cannot be read. With a user's `token`, it also tries to exchange it. */
export async function runDoctor(configFile: string, { token }: { token?: string } = {}): Promise<CheckResult[]> {
  const config = readConfig(configFile);
  // Load before the network checks start. Loading blocks the thread, which would use up their timeouts.
  const certificates = await checkCertificates(config);
  const { results, agent, policy } = await checkAgentAndPolicy(config);
  const { user, results: aboutToken = [] } = token === undefined ? {} : await checkToken(token, config, policy);
  const reached = await Promise.all([
    checkStorage(config, agent?.name),
    config.files ? checkBucket(config.files) : [],
    ...Object.entries(config.issuers).map(([name, settings]) => checkIssuer(name, settings)),
    policy && token === undefined ? checkGroupClaims(config, policy) : [],
    aboutToken,
    checkConnections(config),
    checkForwarding(config),
    checkWebhookTunnels(config),
    config.registry ? checkRegistry(config.registry, config, policy, user) : [],
  ]);
  return [...checkListen(config), ...certificates, ...results, ...reached.flat()];
}

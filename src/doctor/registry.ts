/** Checks the registry entries and cards of the agents that this agent may call. They are sent no token. */
import { readRegistry } from "../client/registry.js";
import { readCertificates } from "../identity/pem-file.js";
import { ServerTls } from "../identity/server-tls.js";
import type { Policy } from "../policy/policy.js";
import type { RegisteredAgent } from "../runtime/delegation/registered-agents.js";
import type { Config } from "../server/config.js";
import { openCallees } from "../server/open-callees.js";
import { silentTelemetry } from "../telemetry/telemetry.js";
import { allowsUse, expiryWarningMs } from "./certificates.js";
import { checkTokenEndpoints, tryExchange, type User } from "./exchange.js";
import { proxyFixes, requireTunnel } from "./network.js";
import { type CheckResult, note, ok, problem, runCheck } from "./result.js";

function checkPeer({ entry, connection }: RegisteredAgent): Promise<CheckResult[]> {
  const { name, url, retires, team, contact } = entry;
  const check = `registry.${name}`;
  const replace = `Ask ${team} (${contact}) what replaces it, then change or remove the entry.`;
  const work = async (): Promise<CheckResult[]> => {
    const routes = await connection.routes();
    // A proxy that passes the card's port may still refuse that of gRPC.
    await Promise.all(routes.map((route) => requireTunnel(route.url)));
    const bindings = routes.map(({ binding, version }) =>
      version === "1.0" ? binding : `${binding} (A2A ${version})`,
    );
    const { capabilities } = (await connection.describe()).card;
    const missing = capabilities?.extensions.filter(
      ({ uri, required }) => required && !entry.extensions?.includes(uri),
    );
    if (missing?.length) {
      const fix = "Read what each asks of a caller, then list it in the entry's extensions.";
      return [problem(check, `${url} requires the extension ${missing.map(({ uri }) => uri).join(" and ")}`, fix)];
    }
    if (retires && retires.getTime() - Date.now() < expiryWarningMs) {
      return [problem(check, `${url} retires on ${retires.toISOString()}`, replace)];
    }
    return [ok(check, `${url} has a card that offers ${bindings.join(", ")}`)];
  };
  return runCheck(check, work, `Check the entry's url, ca, workload and signer with ${team} (${contact}).`, [
    ...proxyFixes,
    [/was retired/, replace],
  ]);
}

function callingCertificate({ calls, tls }: Config): CheckResult[] {
  const { cert } = calls.certificate ?? tls ?? {};
  if (!cert || allowsUse(readCertificates(cert)[0], "clientAuth")) return [];
  const fix = "Get one with the extended key usage clientAuth, or name another in calls.certificate.";
  return [problem("calls.certificate", `${cert} is not for clients, so other agents would refuse it`, fix)];
}

export function checkRegistry(
  file: string,
  config: Config,
  policy: Policy | undefined,
  user?: User,
): Promise<CheckResult[]> {
  const telemetry = silentTelemetry();
  const work = async (): Promise<CheckResult[]> => {
    const names = [...readRegistry(file).keys()];
    if (!policy) return [note("registry", "Its agents were not tried", "Run this again once the policy loads.")];
    const own = new ServerTls(config.tls, telemetry);
    // Nothing is served, so stop watching the certificate files.
    own.close();
    const { callees, exchanges, close } = openCallees(file, config, policy, own, telemetry);
    const listed = names.map((each) => callees.find(each) as RegisteredAgent);
    const results = await Promise.all([
      ...listed.map(checkPeer),
      ...(user
        ? listed.map((callee) => tryExchange(callee, callees, user))
        : [
            checkTokenEndpoints(
              config,
              listed.map(({ entry }) => entry),
              exchanges,
            ),
          ]),
    ]).finally(close);
    const isMutual = listed.some(({ entry }) => /^https:/i.test(entry.url));
    return [
      ok("registry", `Agents: ${listed.length}`),
      ...(isMutual ? callingCertificate(config) : []),
      ...results.flat(),
    ];
  };
  return runCheck("registry", work, "Correct that file.", [
    [/cannot be read/, "Put the file there, or correct its path."],
  ]);
}

/** Checks that each connection's provider can be discovered. It sends no secret, and asks for no token. */

import { OAuthProvider } from "../connections/oauth-provider.js";
import type { Config } from "../server/config.js";
import { type CheckResult, ok, runCheck } from "./result.js";

const fix = "Check its `url` and `ca`, and that this machine can reach it. If it has no discovery, give `endpoints`.";

export async function checkConnections({ connections = {}, issuers, console }: Config): Promise<CheckResult[]> {
  const checks = Object.entries(connections).map(([name, settings]) => {
    const check = `connections.${name}`;
    const work = async (): Promise<CheckResult[]> => {
      const provider = new OAuthProvider(name, settings, issuers);
      await provider.discover().finally(() => provider.close());
      const found = settings.endpoints ? "Has its endpoints given by hand" : "Is discovered";
      return [ok(check, `${found}. Its redirect URI is ${console?.url}/connections/${name}/callback`)];
    };
    return runCheck(check, work, fix);
  });
  return (await Promise.all(checks)).flat();
}

/** Checks the proxies: those that name callers, and the one that outgoing calls go through. */
import { Trust } from "../identity/trust.js";
import { inRanges } from "../network/addresses.js";
import { proxyFor } from "../network/proxy.js";
import { dialProxy, openTunnel } from "../network/tunnel.js";
import type { Config } from "../server/config.js";
import { type CheckResult, type Fixes, note, ok, problem, runCheck } from "./result.js";

/** These go before any other fix, because the cause of a proxy's failure can read like the server's own. */
export const proxyFixes: Fixes = [
  [/HTTPS?_PROXY must be/, "Correct the variable, as in http://user:password@proxy.acme.test:3128."],
  [/the proxy .* status 407/, "Put the proxy's user name and password in HTTPS_PROXY."],
  [/the proxy .* status \d+/, "Have the proxy allow this host and port, or list the host in NO_PROXY."],
  [/the proxy .*wrong version number/, "The proxy does not speak TLS itself, so begin HTTPS_PROXY with http://."],
  [/the proxy .*(certificate|altnames)/, "Name the CA of the proxy's own certificate in NODE_EXTRA_CA_CERTS."],
  [/the proxy /, "Check HTTPS_PROXY, and that this machine can reach the proxy."],
];

/** Throws if calls to this URL go through a proxy, and the proxy gives no tunnel to it. Nothing is sent through it. */
export async function requireTunnel(url: URL): Promise<void> {
  const proxy = proxyFor(url);
  if (proxy && url.protocol === "https:") (await openTunnel(dialProxy(proxy), proxy, url)).destroy();
}

/** Asks the proxy for a tunnel to each origin that webhooks may go to. A wildcard names no host to try. */
export async function checkWebhookTunnels({ push }: Config): Promise<CheckResult[]> {
  const tryOrigin = (origin: string): Promise<CheckResult[]> =>
    runCheck("push.allow", () => requireTunnel(new URL(origin)).then(() => []), "Check HTTPS_PROXY.", proxyFixes);
  return (await Promise.all((push?.allow ?? []).filter((origin) => !origin.includes("*")).map(tryOrigin))).flat();
}

function checkSidecar({ identity: { header, sidecarAddresses } }: Config): CheckResult {
  const check = "identity.sidecarAddresses";
  const wide = sidecarAddresses?.find((range) => {
    const [address = "", bits = "128"] = range.split("/");
    const isLoopbackRange = inRanges(["127.0.0.0/8"])(address) && Number(bits) >= 8;
    return !isLoopbackRange && Number(bits) < (address.includes(":") ? 128 : 32);
  });
  if (wide)
    return note(check, `Every host in ${wide} can name any workload`, "List only the address that the sidecar has.");
  if (header === "l5d-client-id" && !sidecarAddresses)
    return note(
      check,
      "Only loopback may call, and Linkerd calls from the pod's address",
      "List the pod's IP address.",
    );
  return ok(check, `Calls are taken without TLS from ${sidecarAddresses?.join(", ") ?? "loopback"}`);
}

export function checkForwarding(config: Config): Promise<CheckResult[]> {
  const { forwardedBy, header = "x-forwarded-client-cert" } = config.identity;
  const check = "identity.forwardedBy";
  const work = (): CheckResult[] => {
    if (forwardedBy === undefined) return [];
    if (forwardedBy === "sidecar") return [checkSidecar(config)];
    const { domains } = new Trust(config.tls?.clientCa ?? [], undefined);
    return forwardedBy.map((name) =>
      domains.rootsFor(name).length > 0
        ? ok(check, `${name} may name its callers in ${header}`)
        : problem(
            check,
            `No client CA may speak for ${name}, so it could never connect`,
            "Add its CA to tls.clientCa.",
          ),
    );
  };
  return runCheck(check, work, "Correct tls.clientCa first.");
}

/** Wires the parts together, and takes them apart in the opposite order. */

import type { ConsoleAdditions } from "../console/console.js";
import { Closers } from "../core/closers.js";
import { messageOf } from "../core/errors.js";
import { backgroundDelay } from "../core/time/clock.js";
import { repeat } from "../core/time/repeat.js";
import { Identity } from "../identity/identity.js";
import { LivePolicy } from "../policy/live-policy.js";
import { filesPath } from "../protocol/files.js";
import { Sweeper } from "../runtime/recovery/sweeper.js";
import { Runtime } from "../runtime/runtime.js";
import { startCompactor } from "../runtime/upkeep/compactor.js";
import { sweepFiles } from "../runtime/upkeep/file-sweeper.js";
import { enforceRetention } from "../runtime/upkeep/retention.js";
import { followStoreKeys } from "../runtime/upkeep/store-keys.js";
import { Cards } from "../service/card.js";
import type { Addresses } from "../service/card-content.js";
import { Gateway } from "../service/gateway.js";
import { Streams } from "../service/streams.js";
import { Notifier } from "../service/webhooks/notifier.js";
import { Webhooks } from "../service/webhooks/webhooks.js";
import type { Agent } from "../skill/agent.js";
import { containExceptions } from "../skill/scope.js";
import type { FaultPoints } from "../store/fault-points.js";
import { openKeys } from "../store/keys/keys.js";
import { Store } from "../store/store.js";
import { withSafeErrors } from "../telemetry/log.js";
import { Metrics, reportLoad } from "../telemetry/metrics.js";
import { startTelemetry } from "../telemetry/start.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { listenGrpc } from "../transport/grpc/server.js";
import { listenHttps } from "../transport/http/server.js";
import type { Listener } from "../transport/listener.js";
import { type Config, expectationsOf } from "./config.js";
import { loadAgent } from "./load-agent.js";
import type { StandInFor } from "./open-accounts.js";
import { published, requireDialable } from "./published.js";

export interface ServerOptions {
  /** The agent to serve, instead of the file that the configuration names. */
  readonly agent?: Agent;
  /** The tracer, meter and logger to use. By default the server sets up OpenTelemetry itself and logs to standard error. */
  readonly telemetry?: Telemetry;
  /** Hooks that the server's own tests use to make the store fail or wait. */
  readonly faults?: FaultPoints;
}

/** A server that `startServer` has started. */
export interface RunningServer {
  /** The addresses on the card. */
  readonly addresses: Addresses;
  /** The ports that were bound, for a configuration that asks for port 0. */
  readonly ports: { readonly grpc: number; readonly https: number };
  /** Lets running steps finish for up to `limits.drainSeconds`, hands over unfinished tasks, and releases all resources. */
  close(): Promise<void>;
}

type Defer = Closers["defer"];

const lastAnswersMs = 5000;

/** `console` is what `warden dev` adds to the console, and `standIn` is what it puts behind each connection. */
type InternalOptions = ServerOptions & { readonly console?: ConsoleAdditions; readonly standIn?: StandInFor };

export async function serve(config: Config, options: InternalOptions = {}): Promise<RunningServer> {
  const { defer, close } = new Closers();
  try {
    return { ...(await assemble(config, options, defer)), close };
  } catch (error) {
    // The error that stopped the start is the one to report.
    await close().catch(() => {});
    throw error;
  }
}

async function assemble(config: Config, options: InternalOptions, defer: Defer): Promise<Omit<RunningServer, "close">> {
  const { limits } = config;
  requireDialable(config);
  const agent = options.agent ?? (await loadAgent(config.agent));
  let telemetry = options.telemetry && { ...options.telemetry, log: withSafeErrors(options.telemetry.log) };
  if (!telemetry) {
    const started = await startTelemetry(agent);
    defer(started.close);
    telemetry = started;
  }
  const policies = await LivePolicy.open(config.policies, expectationsOf(config), telemetry);
  defer(() => policies.close());
  const identity = await Identity.open(config, telemetry);
  defer(() => identity.close());
  identity.keepClaims(policies.current.claimNames);
  policies.onChange(() => identity.keepClaims(policies.current.claimNames));
  const keys = openKeys(config.keys);
  const store = await Store.open(config.store, {
    keys,
    owner: { name: agent.name, renamedFrom: config.renamedFrom },
    blockedSeconds: limits.blockedSeconds,
    telemetry,
    faults: options.faults,
    files: config.files,
  });
  defer(() => store.close());

  const calling = config.registry
    ? (await import("./open-callees.js")).openCallees(
        config.registry,
        config,
        policies.current,
        identity.tls,
        telemetry,
      )
    : undefined;
  defer(() => calling?.close());

  const accounts =
    Object.keys(config.connections ?? {}).length > 0
      ? (await import("./open-accounts.js")).openAccounts(config, { store, telemetry }, identity, options.standIn)
      : undefined;
  defer(() => accounts?.close());

  const metrics = new Metrics(telemetry.meter, agent.skills);
  const host = {
    agent,
    policies,
    store,
    limits,
    telemetry,
    metrics,
    callees: calling?.callees,
    accounts,
    consoleUrl: config.console?.url,
  };
  defer(containExceptions());
  const runtime = new Runtime(host);
  const streams = new Streams(host);
  defer(
    reportLoad(telemetry.meter, () => ({
      streams: streams.size,
      tasks: runtime.capacity.running,
      writes: store.queueDepth,
      bytes: runtime.capacity.memory.bytes,
    })),
  );
  const cards = new Cards(host, config);
  defer(cards.close);
  const webhooks = config.push && new Webhooks(host, { settings: config.push, keys });
  defer(() => webhooks?.close());
  const notifier = config.notify && new Notifier(host, config.notify);
  defer(() => notifier?.close());
  const gateway = new Gateway({ runtime, streams, cards, webhooks }, identity);
  defer(() => gateway.close());

  let storeAnswers = true;
  const ready = (): boolean => storeAnswers && store.responds && identity.ready && !runtime.draining;
  const grpc = await bind(config.listen.grpc, (address) => listenGrpc(address, gateway, identity, limits), defer);
  const https = await bind(
    config.listen.https,
    (address) => listenHttps(address, { gateway, cards, identity, limits, telemetry, ready }),
    defer,
  );
  if (config.console) {
    const { listenConsole } = await import("../console/console.js");
    const parts = { runtime, streams, gateway, identity, issuers: config.issuers };
    const all = { ...parts, settings: config.console, additions: options.console };
    await bind(config.console.listen, () => listenConsole(all, defer), defer);
  }
  const ports = { grpc: grpc.port, https: https.port };
  cards.addresses = published(config, ports);
  store.files.publishAt(cards.addresses.https + filesPath);
  const probe = async (): Promise<void> => {
    storeAnswers = await store.answers();
  };
  defer(repeat(500, probe, () => {}));
  grpc.setServing(ready());
  defer(
    repeat(
      250,
      async () => grpc.setServing(ready()),
      () => {},
    ),
  );

  defer(startCompactor(host));
  defer(sweepFiles(host));
  defer(followStoreKeys(host, config.keys));
  if (config.retention) defer(enforceRetention(host, config.retention));
  const sweeper = new Sweeper(runtime);
  defer(async () => {
    const drained = runtime.drain(limits.drainSeconds);
    grpc.setServing(false);
    await Promise.all([drained, sweeper.stop()]);
    streams.close();
  });
  telemetry.log.info(
    { ...cards.addresses, console: config.console?.url, ports, policyHash: policies.current.hash },
    `${agent.name} is listening`,
  );
  return { addresses: cards.addresses, ports };
}

async function bind<Bound extends Listener>(
  address: string,
  listen: (address: string) => Promise<Bound>,
  defer: Defer,
): Promise<Bound> {
  const listener = await listen(address).catch((error) => {
    throw new Error(`Cannot listen on ${address}: ${messageOf(error)}`);
  });
  defer(async () => {
    await Promise.race([listener.finish(), backgroundDelay(lastAnswersMs)]);
    listener.cut();
  });
  return listener;
}

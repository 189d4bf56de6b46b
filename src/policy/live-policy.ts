import { join } from "node:path";
import type { Counter } from "@opentelemetry/api";
import { watchFiles } from "../core/config/watch-files.js";
import { messageOf } from "../core/errors.js";
import { backgroundDelay, clock, every } from "../core/time/clock.js";
import { attribute } from "../telemetry/names.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { PolicyExpectations } from "./expectations.js";
import { type PolicyFiles, policyFileNames, readPolicyFiles, sameFiles, UnreadablePolicy } from "./files.js";
import { policyFrom } from "./load.js";
import type { Policy } from "./policy.js";
import { reloadPolicy } from "./reload.js";

/**
 * How long to wait before applying a change that may widen access. A writer that pauses between rows or files leaves a
 * valid policy that may lack a deny. Together with the watcher's own 250 ms, this gives the writer one second to
 * continue.
 */
const confirmMs = 750;
const retryMs = 500;
/** How often to look whether a date in a condition has passed. One long timer would miss a change of the system's date. */
const datePollMs = 250;

/** Holds the policy of a folder, and reloads it when the files change. A change is applied completely or not at all. */
export class LivePolicy {
  readonly #folder: string;
  readonly #expectations: PolicyExpectations;
  readonly #log: Telemetry["log"];
  readonly #reloads: Counter;
  readonly #listeners = new Set<() => void>();
  readonly #stopWatching: () => void;
  #stopWatchingDates: (() => void) | undefined;
  #current!: Policy;
  #files!: PolicyFiles;
  /** Incremented on each change and on close, so that an outdated reload can see that it must not apply its result. */
  #version = 0;

  static async open(folder: string, expectations: PolicyExpectations, telemetry: Telemetry): Promise<LivePolicy> {
    const live = new LivePolicy(folder, expectations, telemetry);
    try {
      live.#files = readPolicyFiles(folder);
      live.#use(await policyFrom(live.#files, folder, expectations));
      return live;
    } catch (error) {
      live.close();
      throw error;
    }
  }

  private constructor(folder: string, expectations: PolicyExpectations, { log, meter }: Telemetry) {
    this.#folder = folder;
    this.#expectations = expectations;
    this.#log = log;
    this.#reloads = meter.createCounter("warden.policy.reloads", {
      description: "Changes to the policy files, by whether they were applied or refused",
    });
    const paths = policyFileNames.map((name) => join(folder, name));
    this.#stopWatching = watchFiles(paths, () => void this.#reload(++this.#version));
  }

  get current(): Policy {
    if (this.#current.hasDates) this.#current = this.#current.at(clock.now());
    return this.#current;
  }

  /** Calls `listener` after each new policy is applied or one of its dates passes. Returns a function to stop that. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  close(): void {
    this.#version++;
    this.#stopWatching();
    this.#stopWatchingDates?.();
  }

  async #reload(version: number, retrying = false): Promise<void> {
    const confirmed = backgroundDelay(confirmMs);
    try {
      const files = readPolicyFiles(this.#folder);
      const job = { folder: this.#folder, expectations: this.#expectations, files, previous: this.#files };
      const { policy, narrows } = await reloadPolicy(job);
      if (!narrows) await confirmed;
      // If the files have changed again, the watcher will start another reload.
      if (version === this.#version && (narrows || sameFiles(files, readPolicyFiles(this.#folder))))
        this.#swap(policy, files);
    } catch (error) {
      const unread = error instanceof UnreadablePolicy;
      if (!(retrying && unread)) this.#refuse(error);
      if (!unread) return;
      // Reading can fail without a change to the files (no free file descriptor, say), so the watcher would not retry.
      await backgroundDelay(retryMs);
      if (version === this.#version) void this.#reload(version, true);
    }
  }

  #refuse(error: unknown): void {
    this.#reloads.add(1, { [attribute.outcome]: "refused" });
    const details = { policyHash: this.#current.hash, problems: messageOf(error).split("\n", 20) };
    this.#log.error(details, "The changed policy was refused; the last good one stays in force");
  }

  #swap(next: Policy, files: PolicyFiles): void {
    this.#files = files;
    this.#use(next);
    this.#reloads.add(1, { [attribute.outcome]: "applied" });
    this.#log.info({ policyHash: next.hash }, "The changed policy is in force");
    this.#notify();
  }

  #use(policy: Policy): void {
    this.#current = policy;
    let announced = policy;
    const poll = (): void => {
      if (announced === this.current) return;
      announced = this.current;
      this.#log.info({ policyHash: announced.hash }, "A date in the policy has passed");
      this.#notify();
    };
    this.#stopWatchingDates?.();
    this.#stopWatchingDates = policy.hasDates ? every(datePollMs, poll, true) : undefined;
  }

  #notify(): void {
    for (const listener of [...this.#listeners]) {
      try {
        listener();
      } catch (error) {
        this.#log.error({ err: error }, "A listener failed on a policy change");
      }
    }
  }
}

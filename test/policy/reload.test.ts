import { appendFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { LivePolicy } from "../../src/policy/live-policy.js";
import { reloadPolicy } from "../../src/policy/reload.js";
import { advance, freeze } from "../support/clock.js";
import { folder } from "../support/folder.js";
import { callerOf, legal, policyFiles, policyOf, reading, sam } from "../support/policy.js";
import { quietTelemetry } from "../support/telemetry.js";

/** For a file, how many more reads of it fail. */
const failingReads = vi.hoisted(() => new Map<string, number>());
vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  const readFileSync = (file, options) => {
    const left = failingReads.get(file);
    if (!left) return fs.readFileSync(file, options);
    failingReads.set(file, left - 1);
    throw new Error("EMFILE: too many open files");
  };
  return { ...fs, readFileSync };
});

vi.mock("../../src/policy/reload.js", { spy: true });

async function open(path: string) {
  const reloads: string[] = [];
  const counter = (name) => ({ add: (_, { "warden.outcome": outcome }) => reloads.push(`${name} ${outcome}`) });
  const telemetry = { ...quietTelemetry(), meter: { createCounter: counter } as any };
  const live = await LivePolicy.open(path, { workloads: true, users: true, issuers: ["corp"] }, telemetry);
  const seen: any[] = [];
  live.onChange(() => seen.push(live.current));
  onTestFinished(() => live.close());
  return { live, seen, reloads, logs: telemetry.logs };
}

/** A writer's pause of 800 ms, in which the watcher notices the change and the half-written files are loaded. */
async function stall() {
  for (const ms of [250, 250, 300]) advance(ms);
  await vi.mocked(reloadPolicy).mock.results.at(-1)?.value;
}

/** Moves time on until the condition holds. */
const eventually = (read: () => unknown) =>
  expect.poll(() => {
    advance(250);
    return read();
  });

beforeEach(freeze);

const denyReviews = "p, *, *, *, review-*, deny, -\n";

describe("a live policy", () => {
  test("keeps the last good files through a broken change, and recovers", async () => {
    const path = folder(policyFiles(legal));
    const { live, reloads, logs } = await open(path);
    appendFileSync(join(path, "skills.csv"), denyReviews.replace("deny", "Deny"));
    await eventually(() => reloads).toEqual(["warden.policy.reloads refused"]);
    expect(logs.at(-1).problems).toEqual([expect.stringContaining('skills.csv:4: effect "Deny"')]);
    expect(live.current.skill(sam, "review-nda").outcome).toBe("allow");

    writeFileSync(join(path, "skills.csv"), legal.skills + denyReviews);
    await eventually(() => live.current.skill(sam, "review-nda").outcome).toBe("deny");
    expect(reloads.at(-1)).toBe("warden.policy.reloads applied");
  });

  test("reads again, unprompted, after files could not be read", async () => {
    const path = folder(policyFiles(legal));
    const { live, reloads } = await open(path);
    failingReads.set(join(path, "data.csv"), 2);
    appendFileSync(join(path, "skills.csv"), denyReviews);
    await eventually(() => live.current.skill(sam, "review-nda").outcome).toBe("deny");
    expect(reloads).toEqual(["warden.policy.reloads refused", "warden.policy.reloads applied"]);
  });

  test("follows a swapped symlink, with all files at once", async () => {
    const next = { skills: denyReviews, data: "", roles: "g, group:corp/a, role:b, *" };
    const path = folder();
    symlinkSync(folder(policyFiles(legal)), join(path, "..data"));
    for (const name of Object.keys(policyFiles({}))) symlinkSync(join("..data", name), join(path, name));
    const { seen } = await open(path);
    symlinkSync(folder(policyFiles(next)), join(path, "..next"));
    renameSync(join(path, "..next"), join(path, "..data"));
    await eventually(() => seen.map(({ hash }) => hash)).toEqual([(await policyOf(next)).hash]);
  });

  test("does not apply a file whose writer stalls before the denies", async () => {
    const path = folder(policyFiles(legal));
    const { seen } = await open(path);
    const cut = legal.data.lastIndexOf("p, *");
    writeFileSync(join(path, "data.csv"), legal.data.slice(0, cut));
    await stall();
    appendFileSync(join(path, "data.csv"), legal.data.slice(cut));
    await eventually(() => seen.length).toBeGreaterThan(0);
    expect(seen.map((policy) => policy.data(sam, reading("contracts/hr/1")).outcome)).toEqual(["deny"]);
  });

  test("does not apply a new allow before the role link that limits it", async () => {
    const path = folder(policyFiles(legal));
    const { seen } = await open(path);
    appendFileSync(join(path, "skills.csv"), "p, acme, *, role:sales, sign, allow, -\n");
    await stall();
    appendFileSync(join(path, "roles.csv"), "g, user:corp/sam, role:contractors, acme\n");
    await eventually(() => seen.length).toBeGreaterThan(0);
    expect(seen.map((policy) => policy.skill(sam, "sign").rules)).toEqual([["skills.csv:3"]]);
  });

  test("refuses an emptied roles file, which would lift a deny", async () => {
    const path = folder(policyFiles({ ...legal, skills: `${legal.skills}p, acme, *, *, sign, allow, -` }));
    const { live, reloads } = await open(path);
    writeFileSync(join(path, "roles.csv"), "");
    await eventually(() => reloads).toEqual(["warden.policy.reloads refused"]);
    expect(live.current.skill(callerOf({ groups: ["group:corp/temps"] }), "sign").outcome).toBe("deny");
  });

  test("tells every listener, though one fails, and none after it is closed", async () => {
    const path = folder(policyFiles(legal));
    const { live } = await open(path);
    const calls: string[] = [];
    live.onChange(() => calls.push("removed"))();
    live.onChange(() => expect.unreachable());
    live.onChange(() => calls.push("kept"));
    appendFileSync(join(path, "skills.csv"), denyReviews);
    await eventually(() => calls).toEqual(["kept"]);
    live.close();
    // Another policy on the same files shows when the change has been noticed.
    const { seen } = await open(path);
    appendFileSync(join(path, "skills.csv"), denyReviews);
    await eventually(() => seen.length).toBe(1);
    expect(calls).toEqual(["kept"]);
  });

  test("does not open on doubtful files", async () => {
    const path = folder(policyFiles({ skills: "p, *, *, user:okta/eve, *, deny, -" }));
    await expect(open(path)).rejects.toThrow('"okta" is not a configured issuer');
  });
});

/** Two processes of the built command on one PostgreSQL, with Chromium and oidc-provider. */
import { createHash } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { retireOldKeys } from "../../src/operator/retire-keys.js";
import { browserPath, expectAccessible, useBrowser } from "../support/browser.js";
import { artifactOf, stateOf, statusData } from "../support/caller.js";
import { projectRoot } from "../support/command.js";
import { createConsoleWorld } from "../support/console.js";
import { startDrive } from "../support/drive.js";
import { waitUntilSettled } from "../support/durable.js";
import { inProcess, operate } from "../support/operator.js";
import { sparePort } from "../support/ports.js";
import { hasPostgres, query, usePostgres } from "../support/postgres.js";
import { policy } from "../support/site.js";
import { latches } from "../support/skills.js";

const postgres = await usePostgres();
const world = await createConsoleWorld({ sam: {}, pia: {}, ray: {} });
const drive = await startDrive(world.pki, [`${world.urls[0]}/connections/drive/callback`]);
const newPage = useBrowser();
const held = latches();
const never = (_after?: unknown) => new Promise(() => {});

/** The test holds refreshes open for as long as a slow machine needs, so a request to the provider must not time out. */
const agent = `${readFileSync(join(projectRoot, "test/agents/accounts.js"), "utf8")}
const { timeout } = AbortSignal;
AbortSignal.timeout = (ms) => timeout(ms === 10_000 ? 300_000 : ms);`;

const accountUsedBy = (task) =>
  drive.accountOf(
    drive.issued.find((token) => createHash("sha256").update(token).digest("hex") === artifactOf(task, "digest")) ?? "",
  );

async function connect(name: string) {
  const browser = world.visitor();
  const [start] = (await browser.signIn(name, "/connections/drive")).link(/\/start/);
  await browser.post((await browser.open(start)).url, { account: name });
}

test.skipIf(!hasPostgres || !browserPath)(
  "replicas refresh once, change keys together, and survive a crash in a refresh",
  { timeout: 300_000 },
  async () => {
    const store = await postgres.database();
    const siteWith = (console: object) =>
      world.site({
        data: `${policy.data}p, acme, *, *, connections/drive, use, public, allow, -\n`,
        files: { "agent.mjs": agent },
        config: { agent: "./agent.mjs", store, console, connections: { drive: drive.settings } },
      });
    // Each replica has its own copy of the keys, as it has when they are mounted from a secret.
    const [site, otherSite] = [siteWith(world.settings()), siteWith(world.settings(0, await sparePort()))];
    const keys = join(site.path, "data/keys");
    const shareKeys = () => cpSync(keys, join(otherSite.path, "data/keys"), { recursive: true });
    const lasting = await site.spawn();
    shareKeys();
    const doomed = await otherSite.spawn();

    drive.firstSeconds = 0;
    for (const name of ["ray", "sam", "pia"]) await connect(name);
    drive.firstSeconds = 600;

    drive.beforeAnswer = () => held.wait("refresh");
    const rays = await Promise.all([lasting, doomed].map((server) => server.as("ray")));
    const tasks = await Promise.all([...rays, ...rays].map((ray) => ray.start("read")));
    const askers = async () =>
      new Set((await site.audit()).filter(({ kind }) => kind === "authorize").map(({ taskId }) => taskId)).size;
    await expect.poll(askers, { timeout: 60_000 }).toBe(4);
    held.open("refresh");
    for (const task of tasks) expect(await accountUsedBy(await waitUntilSettled(rays[0], task))).toBe("ray");
    expect(drive.refreshes).toEqual(["ray"]);

    expect(await operate(site, "keys", "store", "rotate")).toMatchObject({ code: 0 });
    await expect(inProcess(site, (operator) => retireOldKeys(operator, keys, 0))).rejects.toThrow("Not every server");
    for (const ray of rays) expect(stateOf(await ray.send("read"))).toBe("COMPLETED");
    shareKeys();
    expect(await inProcess(site, (operator) => retireOldKeys(operator, keys, 60_000))).toBe(3);
    shareKeys();
    for (const ray of rays) expect(stateOf(await ray.send("read"))).toBe("COMPLETED");

    const [doomedSam, doomedPia] = [await doomed.as("sam"), await doomed.as("pia")];
    // The provider has replaced sam's refresh token when the replica dies, and has not yet read pia's.
    drive.beforeAnswer = () => never(held.open("replaced"));
    const sams = await doomedSam.start("read");
    await held.wait("replaced");
    drive.beforeRequest = () => never(held.open("sent"));
    const pias = await doomedPia.start("read");
    await held.wait("sent");
    drive.beforeAnswer = drive.beforeRequest = undefined;
    await doomed.stop();
    // This saves waiting for the lease to run out.
    await query(store, "update workers set lease_until = 0 where slot = 1");

    const [sam, pia] = [await lasting.as("sam"), await lasting.as("pia")];
    expect(await accountUsedBy(await waitUntilSettled(pia, pias, 120_000))).toBe("pia");
    const parked = statusData(await waitUntilSettled(sam, sams, 120_000));
    expect(parked.needs).toEqual(["connection:drive"]);

    const page = await newPage();
    await page.goto(parked.connectUrl);
    await page.getByLabel("User").fill("sam");
    await page.getByRole("button", { name: "Log in" }).click();
    await page.getByText("waits for this account").waitFor();
    await expectAccessible(page);
    await page.getByRole("link", { name: "Connect", exact: true }).click();
    await page.getByLabel("Account").fill("sam");
    await page.getByRole("button", { name: "Allow" }).click();
    await page.locator("#state").getByText("Completed").waitFor();
    const done = await sam.get(sams.id);
    expect(await accountUsedBy(done)).toBe("sam");

    await page.getByRole("link", { name: "Connections" }).click();
    await page.getByRole("link", { name: "drive" }).click();
    await page.getByRole("button", { name: "Disconnect" }).click();
    await page.getByText("its provider has revoked").waitFor();
    await expectAccessible(page);
    expect(await accountUsedBy(done)).toBeUndefined();
    expect(await operate(site, "audit", "verify")).toMatchObject({ code: 0 });
  },
);

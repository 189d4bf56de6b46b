import { describe, expect, test } from "vitest";
import { readConfig } from "../../src/server/config.js";
import { statusData } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { sparePort } from "../support/ports.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver } from "../support/receiver.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const [world, postgres, receiver] = await Promise.all([createWorld(), usePostgres(), startReceiver()]);
const agent = agentOf(
  skill("pay", (to, task) =>
    task.authorize({ resource: `payments/${to}`, action: "pay", classification: "public" }, { details: "canary" }),
  ),
);
const to = (role: string, path: string, rest = {}) => ({ role, url: receiver.origin + path, ...rest });
const idsAt = (path: string) => receiver.at(path).map(({ body }) => body.id);
const requestOf = (task, role = "counsel") => statusData(task).approvals.find((each) => each.role === role);

describe.each(storeKinds)("on %s", (kind) => {
  test("each receiver of a role hears of each request once, with its page and no content", async () => {
    const port = await sparePort();
    const path = (name: string) => `/${kind}/${name}`;
    const site = world.site({
      config: {
        store: await newStore(kind, postgres),
        console: {
          listen: `127.0.0.1:${port}`,
          url: `https://localhost:${port}`,
          issuer: "corp",
          client: { id: "console" },
        },
        notify: [
          to("counsel", path("chat")),
          to("counsel", path("mail"), { tenant: "acme" }),
          to("counsel", path("globex"), { tenant: "globex" }),
          to("finance", path("finance")),
        ],
      },
    });
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    const both = await sam.send("pay", "large/canary");
    await expect
      .poll(() => [idsAt(path("chat")), idsAt(path("finance"))])
      .toEqual([[requestOf(both).id], [requestOf(both, "finance").id]]);
    const [{ headers, body }] = receiver.at(path("chat"));
    const { id, url } = requestOf(both);
    expect(headers["content-type"]).toBe("application/json");
    expect(body).toEqual({
      id,
      role: "counsel",
      url,
      text: `A request to Test (pay) waits for approval by counsel. Review it at ${url}`,
    });

    // The task parks again with counsel's request still open. Notifications come in order, so a repeat would show.
    await (await server.as("fay", { groups: ["finance"] })).approve(requestOf(both, "finance").id);
    const next = requestOf(await sam.send("pay", "b")).id;
    await expect
      .poll(() => [idsAt(path("chat")), idsAt(path("mail"))])
      .toEqual([
        [id, next],
        [id, next],
      ]);
    expect(idsAt(path("globex"))).toEqual([]);
  });

  test("a notification outlasts a restart and goes to a corrected address, unless its request has closed", async () => {
    const [broken, mended] = [`/${kind}/broken-secret`, `/${kind}/mended`];
    receiver.answers.set(broken, () => 302);
    const store = await newStore(kind, postgres);
    const site = world.site({ config: { store, notify: [to("counsel", broken)] } });
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    const [closed, open] = [requestOf(await sam.send("pay", "a")).id, requestOf(await sam.send("pay", "b")).id];
    await expect.poll(() => idsAt(broken)).toContain(open);
    await (await server.as("cleo", counsel)).reject(closed);
    await server.close();
    expect(JSON.stringify(server.logs)).toContain("HTTP 302");
    expect(JSON.stringify(server.logs)).not.toContain("broken-secret");

    const again = world.site({ config: { store, keys: `${site.path}/data/keys`, notify: [to("counsel", mended)] } });
    moveDate(60_000);
    const [replica] = await Promise.all(Array.from({ length: kind === "postgres" ? 2 : 1 }, () => again.serve(agent)));
    await expect.poll(() => idsAt(mended)).toEqual([open]);
    const later = requestOf(await (await replica.as("sam")).send("pay", "c")).id;
    await expect.poll(() => idsAt(mended)).toEqual([open, later]);
    expect(idsAt("/elsewhere")).toEqual([]);
  });
});

test("a receiver that hangs holds up no other, and one that keeps failing is given up and audited", async () => {
  receiver.answers.set("/hangs", () => new Promise(() => {}));
  receiver.answers.set("/fails", () => 500);
  const notify = [to("counsel", "/hangs"), to("counsel", "/fails")];
  const site = world.site({ config: { notify, limits: { webhookAttempts: 2, webhookSeconds: 600 } } });
  const task = await (await (await site.serve(agent)).as("sam")).send("pay", "a");
  await expect
    .poll(async () => (await site.audit()).at(-1))
    .toMatchObject({ kind: "webhook", taskId: task.id, approvalId: requestOf(task).id });
  expect(idsAt("/fails")).toHaveLength(2);
  expect(receiver.at("/fails")[0].body.text).toContain("warden approvals list");
});

test.each([
  [{ role: "counsel", url: "http://chat.acme.test/secret" }, "or http:// on loopback"],
  [{ role: "counsel", url: "https://me:secret@chat.acme.test/" }, "no user name or password"],
  [{ role: "role:counsel", url: "https://chat.acme.test/secret" }, "bare name of one role"],
])("the configuration refuses %j, and does not quote the address", (entry, words) => {
  const read = () => readConfig(world.site({ config: { notify: [entry] } }).configFile);
  expect(read).toThrow(words);
  expect(read).not.toThrow("secret");
});

/** What only a database on the far side of a connection can do to the store. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { newId } from "../../../src/core/id.js";
import { RunWriter } from "../../../src/runtime/run/writer.js";
import { AuditReader } from "../../../src/store/audit/reader.js";
import { Conflict } from "../../../src/store/conflict.js";
import { openReadOnly } from "../../../src/store/location.js";
import { hasPostgres, password, query, usePostgres } from "../../support/postgres.js";
import { change, completed, entriesOf, keys, locationOf, openStore } from "../../support/store.js";

const postgres = await usePostgres();
const sam = { tenant: "acme", owner: "sam", skills: [] };

/** Stands between a store and its database. `meddle` gets what the store sends, and passes on what it likes. */
async function through(url: string, meddle: (bytes: Buffer, near: Socket, far: Socket) => void) {
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(Number(new URL(url).port), "127.0.0.1");
    sockets.push(near, far);
    far.on("error", () => {}).pipe(near);
    near.on("error", () => {}).on("data", (bytes) => meddle(bytes, near, far));
    near.on("end", () => far.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(new URL(url), { port: (server.address() as any).port }).href;
}

describe.skipIf(!hasPostgres)("PostgreSQL", () => {
  test("a commit outlasts a crash, though the database's default would not wait for the disk", async () => {
    const url = await postgres.database();
    const store = await openStore(url);
    const [first, second] = [change(["a"]), change(["b"])];
    await store.commit(first);
    await postgres.crash();
    await expect(store.commit(second)).rejects.toMatchObject({ reason: "UNAVAILABLE" });
    const refusal = await entriesOf(store, first.id).catch((error) => error);
    expect(refusal).toMatchObject({ reason: "UNAVAILABLE" });
    await postgres.start();
    expect(await entriesOf(store, first.id)).toEqual(["a"]);
    await store.commit(second);
    expect(inspect([refusal, store.logs], { depth: 20 })).not.toContain(password);
  });

  test("replicas that start together migrate once, and of their rival writes one wins", async () => {
    const url = await postgres.database();
    const stores = await Promise.all([1, 2, 3, 4].map(() => openStore(url)));
    expect(stores.map(({ replica }) => replica.slot).sort()).toEqual([0, 1, 2, 3]);
    const ids = Array.from({ length: 200 }, newId);
    const results = await Promise.all(
      stores.flatMap((store, n) =>
        (n % 2 ? ids : ids.toReversed()).map((id) =>
          store.commit(change([`${n}`], n < 2 ? { id } : { id, messageKey: id })).catch((error) => error),
        ),
      ),
    );
    expect(results.filter((result) => !(result instanceof Conflict))).toEqual(Array(200).fill(undefined));
    expect(await stores[0].lists.total(sam, { states: [completed] })).toBe(200);

    await Promise.all(
      stores.map((store) => store.commit({ queries: store.expiry.remove(ids.slice(50), store.replica.slot) })),
    );
    expect(await stores[0].lists.total(sam, { states: [completed] })).toBe(50);
    const audit = new AuditReader(await openReadOnly(locationOf(url)), keys);
    expect(await audit.verify().finally(() => audit.close())).toMatchObject({ records: 200, problems: [] });
  });

  test("a run whose commit went through unacknowledged goes on, and nothing is written twice", async () => {
    let armed = false;
    const url = await through(await postgres.database(), (bytes, near, far) => {
      far.write(bytes);
      if (!armed || !bytes.includes("commit\0")) return;
      armed = false;
      near.destroy();
    });
    const store = await openStore(url);
    const write = change(["a"]);
    const heard: string[] = [];
    store.feed.follow(
      write.id,
      { seq: 0, writer: 0 },
      { receive: () => heard.push("event"), broken: () => heard.push("broken") },
    );
    const listener = { stalled: () => heard.push("stalled"), lost: () => heard.push("lost") };
    armed = true;
    await new RunWriter(store, { take: () => write, markCommitted() {} } as any, listener).flush();
    await expect.poll(() => [armed, heard]).toEqual([false, ["event"]]);
    expect(await query(url, "select count(*)::int as n from audit")).toEqual([{ n: 1 }]);
  });

  test("a replica that stops in the middle of a statement loses its locks", async () => {
    const url = await postgres.database();
    const stuck = new Set<Socket>();
    const frozen = await openStore(
      await through(url, (bytes, near, far) => {
        if (stuck.has(near)) return;
        const cut = bytes.indexOf("stop here");
        far.write(cut < 0 ? bytes : bytes.subarray(0, cut));
        if (cut >= 0) stuck.add(near);
      }),
    );
    const other = await openStore(url);
    const halfSent = frozen.commit(change(["stop here"], { messageKey: "contested" })).catch((error) => error);
    await expect.poll(() => stuck.size).toBe(1);
    await other.commit(change(["b"], { messageKey: "contested" }));
    expect(await halfSent).toMatchObject({ reason: "UNAVAILABLE" });
  });

  test("a value that cannot be stored fails its own write alone", async () => {
    const store = await openStore(await postgres.database());
    const writes = [change(["a"]), change(["b"], { tenant: randomBytes(3000).toString("base64") }), change(["c"])];
    const results = await Promise.allSettled(writes.map((write) => store.commit(write)));
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  });

  test("a database that cannot be used is named as the cause, without the password", async () => {
    const url = await postgres.database("encoding 'LATIN1' template template0");
    const causes = {
      [url]: /encoding is LATIN1/,
      [`${url}x`]: /does not exist/,
      [url.replace(password, `${password}x`)]: /password authentication failed/,
      [url.replace(password, `${password}/#`)]: /Percent-encode the password/,
    };
    for (const [each, cause] of Object.entries(causes)) {
      const error = await openStore(each).catch((thrown) => thrown);
      expect(error.message).toMatch(cause);
      expect(inspect(error, { depth: 20 })).not.toContain(password);
    }
  });
});

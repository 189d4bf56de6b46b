/** PostgreSQL over TLS, as docs/postgresql.md sets it up. */
import { describe, expect, test } from "vitest";
import { stateOf } from "../../support/caller.js";
import { createPki } from "../../support/pki.js";
import { hasPostgres, password, query, usePostgres } from "../../support/postgres.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const postgres = await usePostgres();
const [world, databases] = [await createWorld(), await createPki("Database CA")];
const agent = agentOf(skill("idle", () => {}));

/** A new database, on a server that presents this certificate from now on, or speaks no TLS. */
async function databaseWith(certificate?: { cert: string; key: string }) {
  await postgres.useCertificate(certificate);
  return postgres.database();
}

const siteOn = (url: string, caFile: string) =>
  world.site({ config: { store: `${url}?sslmode=verify-full&sslrootcert=${caFile}` } });

describe.skipIf(!hasPostgres)("sslmode=verify-full", () => {
  test("serves tasks and the audit log, with every connection encrypted", async () => {
    const url = await databaseWith(databases.server);
    const site = siteOn(url, databases.caFile);
    const server = await site.serve(agent);
    const task = await (await server.as("sam")).send("idle");
    expect(stateOf(task)).toBe("COMPLETED");
    expect(await site.audit({ taskId: task.id })).toMatchObject([{ kind: "invoke" }]);
    const own = "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = $1";
    expect(await query(url, own, ["a2a-warden"])).toEqual([{ ssl: true }]);
    await server.close();
  });

  test.each([
    ["another CA", () => world.pki.server, /unable to verify/],
    ["another name", () => databases.issue({ commonName: "db.acme.test", uses: ["serverAuth"] }), /does not match/],
    ["no TLS", () => undefined, /does not support SSL/],
  ])("stops the start at a database with %s", async (_name, certificate, words) => {
    const site = siteOn(await databaseWith(await certificate()), databases.caFile);
    const { message } = await site.serve(agent).catch((error) => error);
    expect(message).toMatch(words);
    expect(message).not.toContain(password);
  });
});

/** `warden doctor` names the true cause of each way in which a PostgreSQL address fails. */
import { describe, expect, test } from "vitest";
import { checkStorage } from "../../src/doctor/storage.js";
import type { Config } from "../../src/server/config.js";
import { folder } from "../support/folder.js";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.js";
import { createPki } from "../support/pki.js";
import { hasPostgres, password, query, usePostgres } from "../support/postgres.js";
import { startProxy } from "../support/proxy.js";
import { openStore } from "../support/store.js";

const postgres = await usePostgres();
const [ours, other] = await Promise.all([createPki("Database CA"), createPki("Another CA")]);

async function report(url: string) {
  const results = await checkStorage({ store: { kind: "postgres", url }, keys: folder() } as Config, "Legal");
  const lines = results
    .filter(({ check }) => check === "store")
    .map(({ status, message, fix }) => `${status}: ${message} → ${fix}`);
  expect(lines.join()).not.toContain(password);
  return lines.join("\n");
}

describe.skipIf(!hasPostgres)("doctor", () => {
  test("points out every address that does not verify the server", async () => {
    await postgres.useCertificate(ours.server);
    const url = await postgres.database();
    const notes = {
      "sslmode=disable": "is not encrypted",
      "sslmode=prefer": "would also connect without",
      "sslmode=require": "any certificate is accepted",
      [`sslmode=verify-ca&sslrootcert=${ours.caFile}`]: "whichever host it names",
    };
    for (const [parameters, words] of Object.entries(notes))
      expect(await report(`${url}?${parameters}`)).toMatch(
        new RegExp(`note: .*does not verify.*${words}.*verify-full`),
      );
    expect(await report(`${url}?sslmode=verify-full&sslrootcert=${ours.caFile}`)).toMatch(
      /^ok: Empty.*\nok: .*directly.*$/,
    );
  });

  test("names the cause and its fix", async () => {
    await postgres.useCertificate(ours.server);
    const url = await postgres.database();
    await query(
      url,
      "create user guest password 'secret'; create schema closed; revoke create on schema public from public",
    );
    const guest = url.replace(`warden:${password}`, "guest:secret");
    const causes = {
      [`${url}?sslmode=verify-full`]: /needs sslrootcert.*→ Correct the address/,
      [`${url}?sslmode=verify-full&sslrootcert=${other.caFile}`]: /unable to verify.*→ Point sslrootcert/,
      [`${url}?sslmode=require&sslrootcert=/absent.pem`]: /ENOENT.*→ Point that parameter/,
      [`${url}?host=db.acme.test&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=${ours.caFile}`]:
        /does not match.*→ Use a host name/,
      [`${url}?target_session_attrs=standby`]: /not a standby.*→ List the primary/,
      [`${url}?options=-cdefault_transaction_read_only%3Don`]: /is read-only.*→ List the primary/,
      [`${url}x`]: /does not exist.*→ Create the database/,
      [guest]: /no right to create tables in the schema "public".*→ Make the user the owner/,
      [`${guest}?options=-csearch_path%3Dclosed`]: /no right to use the schema "closed"/,
      [`${guest}?options=-csearch_path%3Dlegal`]: /no right to create the schema "legal"/,
    };
    for (const [each, cause] of Object.entries(causes))
      expect(await report(each)).toMatch(new RegExp(`^finding: .*${cause.source}`));
  });

  test("looks only at the agent's own schema, and does not make it", async () => {
    const url = await postgres.database();
    await openStore(url);
    expect(await report(url)).toMatch(/^finding: .*belongs to the agent "Test".*own store or schema/);
    expect(await report(`${url}?options=-csearch_path%3Dlegal`)).toMatch(/^ok: Empty.*\nok: Uses the schema "legal"/);
    expect(await query(url, "select from pg_namespace where nspname = 'legal'")).toEqual([]);
  });

  test.skipIf(!hasPgBouncer)("tells a pooler's refusals from a wrong password", async () => {
    const direct = await postgres.database();
    const [url, statements] = [
      await startPgBouncer(direct, {}),
      await startPgBouncer(direct, { pool_mode: "statement" }),
    ];
    expect(await report(url)).toMatch(/^ok: Empty.*\nok: .*through a pooler/);
    expect(await report(url.replace(password, "wrong"))).toMatch(
      /authentication failed.*→ Correct the user or password/,
    );
    expect(await report(`${url}?options=-cgeqo%3Doff`)).toMatch(/unsupported startup parameter.*→ The pooler refuses/);
    expect(await report(statements)).toMatch(/statement pooling.*→ Set the pooler's pool_mode/);
  });

  test.skipIf(!hasPgBouncer)("does not blame the address when the database behind a pooler is down", async () => {
    const direct = new URL(await postgres.database());
    const proxy = await startProxy(Number(direct.port));
    const url = await startPgBouncer(Object.assign(direct, { port: proxy.port }).href, {});
    await proxy.close();
    await expect.poll(() => report(`${url}?connect_timeout=1`)).toMatch(/^finding: .*→ .*pooler.* the database/);
  });
});

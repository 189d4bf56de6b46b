/** An address means what it means to psql. Each case states its outcome, and the installed psql must agree too. */
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { TLSSocket } from "node:tls";
import { promisify } from "node:util";
import { afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { parseAddress } from "../../../src/store/postgres/address.js";
import { Dialer } from "../../../src/store/postgres/dialer.js";
import { Session } from "../../../src/store/postgres/session.js";
import { folder } from "../../support/folder.js";
import { createPki } from "../../support/pki.js";
import { sparePort } from "../../support/ports.js";
import { hasPostgres, password, psqlProgram, query, usePostgres } from "../../support/postgres.js";
import { change, entriesOf, openStore } from "../../support/store.js";

const postgres = await usePostgres();
const [ours, other] = await Promise.all([createPki("Database CA"), createPki("Another CA")]);
const psqlVersion = hasPostgres ? Number(/\d+/.exec(String(execFileSync(psqlProgram, ["--version"])))) : 0;
const emptyHome = folder();
afterEach(() => void vi.unstubAllEnvs());

const describeSession = `select concat_ws(' ', case when pg_is_in_recovery() then 'standby' end,
  case when ssl then 'tls' else 'plain' end, nullif(current_user, 'warden'), nullif(current_schema(), 'public')) as outcome
  from pg_stat_ssl where pid = pg_backend_pid()`;

async function connect(url: string) {
  const session = await new Session(new Dialer(parseAddress(url))).open();
  return (await session.query(describeSession).finally(() => session.end())).rows[0].outcome;
}

/** `outcome` describes the session, or is the error. psql is asked if it is at least version `since`. */
async function check(url: string, outcome: string | RegExp, { env = {}, since = 14 } = {}) {
  for (const [name, value] of Object.entries({ HOME: emptyHome, ...env })) vi.stubEnv(name, value as string);
  const found = await connect(url).catch((error) => `refused: ${error.message}`);
  if (typeof outcome === "string") expect(found, url).toBe(outcome);
  else expect(found, url).toMatch(new RegExp(`^refused: .*(${outcome.source})`));
  expect(found).not.toContain(password);
  if (psqlVersion >= since) {
    const psql = promisify(execFile)(psqlProgram, ["-XwAt", "-c", describeSession, url]);
    const answer = await psql.then(
      ({ stdout }) => stdout.trim(),
      () => "refused",
    );
    expect(answer, `psql ${url}`).toBe(typeof outcome === "string" ? outcome : "refused");
  }
  vi.unstubAllEnvs();
}

describe.skipIf(!hasPostgres)("as in psql", () => {
  let [url, port] = ["", ""];
  const as = (login: string) => url.replace(`warden:${password}`, login);
  const at = (hosts: string) => url.replace(`127.0.0.1:${port}`, hosts);

  beforeAll(async () => {
    url = await postgres.database();
    port = new URL(url).port;
    await query(url, `create user odd password 'a@b:c/d?e+f%'; create user signed; create schema "My Schema"`);
    for (const name of ["secure", "open", "scram"]) await query(url, `create user ${name} password 'secret'`);
    const rules = [
      "hostnossl all secure all reject",
      "hostssl all open all reject",
      "hostssl all signed all cert",
      "host all scram all scram-sha-256",
      "host all all all password",
      "host replication all all password",
    ];
    const files = { "pg_hba.conf": `${rules.join("\n")}\n`, "clients.crt": ours.ca };
    await postgres.reconfigure(files, "ssl_ca_file = 'clients.crt'");
  });

  test("at a server without TLS", async () => {
    await postgres.useCertificate();
    for (const mode of ["", "?sslmode=disable", "?sslmode=allow", "?sslmode=prefer"]) await check(url + mode, "plain");
    for (const mode of ["require", "verify-ca", "verify-full"])
      await check(`${url}?sslmode=${mode}&sslrootcert=${ours.caFile}`, /does not support SSL/);
  });

  test("at a server with a private CA", async () => {
    await postgres.useCertificate(ours.server);
    const cases = {
      "": "tls",
      "sslmode=disable": "plain",
      "sslmode=allow": "plain",
      "sslmode=require": "tls",
      "ssl=true": "tls",
      "sslmode=verify-ca": /needs sslrootcert/,
      "sslmode=verify-full": /needs sslrootcert/,
      [`sslmode=verify-ca&sslrootcert=${ours.caFile}`]: "tls",
      [`sslmode=verify-full&sslrootcert=${ours.caFile}`]: "tls",
      [`sslmode=verify-ca&sslrootcert=${other.caFile}`]: /certificate chain/,
      [`sslmode=require&sslrootcert=${other.caFile}`]: /certificate chain/,
      [`sslmode=prefer&sslrootcert=${other.caFile}`]: "plain",
      "sslmode=verify-full&sslrootcert=/absent.pem": /file of sslrootcert.*ENOENT/,
      "sslmode=no-verify": /sslmode must be one of/,
      "sslmode=": /sslmode must be one of/,
      "channel_binding=": /channel_binding must be one of/,
      [`sslmode=verify-ca&sslrootcert=${ours.caFile}&sslcrl=${ours.caFile}`]: /sslcrl holds no revocation list/,
    };
    for (const [parameters, outcome] of Object.entries(cases)) await check(`${url}?${parameters}`, outcome);
    await check(`${as("secure:secret")}?sslmode=allow`, "tls secure");
    await check(as("open:secret"), "plain open");
    await check(`${as("secure:secret")}?sslmode=disable`, /pg_hba.conf rejects/);
    await check(url, "plain", { env: { PGSSLMODE: "disable" } });
    await check(url, /sslmode must be one of/, { env: { PGSSLMODE: "" } });
    await check(`${url}?sslmode=require`, "tls", { env: { PGSSLMODE: "disable" } });
    await check(`${url}?sslmode=verify-full`, "tls", { env: { HOME: folder({ ".postgresql/root.crt": ours.ca }) } });
    const crl = join(folder({ "root.crl": await ours.crl([ours.server]) }), "root.crl");
    await check(`${url}?sslmode=verify-ca&sslrootcert=${ours.caFile}&sslcrl=${crl}`, /revoked/);
  });

  test("sslrootcert=system verifies the name against the system's CAs", async () => {
    await postgres.useCertificate(ours.server);
    const trusting = { env: { SSL_CERT_FILE: ours.caFile }, since: 16 };
    await check(`${url}?sslrootcert=system`, "tls", trusting);
    await check(`${url}?sslrootcert=system`, /certificate chain/, { since: 16 });
    await check(`${url}?sslrootcert=system&sslmode=require`, /needs sslmode=verify-full/, trusting);
    await check(`${at(`db.acme.test:${port}`)}?hostaddr=127.0.0.1&sslrootcert=system`, /does not match/, trusting);
  });

  test("only verify-full checks the name, which may be the common name", async () => {
    const verified = `sslrootcert=${ours.caFile}&sslmode=verify`;
    await postgres.useCertificate(await ours.issue({ commonName: "db.acme.test", uses: ["serverAuth"] }));
    await check(`${url}?${verified}-ca`, "tls");
    await check(`${url}?${verified}-full`, /does not match/);
    await check(`${at(`db.acme.test:${port}`)}?hostaddr=127.0.0.1&${verified}-full`, "tls");
    await postgres.useCertificate(await ours.issue({ commonName: "127.0.0.1", uses: ["serverAuth"] }));
    await check(`${url}?${verified}-full`, "tls");
  });

  test("a wildcard stands only for a whole label", async () => {
    const named = `${at(`db1.acme.test:${port}`)}?hostaddr=127.0.0.1&sslrootcert=${ours.caFile}&sslmode=verify-full`;
    for (const [value, outcome] of Object.entries({ "*.acme.test": "tls", "db*.acme.test": /does not match/ })) {
      const names = [{ type: "dns", value } as const];
      await postgres.useCertificate(await ours.issue({ commonName: "db", names, uses: ["serverAuth"] }));
      await check(named, outcome);
    }
  });

  test("logins", async () => {
    await postgres.useCertificate(ours.server);
    await check(as(`odd:${encodeURIComponent("a@b:c/d?e+f%")}`), "tls odd");
    await check(`${as("nobody")}?user=odd&password=a@b:c/d?e+f%25`, "tls odd");
    await check(as("odd:wrong"), /password authentication failed for user "odd"$/);
    await check(as("warden"), /asks for a password/);
    await check(as("warden"), "tls", { env: { PGPASSWORD: password } });
    const passfile = join(folder({ pgpass: `# ours\n*:1:*:odd:no\r\n127.0.0.1:*:*:odd:a@b\\:c/d?e+f%\r\n` }), "pgpass");
    chmodSync(passfile, 0o644);
    await check(`${as("odd")}?passfile=${passfile}`, /ignored unless its mode is 0600/);
    chmodSync(passfile, 0o600);
    await check(`${as("odd")}?passfile=${passfile}`, "tls odd");

    const { certFile, keyFile } = await ours.issue({ commonName: "signed", uses: ["clientAuth"] });
    chmodSync(keyFile, 0o600);
    await check(`${as("signed")}?sslmode=require&sslcert=${certFile}&sslkey=${keyFile}`, "tls signed");
    await check(`${as("signed")}?sslmode=require`, /client certificate/);

    await check(`${as("scram:secret")}?sslmode=require&channel_binding=require`, "tls scram");
    await check(`${as("scram:secret")}?sslmode=disable&channel_binding=require`, /channel_binding/);
    await check(`${url}?sslmode=require&channel_binding=require`, /channel_binding/);
  });

  test("options, and addresses that are not valid", async () => {
    await postgres.useCertificate();
    await check(
      `${url}?options=${encodeURIComponent('-c geqo=off -c search_path="My\\ Schema",public')}`,
      "plain My Schema",
    );
    await check(url, "plain My Schema", { env: { PGOPTIONS: '--search-path="My\\ Schema"' } });
    await check(`${url}?options=-cno_such_setting%3D1`, /no_such_setting/);
    await check(`${url}?schema=legal`, /no parameter "schema".*search_path/);
    await check(`${url}?password=a&${password.replace("-", "")}=b`, /parameter after the password is unknown/);
    await check(`${url}?sslmode`, /not name=value/);
    await check(as("odd:100%"), /percent sign/);
    await check(at("127.0.0.1:99999"), /port must be/);
    await check(`${url}?host=127.0.0.1,127.0.0.1,127.0.0.1&port=1,2`, /one for each host/);
    await check(`${url}?target_session_attrs=master`, /target_session_attrs must be/);
  });

  test("several hosts, of which the store follows the primary through a failover", async () => {
    await postgres.useCertificate();
    const failOver = await postgres.standby();
    const [primary, standby, down] = [port, failOver.port, await sparePort()].map((each) => `127.0.0.1:${each}`);
    // A standby refuses the tests' default isolation.
    const to = (hosts: string[], target: string) =>
      `${at(hosts.join())}?target_session_attrs=${target}&options=-cdefault_transaction_isolation%3Drepeatable%5C%20read`;
    await check(to([down, standby, primary], "any"), "standby plain");
    for (const target of ["read-write", "primary"]) await check(to([down, standby, primary], target), "plain");
    for (const target of ["read-only", "standby", "prefer-standby"])
      await check(to([primary, standby], target), "standby plain");
    await check(to([down, primary], "prefer-standby"), "plain");
    await check(to([down, standby], "read-write"), /ECONNREFUSED.*is read-only/);
    await check(to([primary, standby], "any").replace(password, "wrong"), /authentication failed[^;]*$/);
    await expect(openStore(at(`${standby},${primary}`))).rejects.toThrow(/is a standby, and so read-only/);

    // The old primary does not refuse connections: it goes silent, as a lost machine does.
    const { proxy } = await postgres.behindProxy(url);
    const store = await openStore(`${at(`127.0.0.1:${proxy.port},${standby}`)}?target_session_attrs=read-write`);
    const [before, after] = [change(["a"]), change(["b"])];
    await store.commit(before);
    await expect
      .poll(() => query(to([standby], "any"), "select id from tasks").catch(String))
      .toEqual([{ id: before.id }]);
    onTestFinished(proxy.silence());
    await failOver(0);
    await expect.poll(() => store.commit(after).then(() => "written", String), { timeout: 60_000 }).toBe("written");
    expect([await entriesOf(store, before.id), await entriesOf(store, after.id)]).toEqual([["a"], ["b"]]);
  }, 120_000);
});

test.each([
  ["in the clear", [3]],
  ["as an MD5 hash", [5, 1234]],
])(
  "channel_binding=require keeps the password from an impostor that offers binding, then asks for it %s",
  async (_name, ask) => {
    const int32s = (...values: number[]) => Buffer.from(new Int32Array(values).buffer).swap32();
    const authentication = (body: Buffer) => Buffer.concat([Buffer.from("R"), int32s(body.length + 4), body]);
    const received: Buffer[] = [];
    const impostor = createServer(async (plain) => {
      await once(plain, "data");
      plain.write("S");
      const socket = new TLSSocket(plain, { isServer: true, ...other.server }).on("error", () => {});
      await once(socket, "data");
      socket.write(authentication(Buffer.concat([int32s(10), Buffer.from("SCRAM-SHA-256-PLUS\0\0")])));
      await once(socket, "data");
      socket.on("data", (answer) => received.push(answer) && socket.destroy()).write(authentication(int32s(...ask)));
    });
    await once(impostor.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void impostor.close());
    vi.stubEnv("HOME", emptyHome);
    const url = `postgres://warden:${password}@127.0.0.1:${(impostor.address() as AddressInfo).port}/agents`;
    const { message } = await connect(`${url}?sslmode=require&channel_binding=require`).catch((error) => error);
    await once(impostor.close(), "close");
    expect(received.map(String)).toEqual([]);
    expect(message).toMatch(/does not log in with channel binding/);
  },
);

test("IPv6 addresses, sockets and the environment", () => {
  expect(parseAddress("postgres://[::1]:6432,db,%2Frun%2Fpg/x", {}).hosts).toEqual([
    { name: "::1", port: 6432 },
    { name: "db", port: 5432 },
    { name: "/run/pg", port: 5432 },
  ]);
  expect(parseAddress("postgresql://", { PGHOST: "a,b", PGPORT: "7", PGUSER: "sam" })).toMatchObject({
    hosts: [
      { name: "a", port: 7 },
      { name: "b", port: 7 },
    ],
    database: "sam",
  });
});

test.each(["p@ss/word", "1234/word", "/word"])("no part of the unencoded password %s is taken for a host", (secret) => {
  expect(() => parseAddress(`postgres://sam:${secret}@db/x`, {})).toThrow("Percent-encode the password");
  expect(parseAddress(`postgres://sam:${encodeURIComponent(secret)}@db/x%40y`, {})).toMatchObject({
    hosts: [{ name: "db" }],
    database: "x@y",
    parameters: { password: secret },
  });
});

test.each(["require_auth=scram-sha-256", "service=main", "gssencmode=require"])(
  "%s is refused, not ignored",
  (parameter) => {
    expect(() => parseAddress(`postgres://db/x?${parameter}`, {})).toThrow(parameter.split("=")[0]);
  },
);

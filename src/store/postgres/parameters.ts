/**
 * Splits a PostgreSQL URL into its parameters, by the rules of libpq (the library behind `psql`). The URL class cannot do
 * this: it refuses a list of hosts, and reads `+` as a space. No error quotes a value, which could be part of a password.
 */

/** The parameters that are used, each with the environment variable that supplies its default. */
const variables = {
  host: "PGHOST",
  hostaddr: "PGHOSTADDR",
  port: "PGPORT",
  dbname: "PGDATABASE",
  user: "PGUSER",
  password: "PGPASSWORD",
  passfile: "PGPASSFILE",
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  fallback_application_name: undefined,
  connect_timeout: "PGCONNECT_TIMEOUT",
  keepalives: undefined,
  keepalives_idle: undefined,
  target_session_attrs: "PGTARGETSESSIONATTRS",
  load_balance_hosts: "PGLOADBALANCEHOSTS",
  channel_binding: "PGCHANNELBINDING",
  gssencmode: "PGGSSENCMODE",
  sslmode: "PGSSLMODE",
  sslnegotiation: "PGSSLNEGOTIATION",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: undefined,
  sslsni: "PGSSLSNI",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
} as const;

/** These tune libpq's own transport. They change neither which server is reached nor how it is trusted. */
const ignored = [
  "client_encoding",
  "keepalives_interval",
  "keepalives_count",
  "tcp_user_timeout",
  "sslcompression",
  "krbsrvname",
  "gsslib",
  "gssdelegation",
];

/** libpq has these, and ignoring one could reach another server or trust it more than was asked. */
const unsupported: Readonly<Record<string, string | undefined>> = {
  service: "PGSERVICE",
  require_auth: "PGREQUIREAUTH",
  requirepeer: "PGREQUIREPEER",
  requiressl: "PGREQUIRESSL",
  sslcrldir: "PGSSLCRLDIR",
  sslcertmode: "PGSSLCERTMODE",
  replication: undefined,
};

/** libpq refuses an empty value for these, where the default would check less than a value that went missing. */
const neverEmpty = ["sslmode", "channel_binding"];

export type Parameters = { readonly [Name in keyof typeof variables]?: string };

export const invalidAddress = (why: string): Error => new Error(`The PostgreSQL address is not valid: ${why}`);

function decode(text = ""): string {
  try {
    if (!text.includes("%00")) return decodeURIComponent(text);
  } catch {
    // The error is reported below.
  }
  throw invalidAddress("it has a % that encodes no character. Write a percent sign as %25");
}

function hostsAndPorts(list: string): { host: string; port: string } {
  const pairs = list.split(",").map((each) => {
    const [matched, bracketed, name, port = ""] = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(\d*))?$/.exec(each) ?? [];
    if (matched === undefined)
      throw invalidAddress("a host is not host:port. Percent-encode the password, and put an IPv6 address in brackets");
    return { host: decode(bracketed ?? name), port };
  });
  return { host: pairs.map(({ host }) => host).join(), port: pairs.map(({ port }) => port).join() };
}

function queryParameter(pair: string, index: number, pairs: readonly string[]): [name: string, value: string] {
  const [, encodedName, encodedValue] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
  if (encodedName === undefined) throw invalidAddress("a parameter is not name=value");
  const [name, value] = [decode(encodedName), decode(encodedValue)];
  if (name === "ssl" && value === "true") return ["sslmode", "require"];
  if (Object.hasOwn(variables, name) || Object.hasOwn(unsupported, name) || ignored.includes(name))
    return [name, value];
  if (/^(ssl)?password=/.test(pairs[index - 1] ?? ""))
    throw invalidAddress("the parameter after the password is unknown. Write an & in a password as %26");
  const hint = /schema|search_path/i.test(name) ? ". Name a schema with options=-csearch_path%3D<name>" : "";
  throw invalidAddress(`PostgreSQL has no parameter ${/^\w+$/.test(name) ? `"${name}"` : "of such a name"}${hint}`);
}

/** A parameter in the query overrides the same one before it, and the environment supplies those that are left out. */
export function parametersOf(url: string, environment: NodeJS.ProcessEnv): Parameters {
  const parts = /^postgres(?:ql)?:\/\/(?:([^:/]*)(?::([^/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s.exec(url.trim());
  if (!parts) throw invalidAddress("it must begin with postgres://");
  const [, user, password, hosts = "", dbname, query = ""] = parts;
  // libpq ends the login at the first slash. It would then take the rest of the password for the host and the database.
  if (dbname?.includes("@"))
    throw invalidAddress("it has an @ after a /. Percent-encode the password, with / as %2F and @ as %40");
  const leading = { ...hostsAndPorts(hosts), user: decode(user), password: decode(password), dbname: decode(dbname) };
  const given = new Map([
    ...Object.entries(leading).filter(([, value]) => value !== ""),
    ...query.split("&").filter(Boolean).map(queryParameter),
  ]);
  const lookUp = (name: string, variable: string | undefined): string | undefined => {
    const value = given.get(name) ?? (variable && environment[variable]);
    return neverEmpty.includes(name) ? value : value || undefined;
  };
  for (const [name, variable] of Object.entries(unsupported)) {
    if (lookUp(name, variable)) throw invalidAddress(`${given.has(name) ? name : variable} is not supported`);
  }
  return Object.fromEntries(Object.entries(variables).map(([name, variable]) => [name, lookUp(name, variable)]));
}

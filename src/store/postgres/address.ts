/** What a PostgreSQL URL means. The defaults and the refusals are those of libpq, the library behind `psql`. */
import { existsSync } from "node:fs";
import { isIP } from "node:net";
import { userInfo } from "node:os";
import { invalidAddress, type Parameters, parametersOf } from "./parameters.js";

const sslModes = ["prefer", "disable", "allow", "require", "verify-ca", "verify-full"] as const;
const targets = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"] as const;
const tlsVersions = ["TLSv1.2", "TLSv1.3", "TLSv1.1", "TLSv1"] as const;
const defaultConnectSeconds = 5;

export type SslMode = (typeof sslModes)[number];
export type Target = (typeof targets)[number];

export interface Host {
  /** A host name, an IP address, or the folder of a Unix socket. */
  readonly name: string;
  /** From `hostaddr`: where to connect, instead of looking the name up. */
  readonly ip?: string;
  readonly port: number;
}

export interface Address {
  readonly parameters: Parameters;
  readonly hosts: readonly Host[];
  readonly user: string;
  readonly database: string;
  readonly sslMode: SslMode;
  readonly target: Target;
  /** The time that each host gets. */
  readonly connectMs: number;
  /** The `search_path` in `options`. It is kept apart, because a pooler would refuse it or drop it silently. */
  readonly searchPath?: string;
  /** The rest of `options`. */
  readonly options?: string;
}

export const isSocket = ({ name, ip }: Host): boolean => !ip && name.startsWith("/");

/** The first of `allowed` is the default. */
function oneOf<Value extends string>(
  parameters: Parameters,
  name: keyof Parameters,
  allowed: readonly [Value, ...Value[]],
): Value {
  const value = allowed.find((each) => each === (parameters[name] ?? allowed[0]));
  if (!value) throw invalidAddress(`${name} must be one of ${allowed.join(", ")}`);
  return value;
}

function integer(name: string, text: string | undefined, otherwise: number): number {
  if (text && !/^\s*-?\d{1,6}\s*$/.test(text)) throw invalidAddress(`${name} must be a whole number`);
  return text ? Number(text) : otherwise;
}

function hostsOf(parameters: Parameters): Host[] {
  const [names, ips, ports] = [parameters.host, parameters.hostaddr, parameters.port].map((list) => list?.split(","));
  const count = (ips ?? names)?.length ?? 1;
  if (names && names.length !== count) throw invalidAddress("host and hostaddr list different numbers of hosts");
  if (ports && ports.length !== 1 && ports.length !== count)
    throw invalidAddress("give one port, or one for each host");
  const hosts = Array.from({ length: count }, (_, index): Host => {
    const ip = ips?.[index] || undefined;
    if (ip && !isIP(ip)) throw invalidAddress("hostaddr must be an IP address");
    const port = integer("port", ports?.[index] ?? ports?.[0], 5432);
    if (port < 1 || port > 65_535) throw invalidAddress("port must be from 1 to 65535");
    return {
      name: names?.[index] || ip || (existsSync("/var/run/postgresql") ? "/var/run/postgresql" : "/tmp"),
      ip,
      port,
    };
  });
  if (oneOf(parameters, "load_balance_hosts", ["disable", "random"]) === "disable") return hosts;
  return hosts
    .map((host) => ({ host, place: Math.random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ host }) => host);
}

function sslModeOf(parameters: Parameters): SslMode {
  const usesSystem = parameters.sslrootcert === "system";
  const mode = usesSystem && parameters.sslmode === undefined ? "verify-full" : oneOf(parameters, "sslmode", sslModes);
  // Anyone can get a certificate from a public CA, so only the name in it proves anything.
  if (usesSystem && mode !== "verify-full") throw invalidAddress("sslrootcert=system needs sslmode=verify-full");
  const isDirect = oneOf(parameters, "sslnegotiation", ["postgres", "direct"]) === "direct";
  if (isDirect && ["disable", "allow", "prefer"].includes(mode))
    throw invalidAddress("sslnegotiation=direct needs sslmode=require or stricter");
  return mode;
}

/** `options` holds the server's command-line arguments. Spaces separate them, unless a backslash comes first. */
function splitOptions(options = ""): Pick<Address, "searchPath" | "options"> {
  const words = options.match(/(?:\\.|[^\s\\])+/gs) ?? [];
  const settings = words.flatMap((word, index) => {
    if (word === "-c" && index < words.length - 1) return [];
    return words[index - 1] === "-c" ? `-c${word}` : word;
  });
  const setsPath = /^(?:-c|--)search[_-]path=/i;
  const path = settings.findLast((setting) => setsPath.test(setting));
  return {
    searchPath: path?.replace(setsPath, "").replace(/\\(.)/gs, "$1"),
    options: settings.filter((setting) => !setsPath.test(setting)).join(" ") || undefined,
  };
}

export function parseAddress(url: string, environment: NodeJS.ProcessEnv = process.env): Address {
  const parameters = parametersOf(url, environment);
  oneOf(parameters, "channel_binding", ["prefer", "disable", "require"]);
  oneOf(parameters, "gssencmode", ["prefer", "disable"]);
  oneOf(parameters, "ssl_min_protocol_version", tlsVersions);
  oneOf(parameters, "ssl_max_protocol_version", tlsVersions);
  integer("keepalives_idle", parameters.keepalives_idle, 0);
  const user = parameters.user ?? userInfo().username;
  // libpq would wait for ever without a positive time-out, which a server cannot afford.
  const seconds = integer("connect_timeout", parameters.connect_timeout, 0);
  return {
    parameters,
    hosts: hostsOf(parameters),
    user,
    database: parameters.dbname ?? user,
    sslMode: sslModeOf(parameters),
    target: oneOf(parameters, "target_session_attrs", targets),
    connectMs: (seconds > 0 ? seconds : defaultConnectSeconds) * 1000,
    ...splitOptions(parameters.options),
  };
}

import type { Kysely } from "kysely";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { Driver } from "./driver.js";
import type { Tables } from "./schema.js";

export type StoreLocation =
  { readonly kind: "sqlite"; readonly file: string } | { readonly kind: "postgres"; readonly url: string };

/** Loads only the driver that is used. */
export async function openDriver(location: StoreLocation, telemetry: Telemetry): Promise<Driver> {
  if (location.kind === "sqlite") return (await import("./sqlite/driver.js")).openSqlite(location.file);
  return (await import("./postgres/driver.js")).openPostgres(location.url, telemetry.log);
}

/** Opens a driver that may write while servers are running. It must not `join`. */
export async function openDriverBeside(location: StoreLocation, telemetry: Telemetry): Promise<Driver> {
  if (location.kind === "sqlite") return (await import("./sqlite/driver.js")).openSqliteBeside(location.file);
  return openDriver(location, telemetry);
}

/** Opens a read-only connection that is safe to use while servers are running. */
export async function openReadOnly(location: StoreLocation): Promise<Kysely<Tables>> {
  if (location.kind === "sqlite") return (await import("./sqlite/driver.js")).readSqlite(location.file);
  return (await import("./postgres/driver.js")).readPostgres(location.url);
}

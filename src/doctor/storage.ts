/** Checks the store and its keys. It only reads, so it is safe to run while a server is running. */
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Config } from "../server/config.js";
import { cardKeysFile, readCardKeys } from "../store/keys/card-keys.js";
import { keyFile, readKeys } from "../store/keys/keys.js";
import { openReadOnly, type StoreLocation } from "../store/location.js";
import { checkOwner, checkStore, type StoreOwner } from "../store/migrations.js";
import { databaseFixes, describeDatabase, inspectDatabase } from "./database.js";
import { type CheckResult, noteIfWorldReadable, ok, requireWritable, runCheck } from "./result.js";

const restore = "Restore store.key from the backup of this store, or point `keys` at the other replicas' folder.";
const restoreCard = "Restore it from a backup. If you remove it a new key is made, which callers must trust anew.";
const permit = "Let the server's user write there, or choose another place.";

function checkKeys(folder: string): CheckResult[] {
  const file = keyFile(folder);
  if (!existsSync(file)) return checkCanCreate(file);
  const [oldest, ...newer] = readKeys(folder).ids.map((id) => id.slice(0, 8));
  const rotation = newer.length > 0 ? `, and is being rotated to ${newer.at(-1)}` : "";
  return [ok("keys", `The store's key has the id ${oldest}${rotation}`), ...noteIfWorldReadable("keys", file)];
}

function checkCardKeys(folder: string): CheckResult[] {
  const file = cardKeysFile(folder);
  if (!existsSync(file)) return checkCanCreate(file);
  const kids = readCardKeys(folder).map(({ kid }) => kid);
  return [ok("keys", `The card is signed by ${kids.join(", ")}`), ...noteIfWorldReadable("keys", file)];
}

function checkCanCreate(file: string): CheckResult[] {
  requireWritable(file);
  return [ok("keys", `A first start makes ${file}`)];
}

/** Returns the store's format version, or 0 if no server has initialized the store. */
async function formatOf(location: StoreLocation, keys: string, owner: StoreOwner | undefined): Promise<number> {
  if (location.kind === "sqlite") {
    for (const path of [location.file, dirname(location.file)]) requireWritable(path);
    if (!existsSync(location.file)) return 0;
    if (statSync(location.file).isDirectory()) throw new Error(`${location.file} is a folder`);
  }
  const db = await openReadOnly(location);
  try {
    if (location.kind === "sqlite" && !(await db.introspection.getTables()).some(({ name }) => name === "meta"))
      return 0;
    if (owner) await checkOwner(db, owner);
    return await checkStore(db, existsSync(keyFile(keys)) ? readKeys(keys).ids : []);
  } finally {
    await db.destroy();
  }
}

export async function checkStorage({ store, keys, renamedFrom }: Config, agentName?: string): Promise<CheckResult[]> {
  const work = async (): Promise<CheckResult[]> => {
    const database = store.kind === "postgres" ? await inspectDatabase(store.url) : undefined;
    const owner = agentName === undefined ? undefined : { name: agentName, renamedFrom };
    const format = database?.hasStore === false ? 0 : await formatOf(store, keys, owner);
    return [
      ok("store", format > 0 ? `Answers, has format ${format}, and fits the keys` : "Empty: a first start sets it up"),
      ...(database ? describeDatabase(database) : []),
    ];
  };
  const otherwise =
    store.kind === "sqlite"
      ? "Point `store` at the server's own SQLite file, or restore that from a backup."
      : "Check the host, port, user, password and database in `store`, and that this machine can reach it.";
  const unwritable = /EACCES|EROFS|EPERM|not a folder/;
  return [
    ...(await runCheck("keys", () => checkKeys(keys), restore, [[unwritable, permit]])),
    ...(await runCheck("keys", () => checkCardKeys(keys), restoreCard, [[unwritable, permit]])),
    ...(await runCheck("store", work, otherwise, [
      [/this store's keys|store\.key/, restore],
      [/belongs to the agent/, "Point `store` at this agent's own store or schema, or set `renamedFrom`."],
      [/newer a2a-warden/, "Upgrade a2a-warden on this machine."],
      ...(store.kind === "postgres" ? databaseFixes : [[unwritable, permit] as const]),
    ])),
  ];
}

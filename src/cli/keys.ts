import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { CardKey } from "../protocol/card-signature.js";
import { type ConfigFlag, configOption, jsonOption } from "./options.js";
import { example, type JsonFlag, report, UsageError } from "./output.js";
import { addStoreKeys } from "./store-keys.js";

type Flags = JsonFlag & ConfigFlag;

type KeyFile = typeof import("../store/keys/card-keys.js");

/** Prints the ids of the keys that `work` leaves in the configuration's keys folder. */
async function withKeys(
  flags: Flags,
  work: (file: KeyFile, folder: string) => CardKey[] | Promise<CardKey[]>,
): Promise<void> {
  const [{ readConfig }, file] = await Promise.all([
    import("../server/config.js"),
    import("../store/keys/card-keys.js"),
  ]);
  const keys = await work(file, readConfig(flags.config).keys);
  report(
    flags,
    keys.map(({ kid }) => ({ kid })),
    (list) => ["The card is signed by these keys, oldest first:", ...list.map(({ kid }) => `  ${kid}`)].join("\n"),
  );
}

async function rotate(file: KeyFile, folder: string): Promise<CardKey[]> {
  const { maxKeys } = await import("../protocol/card-signature.js");
  if (!existsSync(file.cardKeysFile(folder))) return file.openCardKeys(folder);
  const keys = [...file.readCardKeys(folder), file.newCardKey()];
  if (keys.length > maxKeys) throw new UsageError(`There are ${maxKeys} keys already; retire one first`);
  file.writeCardKeys(folder, keys);
  return keys;
}

function retire(file: KeyFile, folder: string, kid: string): CardKey[] {
  const before = file.readCardKeys(folder);
  const keys = before.filter((key) => key.kid !== kid);
  if (keys.length === before.length) throw new UsageError(`No key has the id ${kid}; see \`warden keys list\``);
  if (keys.length === 0) throw new UsageError("That is the only key; run `warden keys rotate` first");
  file.writeCardKeys(folder, keys);
  return keys;
}

export function addKeys(program: Command): void {
  const keys = program
    .command("keys")
    .description("rotate the keys that sign the agent's card, or the store's key")
    .addHelpText("after", example("warden keys rotate", "warden keys retire OLD_KID"));
  const command = (usage: string, description: string): Command =>
    keys
      .command(usage)
      .description(description)
      .addOption(configOption())
      .addOption(jsonOption())
      .addHelpText("after", example(`warden keys ${usage.replace("<kid>", "OLD_KID")} --config warden.yaml`));

  command("list", "list the keys").action((flags: Flags) =>
    withKeys(flags, (file, folder) => file.readCardKeys(folder)),
  );
  command("rotate", "add a key; running servers then sign with it as well").action((flags: Flags) =>
    withKeys(flags, rotate),
  );
  command("retire <kid>", "delete a key; running servers stop signing with it and serving it").action(
    (kid: string, flags: Flags) => withKeys(flags, (file, folder) => retire(file, folder, kid)),
  );
  addStoreKeys(keys);
}

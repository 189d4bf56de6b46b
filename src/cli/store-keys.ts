import type { Command } from "commander";
import { type ConfigFlag, configOption, jsonOption } from "./options.js";
import { example, type JsonFlag, report } from "./output.js";

type Flags = JsonFlag & ConfigFlag;

async function rotate(flags: Flags): Promise<void> {
  const [{ readStoreConfig }, { addKey }] = await Promise.all([
    import("../server/config.js"),
    import("../store/keys/keys.js"),
  ]);
  const key = addKey(readStoreConfig(flags.config).keys).id.slice(0, 8);
  report(flags, { key }, () =>
    [
      `Added the key ${key} to store.key. The servers change to it once all of them have the new file.`,
      "Back the file up, and then run `warden keys store retire`.",
    ].join("\n"),
  );
}

async function retire(flags: Flags): Promise<void> {
  const [{ readStoreConfig }, { asOperator }, { retireOldKeys }] = await Promise.all([
    import("../server/config.js"),
    import("../operator/operator.js"),
    import("../operator/retire-keys.js"),
  ]);
  const config = readStoreConfig(flags.config);
  const resealed = await asOperator(config, (operator) => retireOldKeys(operator, config.keys));
  report(flags, { resealed }, () =>
    [
      `The old keys are retired. Rows sealed again with the new key: ${resealed}.`,
      "Give the changed store.key to every server, and back it up.",
    ].join("\n"),
  );
}

export function addStoreKeys(keys: Command): void {
  const store = keys
    .command("store")
    .description("rotate the key that protects the store")
    .addHelpText("after", example("warden keys store rotate", "warden keys store retire"));
  const command = (name: string, description: string): Command =>
    store
      .command(name)
      .description(description)
      .addOption(configOption())
      .addOption(jsonOption())
      .addHelpText("after", example(`warden keys store ${name} --config warden.yaml`));
  command("rotate", "add a key; running servers change to it once all of them have it").action(rotate);
  command("retire", "encrypt everything with the newest key, and retire the others").action(retire);
}

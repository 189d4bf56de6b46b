import { type Command, InvalidArgumentError, Option } from "commander";
import type { FindFlags } from "./calling/find.js";
import { withCertificate } from "./calling/flags.js";
import { collectRepeated } from "./options.js";
import { example } from "./output.js";

function mediaTypes(text: string, earlier?: readonly string[]): string[] {
  if (!/^[^\s/,]+\/[^\s/,]+(;.*)?$/.test(text))
    throw new InvalidArgumentError("Give one media type, such as application/pdf or image/*.");
  return collectRepeated(text, earlier);
}

export function addFind(program: Command): void {
  const command = program
    .command("find")
    .description("find agents of the registry by what their skills take and give")
    .addOption(new Option("-r, --registry <file>", "the registry").env("WARDEN_REGISTRY").default("registry.yaml"))
    .option("--input <type>", "takes this media type; repeatable", mediaTypes)
    .option("--output <type>", "gives this media type; repeatable", mediaTypes)
    .option("--tag <tag>", "has this tag; repeatable", collectRepeated)
    .option("--skill <id>", "has this id");
  withCertificate(command)
    .addHelpText("after", example("warden find --ca ca.pem --input application/pdf --tag contracts"))
    .action(async (flags: FindFlags) => (await import("./calling/find.js")).find(flags));
}

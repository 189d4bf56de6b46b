import { expect, test } from "vitest";
import { warden } from "../support/command.js";

/** The help of this command and of all below it, by name. */
async function helps(...command: string[]): Promise<[string, string][]> {
  const { code, stdout } = await warden([...command, "--help"]);
  expect(code).toBe(0);
  const listed = stdout.split("\nCommands:\n")[1]?.split("\n\n")[0] ?? "";
  const names = Array.from(listed.matchAll(/^ {2}(?!help\b)([\w-]+)/gm), ([, name]) => name);
  const below = await Promise.all(names.map((name) => helps(...command, name)));
  return [[["warden", ...command].join(" "), stdout], ...below.flat()];
}

test("every command's help has an example of that command", async () => {
  const all = await helps();
  expect(all.map(([name]) => name)).toEqual(expect.arrayContaining(["warden init", "warden policy who-can"]));
  expect(all.filter(([name, help]) => !help.split("\nExample:\n")[1]?.includes(name)).map(([name]) => name)).toEqual(
    [],
  );
}, 120_000);

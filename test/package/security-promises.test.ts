import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { projectRoot } from "../support/command.js";

test("every test that SECURITY.md names is there", () => {
  const read = (file: string) => readFileSync(projectRoot + file, "utf8");
  const named = [...read("SECURITY.md").matchAll(/\((test\/[^)]+)\): "([^"]+)"/g)];
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter(([, file, title]) => !read(file).includes(title)).map(([whole]) => whole)).toEqual([]);
});

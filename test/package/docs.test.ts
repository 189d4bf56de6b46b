/** The manual: its code compiles, its links lead somewhere, and its configurations fit the schema. */
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { projectRoot } from "../support/command.js";
import { typeErrors } from "../support/consumer.js";
import { folder } from "../support/folder.js";

const read = (name: string) => readFileSync(join(projectRoot, name), "utf8");
const within = (place: string) => readdirSync(join(projectRoot, place)).map((name) => join(place, name));
const pages = [".", "docs", "examples", "certs", "bench"].flatMap(within).filter((name) => name.endsWith(".md"));
const fenced = /^ *```(\w*)\n([\s\S]*?)^ *```$/gm;
const prose = (page: string) => read(page).replace(fenced, "");

function blocks(language: RegExp) {
  return pages.flatMap((page) =>
    Array.from(read(page).matchAll(fenced))
      .filter(([, name]) => language.test(name))
      .map(({ 2: code, index, input }) => ({ page, code, line: input.slice(0, index).split("\n").length })),
  );
}

test("every TypeScript block compiles against the package", async () => {
  // Padded, so that an error has the page's own line number.
  const files = blocks(/^(ts|typescript)$/).map(({ page, code, line }) => [
    `${page}.${line}.ts`,
    `${"\n".repeat(line)}${code}export {};`,
  ]);
  expect(files.length).toBeGreaterThan(0);
  const path = folder({ ...Object.fromEntries(files), "package.json": '{"type":"module"}' });
  symlinkSync(join(projectRoot, "node_modules"), join(path, "node_modules"));
  const entries = {
    "a2a-warden": [`${projectRoot}dist/index.d.ts`],
    "a2a-warden/*": [`${projectRoot}dist/*/index.d.ts`],
  };
  expect(await typeErrors(path, { skipLibCheck: true, paths: entries })).toBe("");
}, 120_000);

test("every relative link leads to a file, and to a heading if it names one", () => {
  const anchors = (page: string) =>
    Array.from(prose(page).matchAll(/^#+ (.+)$/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = pages.flatMap((page) =>
    Array.from(prose(page).matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g), ([link, file, anchor]) => ({
      link: `${page}: ${link}`,
      target: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(0);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(join(projectRoot, target)) || (anchor && !anchors(target).includes(anchor)),
  );
  expect(broken.map(({ link }) => link)).toEqual([]);
});

const schema = JSON.parse(read("warden.schema.json"));
const objections = (ofSchema, value) => {
  const fits = new Ajv({ allowUnionTypes: true, strictTypes: false }).compile(ofSchema);
  return fits(value) ? [] : fits.errors?.map(({ instancePath, message }) => `${instancePath} ${message}`);
};
const template = parse(read("template/warden.yaml"));

test("the JSON Schema takes every configuration of the examples and the manual", () => {
  const files = within("examples")
    .map((name) => join(name, "warden.yaml"))
    .filter((name) => existsSync(join(projectRoot, name)));
  const isConfig = (value) => value && Object.keys(value).every((key) => key in schema.properties);
  const excerpts = blocks(/^yaml$/)
    .map(({ code }) => parse(code, { logLevel: "silent" }))
    .filter(isConfig);
  expect(excerpts.length).toBeGreaterThan(5);
  const variables = { store: "${STORE}", limits: { callsPerSecond: "${RATE}" }, identity: { require: "${REQUIRE}" } };
  const all = [
    ...files.map((name) => parse(read(name))),
    ...[...excerpts, variables].map((each) => ({ ...template, ...each })),
  ];
  expect(objections({ type: "array", items: { ...schema, $schema: undefined } }, all)).toEqual([]);
});

test.each([
  [{ stor: "x" }, " must NOT have additional properties"],
  [{ agent: undefined }, " must have required property 'agent'"],
  [{ issuers: { corp: { url: "https://a.test" } } }, "/issuers/corp must have required property 'audience'"],
  [{ limits: { callsPerSecond: "many" } }, "/limits/callsPerSecond must be number"],
])("the JSON Schema refuses %j", (change, words) => {
  expect(objections(schema, { ...template, ...change })).toContain(words);
});

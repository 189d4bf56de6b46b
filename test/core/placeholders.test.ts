import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { readYaml } from "../../src/core/config/yaml-file.js";
import { readConfig, readStoreConfig } from "../../src/server/config.js";
import { folder } from "../support/folder.js";

function read(value: string, files = {}) {
  const path = folder({ ...files, "warden.yaml": `first: 1\nsecret: "${value}"\n` });
  const schema = z.object({ secret: z.string() });
  return readYaml(join(path, "warden.yaml"), schema, { environment: { DIR: "mounted" } }).value.secret;
}

test.each([
  ["no line break", "s3 cret", "s3 cret"],
  ["a line break", "s3cret\n", "s3cret"],
  ["a byte order mark and Windows line ends", "\ufeffs3cret\r\n\r\n", "s3cret"],
  ["several lines", "one\ntwo\n", "one\ntwo"],
  ["what looks like YAML or a placeholder", '"a": ${DIR} $& #', '"a": ${DIR} $& #'],
])("a secret file with %s", (_name, content, expected) => {
  expect(read("${file:mounted/secret}", { "mounted/secret": content })).toBe(expected);
});

test("a file may be part of a value, and its path may hold a variable", () => {
  expect(read("postgres://me:${file:${DIR}/secret}@db", { "mounted/secret": "pw\n" })).toBe("postgres://me:pw@db");
});

test("a file that cannot be used is named, with the line that asks for it", () => {
  expect(() => read("${file:lost}")).toThrow(/warden.yaml:2: .*lost: cannot be read/);
  expect(() => read("${file:${UNSET}/x}")).toThrow(/warden.yaml:2: the environment variable UNSET is not set$/);
  expect(() => read("${file:wide}", { wide: Buffer.from("\ufeffpw", "utf16le") })).toThrow(/wide: is not UTF-8/);
});

test("an auditor needs only the files that the store's address uses", () => {
  const path = folder({ url: "postgres://db\n", "warden.yaml": 'store: ${file:url}\ncalls: { x: "${file:lost}" }' });
  expect(readStoreConfig(join(path, "warden.yaml")).store).toMatchObject({ url: "postgres://db" });
});

test("a private key that is given in place of its path is not quoted", () => {
  const key = "-----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----\n";
  const path = folder({ key, "warden.yaml": 'tls: { cert: a.pem, key: "${file:key}" }' });
  const read = () => readConfig(join(path, "warden.yaml"));
  expect(read).toThrow("tls.key: must be the path of a file, not its content");
  expect(read).not.toThrow("s3cret");
});

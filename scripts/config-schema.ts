/** Writes warden.schema.json: the configuration's own schema, with the words of docs/configuration.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { configSchema } from "../src/server/config.js";

type Node = z.core.JSONSchema.JSONSchema;

const page = "docs/configuration.md";
const [ownKeys = ""] = readFileSync(page, "utf8").split("## dev.yaml");
const meanings = new Map(
  Array.from(ownKeys.matchAll(/^\| `([\w.<>]+)` *\|.*\|(.+)\|$/gm), ([, key = "", words = ""]) => [
    key,
    words.trim().replace(/\[(.+?)\]\(.+?\)/g, "$1"),
  ]),
);
const unexplained: string[] = [];
const variable: Node = { type: "string", pattern: "\\$\\{(\\w+|file:.+)\\}" };

/** Adds the descriptions, and lets a variable stand wherever a value must have a certain form. */
function annotate(node: Node, path: readonly string[]): Node {
  const key = path.join(".");
  const description = node.description ?? meanings.get(key);
  if (!description && path.length > 0 && !node.properties && !node.additionalProperties) unexplained.push(key);
  meanings.delete(key);
  const { properties = {}, additionalProperties } = node;
  for (const [name, child] of Object.entries(properties)) properties[name] = annotate(child as Node, [...path, name]);
  if (typeof additionalProperties === "object") {
    node.additionalProperties = annotate(additionalProperties, [...path, "<name>"]);
  }
  const { default: usual, description: _, ...form } = node;
  if (form.anyOf) return { description, default: usual, anyOf: [...form.anyOf, variable] };
  return form.enum || form.pattern
    ? { description, default: usual, anyOf: [form, variable] }
    : { description, ...node };
}

const schema = z.toJSONSchema(configSchema("."), {
  io: "input",
  target: "draft-7",
  override({ zodSchema, jsonSchema }): void {
    // A list that is preprocessed may be written as its one item.
    const { def } = zodSchema._zod;
    if (def.type === "pipe" && def.in._zod.def.type === "transform") jsonSchema.type = ["array", "string"] as never;
  },
});
const annotated = { ...annotate(schema as Node, []), title: "warden.yaml" };
if (unexplained.length > 0) throw new Error(`${page} has no row for ${unexplained.join(", ")}`);
if (meanings.size > 0) throw new Error(`${page} has a row for ${[...meanings.keys()].join(", ")}, which is no key`);
writeFileSync("warden.schema.json", `${JSON.stringify(annotated, null, 2)}\n`);

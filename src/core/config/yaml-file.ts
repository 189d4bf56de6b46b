import { dirname } from "node:path";
import { type Document, isMap, isNode, isPair, isScalar, LineCounter, parseDocument, visit } from "yaml";
import type { z } from "zod";
import { messageOf } from "../errors.js";
import { describeIssue } from "../violations.js";
import { FileError, type Problem, unusableFile } from "./file-error.js";
import { fillPlaceholders } from "./placeholders.js";
import { readText } from "./text-file.js";

export interface YamlFile<T> {
  readonly value: T;
  /** Returns the line of the key or item at `path`, or of its nearest existing ancestor. */
  lineOf(path: readonly PropertyKey[]): number;
}

export interface YamlOptions {
  /** When given, `${NAME}` in a value is replaced from here, and `${file:path}` by that file's content. */
  readonly environment?: NodeJS.ProcessEnv;
  /**
   * Returns a replacement for the value at `path` if it uses an unset variable or an unreadable file. Without a
   * replacement, that is an error.
   */
  readonly standIn?: (path: readonly string[]) => string | undefined;
}

/** Reads a YAML file that must fit `schema`. Every problem is reported with its line. */
export function readYaml<T>(file: string, schema: z.ZodType<T>, options: YamlOptions = {}): YamlFile<T> {
  const lineCounter = new LineCounter();
  const text = readText(file).replace(/\r\n?/g, "\n");
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const problemAt = (offset: number, message: string): Problem => ({
    file,
    line: lineCounter.linePos(offset).line,
    message,
  });
  const lineOf = (path: readonly PropertyKey[]): number => lineCounter.linePos(offsetOf(document, path)).line;

  // After a syntax error, the parser reports every following token as unexpected. Those reports are dropped.
  const errors = document.errors.filter(({ code }, index) => index === 0 || code !== "UNEXPECTED_TOKEN");
  const problems = [...errors, ...document.warnings].map(({ pos, message }) => problemAt(pos[0], message));
  const noBreakSpaceAt = errors.length > 0 ? text.search(/(?<=^|[:-]) *\u00a0/m) : -1;
  if (noBreakSpaceAt >= 0)
    problems.push(problemAt(noBreakSpaceAt, "has a no-break space where YAML needs a plain one"));
  if (options.environment) {
    const unfilled = substitute(document, dirname(file), options.environment, options.standIn);
    problems.push(...unfilled.map(({ offset, message }) => problemAt(offset, message)));
  }
  if (problems.length > 0) throw new FileError(problems);

  const parsed = schema.safeParse(toValue(document, file), {
    error: ({ input }) => (input === undefined ? "is required" : undefined),
  });
  if (parsed.success) return { value: parsed.data, lineOf };
  const found = parsed.error.issues.flatMap(explain);
  throw new FileError(found.map(({ path, message }) => ({ file, line: lineOf(path), message })));
}

function toValue(document: Document, file: string): unknown {
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw unusableFile(file, messageOf(error));
  }
}

function explain(issue: z.core.$ZodIssue): { path: PropertyKey[]; message: string }[] {
  const { path } = issue;
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => ({ path: [...path, key], message: `unknown key "${[...path, key].join(".")}"` }));
  }
  const message = issue.code === "invalid_key" ? (issue.issues[0]?.message ?? issue.message) : issue.message;
  return [{ path, message: describeIssue({ path, message }) }];
}

/** Fills in placeholders after parsing, so that a value cannot change the file's structure. Returns what went wrong. */
function substitute(
  document: Document,
  folder: string,
  environment: NodeJS.ProcessEnv,
  standIn: YamlOptions["standIn"],
): { message: string; offset: number }[] {
  const unfilled: { message: string; offset: number }[] = [];
  visit(document, {
    Scalar(key, node, ancestors): void {
      if (typeof node.value !== "string") return;
      const { text, problems } = fillPlaceholders(node.value, folder, environment);
      const mayStandIn = problems.length > 0 && key !== "key";
      const replacement = mayStandIn ? standIn?.(ancestors.filter(isPair).map((pair) => String(pair.key))) : undefined;
      node.value = replacement ?? text;
      if (replacement === undefined)
        unfilled.push(...problems.map((message) => ({ message, offset: node.range?.[0] ?? 0 })));
    },
  });
  return unfilled;
}

function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  if (path.length === 0) return 0;
  const above = path.slice(0, -1);
  const parent = document.getIn(above, true);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === String(path.at(-1)))?.key
    : document.getIn(path, true);
  return isNode(node) && node.range ? node.range[0] : offsetOf(document, above);
}

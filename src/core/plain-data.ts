/// <reference lib="es2024.string" />
/** Copies a program's values into plain data. `JSON.stringify` would turn a Map into `{}` and NaN into `null`, silently. */
import { inspect } from "node:util";
import { type Json, type JsonObject, setKey } from "./json.js";

/** A value that cannot be stored or sent as it is. */
export class UnsupportedValue extends TypeError {
  /** The kind of value, such as "a Map" or "NaN". Unlike the message, it contains none of the data's keys. */
  readonly kind: string;

  constructor(kind: string, path: readonly PropertyKey[]) {
    super(`${path.length > 0 ? path.join(".") : "The value"} is ${kind}, which JSON cannot hold`);
    this.kind = kind;
  }
}

/** Returns a replacement for a value that JSON cannot hold. It can call `copy` to copy the value's members. */
export type Substitute = (value: unknown, tools: { copy(member: unknown): unknown; refuse(): never }) => unknown;

/** Far deeper than real data goes, so that only a cycle reaches it. */
const maxCopyDepth = 500;

function kindOf(value: unknown): string {
  if (typeof value === "number" || value === undefined) return String(value);
  if (typeof value !== "object" || value === null) return `a ${typeof value}`;
  const name = value instanceof Date ? "invalid Date" : value.constructor?.name || "object with getters";
  return `${/^[aeio]/i.test(name) ? "an" : "a"} ${name}`;
}

const isRoot = (prototype: object | null): boolean => prototype === null || Object.getPrototypeOf(prototype) === null;

const isData = ({ get, value, enumerable }: PropertyDescriptor): boolean =>
  get !== undefined || (enumerable === true && typeof value !== "function");

/**
 * Whether copying the object's own fields would lose data: data in getters or in a prototype, or all of the data if the
 * object has only private fields.
 */
function hidesData(value: object): boolean {
  if (Object.getPrototypeOf(value) === Object.prototype) return false;
  for (let prototype = Object.getPrototypeOf(value); !isRoot(prototype); prototype = Object.getPrototypeOf(prototype)) {
    if (Object.keys(value).length === 0) return true;
    if (Object.values(Object.getOwnPropertyDescriptors(prototype)).some(isData)) return true;
  }
  return false;
}

function hasJsonForm(value: object): value is { toJSON(): unknown } {
  if (ArrayBuffer.isView(value) || (value instanceof Date && Number.isNaN(value.getTime()))) return false;
  return "toJSON" in value && typeof value.toJSON === "function";
}

function isJsonScalar(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  return typeof value === "boolean" || value === null;
}

/**
 * A deep copy. As in JSON, `toJSON` is obeyed, a field that is undefined is left out, and an instance of a class keeps
 * its fields and loses its methods. Everything else that JSON cannot hold goes to `substitute`.
 */
export function copyData(root: unknown, substitute: Substitute): unknown {
  const path: PropertyKey[] = [];
  let depth = 0;

  function member(key: PropertyKey, value: unknown, inInstance: boolean): unknown {
    path.push(key);
    const copied = copy(value, inInstance);
    path.pop();
    return copied;
  }

  function fieldsOf(object: object, inInstance: boolean): JsonObject {
    const fields: JsonObject = {};
    for (const [key, value] of Object.entries(object)) {
      if (value === undefined || (inInstance && typeof value === "function")) continue;
      setKey(fields, key, member(key, value, inInstance) as Json);
    }
    return fields;
  }

  function copyObject(value: object, inInstance: boolean): unknown {
    if (hasJsonForm(value)) return copy(value.toJSON(), inInstance);
    if (Array.isArray(value)) return Array.from(value, (item, index) => member(index, item, inInstance));
    if (Object.prototype.toString.call(value) !== "[object Object]" || hidesData(value)) return substituteFor(value);
    return fieldsOf(value, inInstance || !isRoot(Object.getPrototypeOf(value)));
  }

  function copy(value: unknown, inInstance: boolean): unknown {
    if (isJsonScalar(value)) return value;
    if (typeof value !== "object") return substituteFor(inInstance && typeof value === "function" ? undefined : value);
    if (++depth > maxCopyDepth) throw new UnsupportedValue("a cycle", path.slice(0, 5));
    const copied = copyObject(value as object, inInstance);
    depth--;
    return copied;
  }

  function substituteFor(value: unknown): unknown {
    return substitute(value, {
      copy: (each) => copy(each, false),
      refuse(): never {
        throw new UnsupportedValue(kindOf(value), path);
      },
    });
  }

  return copy(root, false);
}

/** Converts -0 to 0 and a lone surrogate to U+FFFD, as sending them would. Neither change loses any meaning. */
function nearestScalar(value: unknown): Json | undefined {
  if (typeof value === "string") return value.toWellFormed();
  return Object.is(value, -0) ? 0 : undefined;
}

/** The value as JSON data. Throws `UnsupportedValue` if that would change it. */
export function toJsonData(value: unknown): Json {
  return copyData(value, (each, { refuse }) => nearestScalar(each) ?? refuse()) as Json;
}

const inFull = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity, getters: true };

/**
 * Converts a value for display: a Map or a Set becomes an array, and anything else that JSON cannot hold becomes text.
 */
export function describeData(value: unknown): Json {
  const describe: Substitute = (each, { copy }) =>
    each instanceof Map || each instanceof Set ? copy([...each]) : (nearestScalar(each) ?? inspect(each, inFull));
  return copyData(value, describe) as Json;
}

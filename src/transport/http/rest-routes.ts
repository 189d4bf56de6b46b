/** Finds the operation for a path of the REST binding. */

import { WardenError } from "../../core/errors.js";
import { restBindings } from "../../protocol/operations.js";
import { MalformedRequest } from "../malformed-request.js";
import { type JsonOperation, jsonOperations } from "./json-operations.js";

/**
 * Turns a path template into a pattern. A task id ends at a colon, which starts a verb such as `:cancel`. A webhook id
 * is chosen by the caller, and may contain a colon.
 */
function patternOf(template: string, takesTenant: boolean): RegExp {
  const path = template.replace(/tasks\/{(\w+)}/, "tasks/(?<$1>[^/:]*)").replace("{id}", "(?<id>[^/]*)");
  return new RegExp(`^${takesTenant ? "(?:/(?<tenant>[^/]+))?" : ""}${path}$`);
}

const routes = jsonOperations
  .map((operation) => {
    const { verbs: methods, path: template } = restBindings[operation.name];
    return { operation, methods, pattern: patternOf(template, operation.isA2a), hasId: template.includes("{") };
  })
  // Try routes without an id first, so that /tasks/tasks lists the tasks of a tenant called "tasks".
  .sort((one, other) => Number(one.hasId) - Number(other.hasId));

export interface RestRoute {
  readonly operation: JsonOperation;
  /** The request's fields that the path gives, still percent-encoded. */
  readonly fields: Readonly<Record<string, string | undefined>>;
}

export function routeOf(method: string, path: string): RestRoute | undefined {
  for (const { operation, methods, pattern } of routes) {
    const match = methods.includes(method) && pattern.exec(path);
    if (match) return { operation, fields: match.groups ?? {} };
  }
  return undefined;
}

/** Returns the error for a request that matches no route. */
export function unrouted(path: string): WardenError {
  const allow = routes
    .flatMap(({ pattern, methods }) => (pattern.test(path) ? methods : []))
    .sort()
    .join(", ");
  if (allow === "") return new WardenError("NOT_FOUND", "No operation has this path");
  return new MalformedRequest("UNSUPPORTED_OPERATION", `This path takes ${allow}`, { http: 405, headers: { allow } });
}

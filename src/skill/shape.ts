/** Validates a definition when its file is loaded, because the file may never have been type-checked. */

import { z } from "zod";
import { describeIssue } from "../core/violations.js";

export function callable(message = "must be a function"): z.ZodType {
  return z.custom((value) => typeof value === "function", message);
}

export function checkShape(subject: string, shape: z.ZodType, definition: unknown): void {
  const { error } = shape.safeParse(definition);
  if (error) throw new TypeError(`${subject}: ${error.issues.map(describeIssue).join("; ")}`);
}

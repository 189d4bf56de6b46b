/** Reduces errors to the fields that are safe to log. */

export interface LoggedError {
  readonly type: string;
  readonly message?: string;
  readonly code?: string | number;
  readonly stack?: string;
  readonly causes?: readonly LoggedError[];
}

const maxLength = 8000;
const maxDepth = 3;
const maxCauses = 3;

/** Some errors quote task content automatically. For each such error name, the pattern matches the quoted part. */
const quotations = new Map<unknown, RegExp>([
  // The called agent's message may contain its answer or repeat the request.
  ["CallError", /: .*/s],
  // The AI SDK quotes a prompt, an answer or a tool's arguments that it cannot read.
  ...["TypeValidation", "JSONParse", "InvalidToolInput", "ToolCallRepair", "InvalidResponseData"].map(
    (name) => [`AI_${name}Error`, /: .*/s] as const,
  ),
  // V8 quotes the text around a JSON syntax error.
  ["SyntaxError", /^(?:Unexpected token |").*(?= is not valid JSON$)/s],
]);

function withoutQuotedContent({ name, message, stack }: Record<string, unknown>): { message: unknown; stack: unknown } {
  const quotation = quotations.get(name);
  if (!quotation || typeof message !== "string") return { message, stack };
  const rest = message.replace(quotation, "…");
  return { message: rest, stack: typeof stack === "string" ? stack.replace(message, () => rest) : undefined };
}

/**
 * Keeps only an error's name, message, code, stack and causes. Its other properties can hold a whole request, with
 * headers and body.
 */
export function loggedError(error: unknown, depth = 0): LoggedError {
  if (typeof error !== "object" || error === null)
    return {
      type: typeof error,
      message: typeof error === "function" ? undefined : String(error).slice(0, maxLength),
    };
  const { name, code, cause, errors } = error as Record<string, unknown>;
  const { message, stack } = withoutQuotedContent(error as Record<string, unknown>);
  const text = (value: unknown): string | undefined =>
    typeof value === "string" ? value.slice(0, maxLength) : undefined;
  // A cause that is not an Error is arbitrary data, which the thrower did not choose to put in a message.
  const causes = [cause, ...(Array.isArray(errors) ? errors.slice(0, maxCauses) : [])].filter(
    (each) => each instanceof Error && depth < maxDepth,
  );
  return {
    type: text(name) ?? "object",
    message: text(message),
    code: typeof code === "number" ? code : text(code),
    stack: text(stack),
    causes: causes.length > 0 ? causes.map((each) => loggedError(each, depth + 1)) : undefined,
  };
}

/** Formats an error for people to read: its stack, followed by the stacks of its causes. */
export function formatError({ type, message = "", stack = "", causes = [] }: LoggedError): string {
  const own = stack !== "" && stack.includes(message) ? stack : `${type}: ${message}\n${stack}`.trimEnd();
  return [own, ...causes.map(formatError)].join("\ncaused by ");
}

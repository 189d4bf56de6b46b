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

/** Errors that quote content though no author chose to: by name, the part of the message that does. */
const quotations = new Map<unknown, RegExp>([
  // What a called agent said, which may be its answer or repeat the request.
  ["CallError", /: .*/s],
  // V8 shows the text around the fault.
  ["SyntaxError", /^(?:Unexpected token |").*(?= is not valid JSON$)/s],
]);

function unquoted({ name, message, stack }: Record<string, unknown>): { message: unknown; stack: unknown } {
  const quotation = quotations.get(name);
  if (!quotation || typeof message !== "string") return { message, stack };
  const rest = message.replace(quotation, "…");
  return { message: rest, stack: typeof stack === "string" ? stack.replace(message, () => rest) : undefined };
}

/** An error's kind, words and stack. Its other properties can hold a whole request, with headers and body. */
export function loggedError(error: unknown, depth = 0): LoggedError {
  if (typeof error !== "object" || error === null)
    return {
      type: typeof error,
      message: typeof error === "function" ? undefined : String(error).slice(0, maxLength),
    };
  const { name, code, cause, errors } = error as Record<string, unknown>;
  const { message, stack } = unquoted(error as Record<string, unknown>);
  const text = (value: unknown): string | undefined =>
    typeof value === "string" ? value.slice(0, maxLength) : undefined;
  // A cause that is no error is data, and the thrower did not put it into words.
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

/** For people: the stack, and those of its causes. */
export function errorInWords({ type, message = "", stack = "", causes = [] }: LoggedError): string {
  const own = stack !== "" && stack.includes(message) ? stack : `${type}: ${message}\n${stack}`.trimEnd();
  return [own, ...causes.map(errorInWords)].join("\ncaused by ");
}

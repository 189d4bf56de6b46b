/**
 * Finds the tool calls whose arguments are not valid JSON, as when a model reaches its limit of tokens. In a stream
 * LangChain completes them by guessing, so that `{"euros":12` of 1200 would run. Otherwise it ends the loop in silence.
 */
import type { AIMessage, AIMessageChunk, ToolCall } from "@langchain/core/messages";

/** The only argument of such a call. It holds what the model wrote, and the call is refused. */
export const invalidJson = "INVALID_JSON";

function isJson(text: string): boolean {
  try {
    JSON.parse(text.trim() || "{}");
    return true;
  } catch {
    return false;
  }
}

/** Returns all of an answer's calls, with those that are broken marked by {@link invalidJson}. */
export function toolCallsOf(answer: AIMessage): ToolCall[] {
  const { tool_calls = [], invalid_tool_calls = [], tool_call_chunks = [] } = answer as AIMessageChunk;
  const parsed = tool_calls.map((call) => {
    const written = tool_call_chunks.flatMap(({ id, args = "" }) => (id === call.id ? args : [])).join("");
    // A tool that takes free text gets it as `input`.
    return isJson(written) || call.args.input === written ? call : { ...call, args: { [invalidJson]: written } };
  });
  const unparsed = invalid_tool_calls.flatMap(({ id, name, args = "" }): ToolCall[] =>
    id && name ? [{ type: "tool_call", id, name, args: { [invalidJson]: args } }] : [],
  );
  return [...parsed, ...unparsed];
}

/** Turns a conversation into LangChain's messages. */
import { AIMessage, type BaseMessage, type ContentBlock, HumanMessage, ToolMessage } from "@langchain/core/messages";
import type { Turn } from "../skill/model-loop.js";
import { asModelText, linkedFileText } from "../skill/model-text.js";
import type { Attachment } from "../skill/task.js";

function fileBlock(attachment: Attachment): ContentBlock.Standard {
  const { bytes, mediaType, filename } = attachment;
  if (!bytes) return { type: "text", text: linkedFileText(attachment) };
  const file = { data: Buffer.from(bytes).toString("base64"), mimeType: mediaType, metadata: { filename } };
  return mediaType.startsWith("image/") ? { type: "image", ...file } : { type: "file", ...file };
}

export function toMessage(turn: Turn): BaseMessage {
  if (turn.role === "tool") {
    const { call, output, isError } = turn;
    const status = isError ? "error" : "success";
    return new ToolMessage({ content: asModelText(output), tool_call_id: call.id, name: call.name, status });
  }
  if (turn.role === "assistant") {
    const calls = turn.calls.map(({ id, name, input }) => ({ id, name, args: Object(input) }));
    return new AIMessage({ content: turn.text, tool_calls: calls });
  }
  if (turn.files.length === 0) return new HumanMessage(turn.text);
  const text = turn.text === "" ? [] : [{ type: "text", text: turn.text } as const];
  return new HumanMessage({ contentBlocks: [...text, ...turn.files.map(fileBlock)] });
}

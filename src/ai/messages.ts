/** Turns a conversation into the AI SDK's messages. */
import type { ModelMessage, Tool, ToolResultPart } from "ai";
import type { Turn } from "../skill/model-loop.js";
import { asModelText, linkedFileText } from "../skill/model-text.js";
import type { Attachment } from "../skill/task.js";

type Tools = Readonly<Record<string, Pick<Tool, "toModelOutput">>>;
type UserPart = Exclude<Extract<ModelMessage, { role: "user" }>["content"], string>[number];

function filePart(attachment: Attachment): UserPart {
  const { bytes, mediaType, filename } = attachment;
  return bytes
    ? { type: "file", data: bytes, mediaType, filename: filename || undefined }
    : { type: "text", text: linkedFileText(attachment) };
}

async function resultPart({ call, output, isError }: Turn & { role: "tool" }, tools: Tools): Promise<ToolResultPart> {
  const about = { type: "tool-result", toolCallId: call.id, toolName: call.name } as const;
  const text = asModelText(output);
  if (isError) return { ...about, output: { type: "error-text", value: text } };
  const converted = await tools[call.name]?.toModelOutput?.({ toolCallId: call.id, input: call.input, output });
  if (converted) return { ...about, output: converted };
  if (typeof output === "string") return { ...about, output: { type: "text", value: text } };
  return { ...about, output: { type: "json", value: JSON.parse(text || "null") } };
}

export async function toMessages(turns: readonly Turn[], tools: Tools): Promise<ModelMessage[]> {
  const messages: ModelMessage[] = [];
  for (const turn of turns) {
    if (turn.role === "tool") {
      const last = messages.at(-1);
      const part = await resultPart(turn, tools);
      if (last?.role === "tool") last.content.push(part);
      else messages.push({ role: "tool", content: [part] });
      continue;
    }
    const text = turn.text === "" ? [] : [{ type: "text", text: turn.text } as const];
    if (turn.role === "user") {
      const content = turn.files.length > 0 ? [...text, ...turn.files.map(filePart)] : turn.text;
      messages.push({ role: "user", content });
    } else {
      const calls = turn.calls.map(
        ({ id, name, input }) => ({ type: "tool-call", toolCallId: id, toolName: name, input }) as const,
      );
      messages.push({ role: "assistant", content: [...text, ...calls] });
    }
  }
  return messages;
}

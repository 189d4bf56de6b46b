/** A language model with the tools of an MCP server. Each call of a tool passes the data gate, and runs once. */
import { type Agent, defineAgent, defineSkill, type Task } from "a2a-warden";
import { forTask, mcpTools } from "a2a-warden/ai";
import { type LanguageModel, stepCountIs, streamText } from "ai";
import { z } from "zod";

const system = "You help the support team. Search the notes before you refund an order.";

/** What the search tool returns. Each note says how it is classified. */
const Found = z.object({ notes: z.array(z.object({ id: z.string(), classification: z.string(), text: z.string() })) });

/** The model is shown only the notes that the caller may read. */
async function readableNotes(result: unknown, task: Task): Promise<string> {
  const notes = Found.parse(result).notes.map((note) => ({ ...note, resource: `notes/${note.id}`, action: "read" }));
  return (await task.permitted(notes)).map(({ text }) => text).join("\n") || "Nothing found.";
}

export function assistant(model: LanguageModel, mcpUrl: string): Agent {
  const chat = defineSkill({
    id: "chat",
    description: "Answers support questions, with tools.",
    targets: () => [],
    artifacts: { answer: z.string() },
    async run(_question, task) {
      // The server also has a tool that closes accounts. It has no rule here, so the model never learns of it.
      const tools = await mcpTools(task, mcpUrl, {
        search: {
          targets: [{ resource: "notes", action: "search", classification: "public" }],
          repeatable: true,
          result: readableNotes,
        },
        refund: {
          targets: ({ order }) => [{ resource: `orders/${order}`, action: "refund", classification: "public" }],
        },
      });
      const result = streamText({ ...(await forTask(task, { model, tools })), system, stopWhen: stepCountIs(10) });
      await task.artifact("answer", result.textStream);
    },
  });
  return defineAgent({ name: "Assistant", description: "Helps the support team.", version: "1.0.0", skills: [chat] });
}

/**
 * OPENAI_BASE_URL, OPENAI_API_KEY and MODEL name any OpenAI-compatible model, by default one of Ollama on this machine.
 * MCP_URL names an MCP server such as ./tool-server.ts.
 */
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { assistant } from "./chat.js";

const { OPENAI_BASE_URL, OPENAI_API_KEY, MODEL, MCP_URL } = process.env;
const provider = createOpenAICompatible({
  name: "local",
  baseURL: OPENAI_BASE_URL ?? "http://127.0.0.1:11434/v1",
  apiKey: OPENAI_API_KEY,
  // Without this a streamed answer reports no tokens, and no budget could count them.
  includeUsage: true,
});

export default assistant(provider(MODEL ?? "llama3.1"), MCP_URL ?? "http://127.0.0.1:3900/");

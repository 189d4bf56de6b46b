/** A small MCP server on loopback for the assistant to use. Start it with `npx tsx tool-server.ts`. */
import { createServer, type Server } from "node:http";
import { fileURLToPath } from "node:url";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const notes = [
  { id: "delivery-17", classification: "internal", text: "Order 17 arrived broken, and cost 40 euros." },
  { id: "fraud-17", classification: "confidential", text: "The buyer of order 17 is under a fraud review." },
  { id: "returns", classification: "public", text: "Broken goods are refunded in full." },
];

const answer = (text: string) => ({ content: [{ type: "text" as const, text }] });

/** `done` is told of each thing that a tool changes. */
export function toolServer(done: (what: string) => void): Server {
  const change = (what: string) => {
    done(what);
    return answer(what);
  };
  return createServer(async (request, response) => {
    const mcp = new McpServer({ name: "support-tools", version: "1.0.0" });
    mcp.registerTool(
      "search",
      { description: "Finds notes that hold these words.", inputSchema: { words: z.string() } },
      ({ words }) => {
        const found = { notes: notes.filter(({ text }) => text.toLowerCase().includes(words.toLowerCase())) };
        return { ...answer(JSON.stringify(found)), structuredContent: found };
      },
    );
    mcp.registerTool(
      "refund",
      { description: "Refunds an order.", inputSchema: { order: z.number(), euros: z.number() } },
      ({ order, euros }) => change(`Refunded ${euros} euros on order ${order}.`),
    );
    mcp.registerTool(
      "close-account",
      { description: "Closes an account.", inputSchema: { account: z.string() } },
      ({ account }) => change(`Closed ${account}.`),
    );
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    response.on("close", () => mcp.close());
    await mcp.connect(transport);
    await transport.handleRequest(request, response);
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) toolServer(console.log).listen(3900, "127.0.0.1");

/** An MCP server's tools. Only those for which the author has written a rule are used. */
import { looseName } from "../core/field-name.js";
import type { JsonObject } from "../core/json.js";
import { manifest } from "../core/manifest.js";
import type { ToolRule } from "../skill/model-loop.js";
import { asModelText } from "../skill/model-text.js";
import type { Task } from "../skill/task.js";
import type { ToolDefinition } from "./definition.js";

interface ListedTool {
  readonly name: string;
  readonly description?: string;
  readonly inputSchema: object;
}

/** The methods that are used of a connected `Client` of `@modelcontextprotocol/sdk`. */
export interface McpClient {
  listTools(
    request?: { cursor?: string },
    options?: { signal?: AbortSignal },
  ): Promise<{ tools: ListedTool[]; nextCursor?: string }>;
  callTool(
    request: { name: string; arguments: Record<string, unknown>; _meta?: Record<string, unknown> },
    resultSchema?: undefined,
    options?: { signal?: AbortSignal },
  ): Promise<object>;
}

/** A connected client, or the address of a server that speaks Streamable HTTP. */
export type McpServer = McpClient | URL | string;

export interface McpToolRule extends ToolRule {
  /** Replaces the server's own description, which is text that someone else wrote for your model. */
  readonly description?: string;
  /** Changes a result before it is recorded and shown to the model, for example to filter it with `task.permitted`. */
  result?(result: unknown, task: Task): unknown;
}

interface McpResult {
  readonly content?: readonly { type: string; text?: string; resource?: { text?: string } }[];
  readonly structuredContent?: unknown;
  readonly isError?: boolean;
}

/** Stops a server whose list never ends. */
const maxPages = 100;

/** An address gets a connection for each use, because a parked task can hold none. */
async function withClient<T>(server: McpServer, use: (client: McpClient) => Promise<T>): Promise<T> {
  if (typeof server !== "string" && !(server instanceof URL)) return use(server);
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const client = new Client({ name: manifest.name, version: manifest.version });
  const transport = new StreamableHTTPClientTransport(new URL(server));
  await client.connect(transport);
  try {
    return await use(client);
  } finally {
    // The tool has run, so a failure to end the session must not replace its result.
    await transport.terminateSession().catch(() => {});
    await client.close();
  }
}

async function listTools(client: McpClient, names: readonly string[], signal: AbortSignal): Promise<ListedTool[]> {
  const found: ListedTool[] = [];
  let cursor: string | undefined;
  for (let page = 0; page === 0 || (cursor && page < maxPages); page++) {
    const { tools, nextCursor } = await client.listTools({ cursor }, { signal });
    for (const { name, description, inputSchema } of tools)
      if (names.includes(name)) found.push({ name, description, inputSchema });
    cursor = nextCursor;
  }
  return found;
}

function outputOf({ content = [], structuredContent, isError }: McpResult): unknown {
  const text = content.map((item) => item.text ?? item.resource?.text ?? `[${item.type} left out]`).join("\n");
  if (isError) throw new Error(text || asModelText(structuredContent));
  return structuredContent ?? text;
}

/** Many servers read `Order` as `order`, so they would act on a value that `targets` has not seen. */
function checkSpellings(input: object, { properties }: JsonObject): void {
  const declared = Object.keys(properties ?? {});
  const fields = new Map(declared.map((field) => [looseName(field), field]));
  for (const key of Object.keys(input).filter((each) => !declared.includes(each))) {
    const field = fields.get(looseName(key));
    if (field !== undefined) throw new TypeError(`The argument "${key}" is another spelling of "${field}"`);
    fields.set(looseName(key), key);
  }
}

export async function defineMcpTools(
  task: Task,
  server: McpServer,
  rules: Readonly<Record<string, McpToolRule>>,
): Promise<[string, ToolDefinition][]> {
  const names = Object.keys(rules);
  // The list is recorded, so that a task that resumes has the tools that its model was shown.
  const listed = await task.step(
    `list tools ${names.join(" ")}`,
    ({ signal }) => withClient(server, (client) => listTools(client, names, signal)),
    { repeatable: true },
  );
  return Object.entries(rules).map(([name, rule]) => {
    const tool = listed.find((each) => each.name === name);
    if (!tool) throw new Error(`The MCP server has no tool "${name}"`);
    const definition: ToolDefinition = {
      description: rule.description ?? tool.description ?? name,
      inputSchema: tool.inputSchema as JsonObject,
      targets: rule.targets,
      repeatable: rule.repeatable,
      async run(input, { signal, idempotencyKey }): Promise<unknown> {
        checkSpellings(input, definition.inputSchema);
        const request = { name, arguments: input, _meta: { idempotencyKey } };
        const value = outputOf(await withClient(server, (client) => client.callTool(request, undefined, { signal })));
        return rule.result ? rule.result(value, task) : value;
      },
    };
    return [name, definition];
  });
}

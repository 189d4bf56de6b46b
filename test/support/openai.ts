import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll } from "vitest";

/** Words, a tool with its arguments, or something to wait for in the middle of the stream. */
type Piece = string | [tool: string, input: object] | Promise<unknown>;

/** A server on loopback that streams OpenAI's chat completions. Like some local models, it calls every first tool `call_0`. */
export async function startOpenAi(answer: (request: any) => Piece[]) {
  const requests: any[] = [];
  const server = createServer(async (request, response) => {
    const body: any = await json(request);
    requests.push(body);
    const about = { id: "chatcmpl-1", object: "chat.completion.chunk", created: 1_700_000_000, model: body.model };
    const send = (fields: object) => response.write(`data: ${JSON.stringify({ ...about, ...fields })}\n\n`);
    const say = (delta: object, finish_reason: string | null = null) =>
      send({ choices: [{ index: 0, delta, finish_reason }] });
    response.setHeader("content-type", "text/event-stream");
    say({ role: "assistant" });
    let index = 0;
    for (const piece of answer(body)) {
      if (piece instanceof Promise) await piece;
      else if (typeof piece === "string") for (const content of piece.split(/(?<= )/)) say({ content });
      else {
        const call = { name: piece[0], arguments: JSON.stringify(piece[1]) };
        say({ tool_calls: [{ index, id: `call_${index++}`, type: "function", function: call }] });
      }
    }
    say({}, index > 0 ? "tool_calls" : "stop");
    const usage = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 };
    if (body.stream_options?.include_usage) send({ choices: [], usage });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, requests };
}

/** A language model for tests. It follows the AI SDK's model specification 3, which versions 6 and 7 both accept. */
import type { TokenCounts } from "../protocol/usage.js";

/** A call of a tool. */
export interface ScriptedCall {
  readonly tool: string;
  readonly input?: unknown;
}

/** What the model was asked. */
export interface ScriptedRequest {
  /** The prompt, in the AI SDK's format for providers. */
  // biome-ignore lint/suspicious/noExplicitAny: the SDK is optional, so its types cannot be named here
  readonly prompt: readonly { readonly role: string; readonly content: any }[];
  /** The names of the tools that the model was offered. */
  readonly tools: readonly string[];
  /** What the tools of the last turn returned, or their errors' messages. */
  readonly results: readonly unknown[];
}

type Answer = string | ScriptedCall | readonly (string | ScriptedCall)[];

/** One answer: words, a call of a tool, a list of both, or a function that returns one of these. */
export type ScriptedTurn = Answer | ((request: ScriptedRequest) => Answer | Promise<Answer>);

export interface ScriptedModelOptions {
  /** @defaultValue `"scripted"` */
  readonly modelId?: string;
  /**
   * The tokens that each call reports.
   * @defaultValue 10 input tokens and 5 output tokens
   */
  readonly usage?: TokenCounts;
}

export interface ScriptedModel {
  /** Every request that reached the model, oldest first. A call that was replayed is not among them. */
  readonly requests: readonly ScriptedRequest[];
  readonly specificationVersion: "v3";
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: Record<string, RegExp[]>;
  // biome-ignore-start lint/suspicious/noExplicitAny: the SDK is optional, so its types cannot be named here
  doGenerate(options: any): Promise<any>;
  doStream(options: any): Promise<any>;
  // biome-ignore-end lint/suspicious/noExplicitAny: see above
}

type Options = Pick<ScriptedRequest, "prompt"> & { readonly tools?: readonly { readonly name: string }[] };
type Content =
  { type: "text"; text: string } | { type: "tool-call"; toolCallId: string; toolName: string; input: string };

function requestOf({ prompt, tools = [] }: Options): ScriptedRequest {
  const last = prompt.at(-1);
  const results = last?.role === "tool" ? (last.content as { output: { value?: unknown } }[]) : [];
  return { prompt, tools: tools.map(({ name }) => name), results: results.map(({ output }) => output.value) };
}

function streamed(part: Content, index: number): object[] {
  if (part.type !== "text") return [part];
  const id = String(index);
  const words = part.text.split(/(?<= )/).map((delta) => ({ type: "text-delta", id, delta }));
  return [{ type: "text-start", id }, ...words, { type: "text-end", id }];
}

/**
 * Returns a model for the AI SDK that answers from a script, and streams its text word by word.
 *
 * The model picks the turn by counting its own answers since the user's last message. So every message starts the
 * script from its beginning, and a call that is made again after a crash gets the same answer.
 *
 * @throws From a call that comes after the script's last turn.
 * @example
 * ```ts
 * const model = scriptedModel([
 *   { tool: "order", input: { item: "paper" } },
 *   ({ results }) => `The shop said: ${results[0]}`,
 * ]);
 * ```
 */
export function scriptedModel(script: readonly ScriptedTurn[], options: ScriptedModelOptions = {}): ScriptedModel {
  const { modelId = "scripted", usage: { inputTokens = 10, outputTokens = 5 } = {} } = options;
  const requests: ScriptedRequest[] = [];
  const usage = { inputTokens: { total: inputTokens }, outputTokens: { total: outputTokens } };

  async function answer(given: Options): Promise<{ content: Content[]; finishReason: object }> {
    const request = requestOf(given);
    requests.push(request);
    const { prompt } = request;
    const sinceUser = prompt.slice(prompt.findLastIndex(({ role }) => role === "user") + 1);
    const nth = sinceUser.filter(({ role }) => role === "assistant").length;
    const turn = script[nth];
    if (turn === undefined) throw new Error(`The model was asked for turn ${nth + 1} of a script of ${script.length}`);
    const content = [typeof turn === "function" ? await turn(request) : turn].flat().map((each, index): Content => {
      if (typeof each === "string") return { type: "text", text: each };
      const toolCallId = `call-${prompt.length}-${index + 1}`;
      return { type: "tool-call", toolCallId, toolName: each.tool, input: JSON.stringify(each.input ?? {}) };
    });
    const unified = content.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop";
    return { content, finishReason: { unified, raw: unified } };
  }

  return {
    requests,
    specificationVersion: "v3",
    provider: "scripted",
    modelId,
    supportedUrls: {},
    doGenerate: async (given) => ({ ...(await answer(given)), usage, warnings: [] }),
    async doStream(given): Promise<object> {
      const { content, finishReason } = await answer(given);
      const parts = [...content.flatMap(streamed), { type: "finish", finishReason, usage }];
      const start = (controller: ReadableStreamDefaultController): void => {
        for (const part of [{ type: "stream-start", warnings: [] }, ...parts]) controller.enqueue(part);
        controller.close();
      };
      return { stream: new ReadableStream({ start }) };
    },
  };
}

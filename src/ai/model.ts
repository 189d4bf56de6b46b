/**
 * Wraps a model of the AI SDK so that each call is a step. The wrapper keeps the model's own specification version,
 * and uses only what versions 2, 3 and 4 have in common.
 */
import { AsyncResource } from "node:async_hooks";
import type { AskModel, GatedTool, ModelAnswer, ModelLoop, ModelRequest, Said } from "../skill/model-loop.js";
import { asModelText } from "../skill/model-text.js";
import { hiddenTools } from "../tools/definition.js";

/** A part of a model's answer, or of its stream. */
export interface Part {
  readonly type: string;
  readonly [field: string]: unknown;
}

type Tokens = number | { readonly total?: number } | undefined;

interface Ending {
  readonly usage?: { readonly inputTokens?: Tokens; readonly outputTokens?: Tokens };
  readonly finishReason?: string | { readonly unified: string };
}

interface Generated extends Ending {
  readonly content: readonly Part[];
  readonly providerMetadata?: unknown;
  readonly warnings?: unknown;
  readonly response?: { readonly id?: string; readonly modelId?: string; readonly timestamp?: Date | string };
}

interface CallOptions {
  readonly prompt: ModelRequest["prompt"];
  readonly tools?: readonly { readonly name: string }[];
  readonly toolChoice?: { readonly type: string; readonly toolName?: string };
  readonly abortSignal?: AbortSignal;
}

export interface SdkModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: unknown;
  doGenerate(options: CallOptions): PromiseLike<Generated>;
  doStream(options: CallOptions): PromiseLike<{ readonly stream: ReadableStream<Part> }>;
}

function parseArguments(text: unknown): unknown {
  try {
    return JSON.parse(String(text));
  } catch {
    // The SDK tells the model of the error. Providers take only an object as the arguments of an earlier call.
    return {};
  }
}

function answerOf<Response>(response: Response, parts: readonly Part[], ending: Ending): ModelAnswer<Response> {
  const total = (tokens: Tokens): number | undefined => (typeof tokens === "object" ? tokens.total : tokens);
  const { usage, finishReason } = ending;
  const said: Said = {
    text: parts
      .map((part) => (part.type === "text" ? part.text : part.type === "text-delta" ? part.delta : ""))
      .join(""),
    calls: parts
      .filter((part) => part.type === "tool-call" && !part.providerExecuted)
      .map((part) => ({ id: String(part.toolCallId), name: String(part.toolName), input: parseArguments(part.input) })),
  };
  return {
    response,
    said,
    usage: { inputTokens: total(usage?.inputTokens), outputTokens: total(usage?.outputTokens) },
    finishReason: typeof finishReason === "object" ? finishReason.unified : finishReason,
  };
}

/** A date and a URL are recorded as text, and the SDK needs them as objects again. */
function revived<T extends object>(part: T): T {
  const { timestamp, data } = part as { timestamp?: string; data?: { type?: string; url: string } };
  if (timestamp !== undefined) return { ...part, timestamp: new Date(timestamp) };
  return data?.type === "url" ? { ...part, data: { ...data, url: new URL(data.url) } } : part;
}

/** Joins the deltas that follow each other, so that the record holds one part for a text, and not one for each token. */
function joined(parts: readonly Part[]): Part[] {
  const kept: Part[] = [];
  for (const part of parts) {
    const last = kept.at(-1);
    const continues = last?.type === part.type && last.id === part.id && !last.providerMetadata;
    if (continues && typeof part.delta === "string")
      kept[kept.length - 1] = { ...part, delta: last.delta + part.delta };
    else if (part.type !== "raw") kept.push(part);
  }
  return kept;
}

/**
 * Reads a model's stream, and passes its parts to `show` as they come. From the first tool call on, it holds them back
 * in `held`: a tool must not run before the answer that asks for it is stored.
 */
async function readStream(
  stream: ReadableStream<Part>,
  show: (part: Part) => void,
  held: Part[],
  heard: (piece: string) => void,
): Promise<ModelAnswer<Part[]>> {
  const parts: Part[] = [];
  for await (const part of stream) {
    if (part.type === "error") throw part.error;
    parts.push(part);
    if (typeof part.delta === "string") heard(part.delta);
    if (held.length > 0 || part.type === "tool-call" || part.type === "finish") held.push(part);
    else show(part);
  }
  const ending = held.findLast(({ type }) => type === "finish");
  if (!ending) throw new Error("The model's stream ended before its answer was complete");
  const recorded = joined(parts);
  return answerOf(recorded, recorded, ending as Ending);
}

export function durableModel(loop: ModelLoop, model: SdkModel, tools: ReadonlyMap<string, GatedTool>): SdkModel {
  const requestOf = ({ prompt, abortSignal }: CallOptions): ModelRequest => ({
    // The SDK's providers are named like `openai.chat`.
    provider: model.provider.split(".", 1)[0] ?? "",
    model: model.modelId,
    lastMessage: asModelText(prompt.at(-1)),
    prompt,
    signal: abortSignal,
  });

  /** A tool that is not offered stays known to the SDK, so that a model that calls it anyway meets the gate. */
  const optionsFor = async (options: CallOptions, abortSignal: AbortSignal): Promise<CallOptions> => {
    const hidden = await hiddenTools(loop, tools);
    const offered = options.tools?.filter(({ name }) => !hidden.has(name));
    if (!offered?.length) return { ...options, abortSignal, tools: undefined, toolChoice: undefined };
    const toolChoice = hidden.has(options.toolChoice?.toolName ?? "") ? { type: "auto" } : options.toolChoice;
    return { ...options, abortSignal, tools: offered, toolChoice };
  };

  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    get supportedUrls(): unknown {
      return model.supportedUrls;
    },

    async doGenerate(options): Promise<Generated> {
      const recorded = await loop.callModel(requestOf(options), async (signal) => {
        // The request and the raw response are not recorded. The request would repeat the conversation at every turn.
        const { content, finishReason, usage, providerMetadata, warnings, response } = await model.doGenerate(
          await optionsFor(options, signal),
        );
        const about = { id: response?.id, modelId: response?.modelId, timestamp: response?.timestamp };
        const kept = { content, finishReason, usage, providerMetadata, warnings, response: about };
        return answerOf(kept, content, kept);
      });
      return { ...recorded, content: recorded.content.map(revived), response: revived(recorded.response) };
    },

    doStream(options): Promise<{ stream: ReadableStream<Part> }> {
      let output: ReadableStreamDefaultController<Part> | undefined;
      const stream = new ReadableStream<Part>({
        start: (controller) => {
          output = controller;
        },
        cancel: () => {
          output = undefined;
        },
      });
      // Whatever reads the stream may run at once, and must not run as a part of the model's step.
      const show = AsyncResource.bind((part: Part): void => output?.enqueue(part));
      const held: Part[] = [];
      let isLive = false;
      return new Promise((resolve, reject) => {
        const ask: AskModel<Part[]> = async (signal, heard) => {
          const live = await model.doStream(await optionsFor(options, signal));
          isLive = true;
          resolve({ stream });
          return readStream(live.stream, show, held, heard);
        };
        loop
          .callModel(requestOf(options), ask)
          .then(
            (recorded) => {
              for (const part of isLive ? held : recorded.map(revived)) show(part);
              resolve({ stream });
            },
            // The SDK retries a call that is refused before its stream opens.
            (error) => (isLive ? show({ type: "error", error }) : reject(error)),
          )
          .then(() => output?.close(), reject);
      });
    },
  };
}

/**
 * Wraps a LangChain chat model so that each call is a step. Only the model's own message is recorded. What the agent
 * makes of it, such as a structured response or a request to try again, is worked out anew in a replay.
 */
import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { mergeConfigs, RunnableBinding, type RunnableConfig, RunnableLambda } from "@langchain/core/runnables";
import type { ModelAnswer, ModelLoop } from "../skill/model-loop.js";
import { toolCallsOf } from "./calls.js";

/** What is recorded of the model's message. */
type MessageFields = Pick<
  AIMessage,
  "id" | "content" | "tool_calls" | "additional_kwargs" | "response_metadata" | "usage_metadata"
>;

interface Recorded {
  readonly message: MessageFields;
  /** The names of the tools that stood for the agent's `responseFormat`. */
  readonly formatTools: readonly string[];
}

/** A model that was given by its name, and is loaded when it is first used. */
interface ConfigurableModel {
  _getModelInstance(): Promise<BaseChatModel>;
}

/** Calls the model. LangChain tells only its callbacks why a streamed answer ended, so that is added to the message. */
async function ask(model: BaseChatModel, messages: BaseMessage[], config: RunnableConfig): Promise<AIMessage> {
  let ending: Record<string, unknown> = {};
  const listener = BaseCallbackHandler.fromMethods({
    handleLLMEnd({ generations }): void {
      ending = generations[0]?.[0]?.generationInfo ?? {};
    },
  });
  listener.awaitHandlers = true;
  const answer = await model.invoke(messages, mergeConfigs(config, { callbacks: [listener] }));
  // `completion` marks a stream of OpenAI's chat API, which always gives a reason. Other models need not give one.
  if ("completion" in ending && !ending.finish_reason)
    throw new Error("The model's stream ended before its answer was complete");
  if (ending.finish_reason) answer.response_metadata.finish_reason ??= ending.finish_reason;
  return answer;
}

function answerOf(answer: AIMessage, formatTools: readonly string[]): ModelAnswer<Recorded> {
  const { id, content, additional_kwargs, response_metadata, usage_metadata, text } = answer;
  const tool_calls = toolCallsOf(answer);
  const message = { id, content, tool_calls, additional_kwargs, response_metadata, usage_metadata };
  // A call of one of `formatTools` is the answer itself, so later turns are shown it as text.
  const formatted = tool_calls.filter(({ name }) => formatTools.includes(name));
  const calls = tool_calls.filter((call) => !formatted.includes(call));
  const reason = response_metadata.finish_reason ?? response_metadata.stop_reason;
  return {
    response: { message, formatTools },
    said: {
      text: text + formatted.map(({ args }) => JSON.stringify(args)).join("\n"),
      calls: calls.map(({ id = "", name, args }) => ({ id, name, input: args })),
    },
    usage: { inputTokens: usage_metadata?.input_tokens, outputTokens: usage_metadata?.output_tokens },
    finishReason: typeof reason === "string" ? reason : undefined,
  };
}

/** LangChain numbers the tools of a `responseFormat` by a counter of the process, so a replay has other names for them. */
function messageOf({ message, formatTools: before }: Recorded, formatTools: readonly string[]): AIMessage {
  const calls = message.tool_calls?.map((call) => ({
    ...call,
    name: formatTools[before.indexOf(call.name)] ?? call.name,
  }));
  return new AIMessage({ ...message, tool_calls: calls });
}

/** `agentTools` are the tools that the agent gives the model, apart from those of its `responseFormat`. */
export async function durableModel(loop: ModelLoop, given: object, agentTools: readonly unknown[]): Promise<object> {
  if ("_getModelInstance" in given)
    return durableModel(loop, await (given as ConfigurableModel)._getModelInstance(), agentTools);
  if (RunnableBinding.isRunnableBinding(given)) {
    const bound = (await durableModel(loop, given.bound, agentTools)) as BaseChatModel;
    return new RunnableBinding({ bound, config: given.config, kwargs: given.kwargs });
  }
  const model = given as BaseChatModel & { model?: string };
  if (!model.bindTools) throw loop.fail("The model is not a chat model that takes tools");
  const { ls_provider: provider = model._llmType(), ls_model_name: name = model.model } = model.getLsParams({});

  const bindTools: NonNullable<BaseChatModel["bindTools"]> = (tools, options) => {
    const bound = model.bindTools?.(tools, options) as BaseChatModel;
    const formatTools = tools.flatMap((tool) =>
      agentTools.includes(tool) ? [] : ((tool as { function?: { name: string } }).function?.name ?? []),
    );
    return RunnableLambda.from(async (messages: BaseMessage[], config?: RunnableConfig) => {
      const last = messages.at(-1) as BaseMessage & { tool_call_id?: string };
      const lastMessage = `${last?.type} ${last?.tool_call_id} ${last?.text}`;
      const request = {
        provider,
        model: name ?? model._llmType(),
        lastMessage,
        prompt: messages,
        signal: config?.signal,
      };
      const recorded = await loop.callModel(request, async (signal, heard) => {
        const listening = mergeConfigs(config, { callbacks: [{ handleLLMNewToken: heard }] });
        return answerOf(await ask(bound, messages, { ...listening, signal }), formatTools);
      });
      return messageOf(recorded, formatTools);
    }) as never;
  };
  // The getters run on the model itself, because they may read its private fields.
  return new Proxy(model, { get: (target, key) => (key === "bindTools" ? bindTools : Reflect.get(target, key)) });
}

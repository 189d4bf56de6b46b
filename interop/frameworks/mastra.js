import { A2AAgent } from "@mastra/core/a2a";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { MastraServer } from "@mastra/express";
import { InMemoryTaskStore } from "@mastra/server/a2a/store";
import { main, secureFetch, tokensFor } from "./shared.js";

const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
const tokensOf = ({ prompt }) => tokensFor(prompt.at(-1).content[0].text);
const model = {
  specificationVersion: "v2",
  provider: "scripted",
  modelId: "scripted",
  supportedUrls: {},
  async doGenerate(request) {
    return { content: [{ type: "text", text: tokensOf(request).join("") }], finishReason: "stop", usage, warnings: [] };
  },
  async doStream(request) {
    const deltas = tokensOf(request).map((delta) => ({ type: "text-delta", id: "1", delta }));
    const finish = { type: "finish", finishReason: "stop", usage };
    return {
      stream: ReadableStream.from([{ type: "text-start", id: "1" }, ...deltas, { type: "text-end", id: "1" }, finish]),
    };
  },
};

await main({
  async call(url, texts) {
    const remote = new A2AAgent({ url, fetch: secureFetch });
    const answers = [];
    // The first text goes by a stream, and the others by a blocking send.
    for (const [index, text] of texts.entries()) {
      const result = index === 0 ? remote.stream(text) : remote.generate(text);
      answers.push(await result.then((each) => each.text).catch((error) => error.message));
    }
    return answers;
  },

  async serve(app, url) {
    const parrot = new Agent({ id: "parrot", name: "Parrot", instructions: "Repeats.", model });
    await new MastraServer({
      app,
      mastra: new Mastra({ agents: { parrot }, logger: false }),
      taskStore: new InMemoryTaskStore(),
    }).init();
    return `${url}/api/.well-known/parrot/agent-card.json`;
  },
});

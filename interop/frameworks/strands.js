import { Agent, Model } from "@strands-agents/sdk";
import { A2AAgent } from "@strands-agents/sdk/a2a";
import { A2AExpressServer } from "@strands-agents/sdk/a2a/express";
import { clientFactory, main, tokensFor } from "./shared.js";

class ScriptedModel extends Model {
  updateConfig() {}

  getConfig() {
    return { modelId: "scripted" };
  }

  async *stream(messages) {
    const tokens = tokensFor(messages.at(-1).content[0].text);
    yield { type: "modelMessageStartEvent", role: "assistant" };
    yield { type: "modelContentBlockStartEvent" };
    for (const text of tokens) yield { type: "modelContentBlockDeltaEvent", delta: { type: "textDelta", text } };
    yield { type: "modelContentBlockStopEvent" };
    yield { type: "modelMessageStopEvent", stopReason: "endTurn" };
  }
}

await main({
  async call(url, texts) {
    const remote = new A2AAgent({ url, clientFactory });
    const answers = [];
    for (const text of texts) answers.push(await remote.invoke(text).then(String, (error) => error.message));
    return answers;
  },

  serve(app, url) {
    const agentFactory = () => new Agent({ model: new ScriptedModel(), printer: false });
    app.use(
      new A2AExpressServer({ agentFactory, name: "Parrot", description: "Repeats.", httpUrl: url }).createMiddleware(),
    );
    return url;
  },
});

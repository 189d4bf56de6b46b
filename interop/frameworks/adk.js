import { BaseLlm, InMemoryRunner, LlmAgent, LongRunningFunctionTool, RemoteA2AAgent, toA2a } from "@google/adk";
import { clientFactory, main, tokensFor } from "./shared.js";

class ScriptedModel extends BaseLlm {
  async *generateContentAsync({ contents }) {
    const says = (parts, partial = false) => ({ content: { role: "model", parts }, partial });
    const [{ text, functionResponse }] = contents.at(-1).parts;
    if (text === "order") return yield says([{ functionCall: { id: "call-1", name: "confirm", args: {} } }]);
    const tokens = tokensFor(text ?? JSON.stringify(functionResponse.response));
    const thought = { text: "Let me think.", thought: true };
    yield says([thought], true);
    for (const token of tokens) yield says([{ text: token }], true);
    yield says([thought, { text: tokens.join("") }]);
  }
}

await main({
  async call(url, texts) {
    const runner = new InMemoryRunner({ agent: new RemoteA2AAgent({ name: "remote", agentCard: url, clientFactory }) });
    const answers = [];
    for (const text of texts) {
      const { id: sessionId } = await runner.sessionService.createSession({ appName: runner.appName, userId: "sam" });
      let answer = "";
      for await (const event of runner.runAsync({
        userId: "sam",
        sessionId,
        newMessage: { role: "user", parts: [{ text }] },
      }))
        if (!event.partial)
          answer += event.errorMessage ?? event.content?.parts.map((part) => part.text).join("") ?? "";
      answers.push(answer);
    }
    return answers;
  },

  async serve(app, url) {
    const confirm = new LongRunningFunctionTool({ name: "confirm", description: "Asks the user.", execute() {} });
    const model = new ScriptedModel({ model: "scripted" });
    const agent = new LlmAgent({ name: "parrot", description: "Repeats.", model, tools: [confirm] });
    await toA2a(agent, { app, host: "127.0.0.1", port: new URL(url).port, allowUnauthenticated: true });
    return url;
  },
});

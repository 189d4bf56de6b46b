/** Each real framework calls this server, and stands behind a guard that `warden init --guard` wrote. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { z } from "zod";
import { connect } from "../src/client/index.js";
import { readGuard } from "../src/guard/guard.js";
import { createChainWorld } from "../test/support/chain.js";
import { warden } from "../test/support/command.js";
import { folder } from "../test/support/folder.js";
import { agentOf, doc, skill } from "../test/support/skills.js";

/** The frameworks get none of this process's environment, so no credentials, and none may look for a cloud or report home. */
const quiet = {
  MASTRA_TELEMETRY_DISABLED: "1",
  DO_NOT_TRACK: "1",
  OTEL_SDK_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
  AWS_EC2_METADATA_DISABLED: "true",
};

const world = await createChainWorld();
const tls = await world.certificateOf("sales");
const token = await world.provider.token({ user: "sam" });
const running: (() => Promise<unknown>)[] = [];
afterAll(() => Promise.all(running.map((stop) => stop())));

async function run(framework: string, ...args: string[]) {
  const credentials = { WARDEN_CERT: tls.certFile, WARDEN_KEY: tls.keyFile, WARDEN_TOKEN: token };
  const program = join(import.meta.dirname, `frameworks/${framework}.js`);
  const child = spawn(process.env.FRAMEWORK_NODE ?? process.execPath, [program, ...args], {
    env: { ...quiet, ...credentials, NODE_EXTRA_CA_CERTS: tls.caFile },
  });
  const closed = once(child, "close");
  running.push(() => (child.kill() ? closed : Promise.resolve()));
  let errors = "";
  child.stderr.on("data", (text) => {
    errors += text;
  });
  for await (const line of createInterface(child.stdout))
    if (line.startsWith("RESULT ")) return JSON.parse(line.slice(7));
  await closed;
  throw new Error(`${framework} gave no result:\n${errors}`);
}

async function* greeting(name: string) {
  yield* ["Hello, ", name, "!"];
}

const site = world.site();
const server = await site.serve({
  ...agentOf(
    skill("greet", (name, task) => task.artifact("greeting", greeting(name))),
    skill("read", ({ name }, task) => task.artifact("content", `The text of ${name}`), {
      input: z.object({ name: z.string(), level: z.string().default("public") }),
      targets: ({ name, level }) => [doc(name, level)],
    }),
  ),
  defaultSkill: "greet",
});

async function guarded(framework: string, declared = {}) {
  const path = folder();
  expect(await warden(["init", path, "--guard", await run(framework, "serve")])).toMatchObject({ code: 0 });
  const guard = parse(readFileSync(join(path, "guard.yaml"), "utf8"));
  Object.assign(guard.skills[guard.defaultSkill], declared);
  writeFileSync(join(path, "guard.yaml"), stringify(guard));
  const { agents } = parse(readFileSync(join(path, "registry.yaml"), "utf8"));
  const { https } = await world.caller(agents).serve(readGuard(join(path, "guard.yaml")));
  const client = await connect(https, { tls: () => tls, token });
  running.push(() => client.close());
  return { https, client };
}

describe.each(["adk", "strands", "mastra"])("%s", (framework) => {
  test("calls the default skill, and gets the whole of a streamed answer", async () => {
    expect(await run(framework, "call", server.https, "Sam", "Mia")).toEqual(["Hello, Sam!", "Hello, Mia!"]);
  });

  test("calls a skill at its address, and is told in words what is missing or refused", async () => {
    const texts = [
      '{"name": "menu"}',
      "the menu, please",
      '{"name": "plan", "level": "confidential"}',
      '{"name": "hr/pay"}',
    ];
    expect(await run(framework, "call", `${server.https}/skills/read/`, ...texts)).toEqual([
      "The text of menu",
      expect.stringContaining("- name (string)"),
      expect.stringContaining("scope:docs.confidential"),
      expect.stringContaining("Permission denied"),
    ]);
  });

  describe("behind a guard", () => {
    let guard: Awaited<ReturnType<typeof guarded>>;
    beforeAll(async () => {
      guard = await guarded(framework, { answers: { type: "object", additionalProperties: true } });
    });

    test("answers our client", async () => {
      const { text, thoughts } = await guard.client.call({}, "hello");
      expect([text, thoughts]).toEqual(["You said: hello.", framework === "adk" ? "Let me think." : undefined]);
    });

    test("answers its own kind", async () => {
      const [answer] = await run(framework, "call", guard.https, "hello");
      expect(answer.replace("Let me think.", "")).toBe("You said: hello.");
    });

    test("fails with the cause when its model does", async () => {
      await expect(guard.client.call({}, "break")).rejects.toThrow(/failed.*The model is down/s);
    });

    test.runIf(framework === "adk")("asks with a function call, and takes the response", async () => {
      const answer = ({ data }) => ({ id: data.id, name: data.name, response: { confirmed: true } });
      expect((await guard.client.call({}, "order", { answer })).text).toBe('You said: {"confirmed":true}.');
    });
  });
});

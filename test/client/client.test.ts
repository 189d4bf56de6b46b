import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { core } from "@opentelemetry/sdk-node";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { connect, TaskError } from "../../src/client/index.js";
import { bindings } from "../../src/client/links/link.js";
import { collect } from "../support/caller.js";
import { folder } from "../support/folder.js";
import { startProxy } from "../support/proxy.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../support/skills.js";

propagation.setGlobalPropagator(new core.W3CTraceContextPropagator());
const held = latches();
const runs: string[] = [];
const scopes = ["docs.confidential", "docs.secret"];
const world = await createWorld({
  clients: {
    sales: { uri: "spiffe://acme.test/sales", bound: true, scopes },
    brief: { secret: "s3cret", seconds: 2 },
  },
});
const [grpc, https] = await Promise.all([startProxy(), startProxy()]);
afterAll(() => Promise.all([grpc.close(), https.close()]));
const url = `https://localhost:${https.port}`;
const site = world.site({
  config: { publish: { grpc: `localhost:${grpc.port}`, https: url } },
  data: `p, acme, *, *, docs/*, *, restricted, allow, -
p, acme, *, *, docs/*, *, confidential, deny, scope:docs.confidential
p, acme, *, *, docs/*, *, restricted, deny, approval:counsel
p, acme, *, *, docs/secret, *, public, deny, scope:docs.secret
`,
});
async function* pieces(items: unknown[], gapMs = 0) {
  for (const item of items) yield await sleep(gapMs, item);
}
const numbers = Array.from({ length: 120 }, (_, n) => `${n},`);
const server = await site.serve(
  agentOf(
    skill("echo", (text, task) => runs.push(text) && task.artifact("echo", text)),
    skill("chat", undefined, { reply: ({ name }) => `About ${name}`, ...readsDoc }),
    skill("read", ({ name }, task) => task.artifact("doc", { name }), readsDoc),
    skill("read-both", async (_text, task) => {
      await task.authorize(doc("plan", "confidential"));
      await task.authorize(doc("secret"));
      await task.artifact("answer", await task.ask("why", { prompt: "Why?" }));
    }),
    skill("stepped-up", () => {}),
    skill("book", (input, task) => task.artifact("booking", input), {
      input: z.object({ city: z.string(), nights: z.number() }),
    }),
    skill("ask", async (_text, task) =>
      task.artifact("age", await task.ask("age", { prompt: "How old?", schema: z.object({ age: z.number() }) })),
    ),
    skill("list", ({ items }, task) => task.artifact("items", pieces(items)), {
      input: z.object({ items: z.array(z.any()) }),
      artifacts: { items: z.array(z.any()) },
    }),
    skill("size", (_text, task) => task.artifact("size", task.files[0].bytes.length), { inputModes: ["image/png"] }),
    skill("count", (_text, task) => task.artifact("numbers", pieces(numbers, 4))),
    skill("hold", async (text, task) => {
      await held.wait(text);
      await task.artifact("echo", text);
    }),
    skill("throw", () => Promise.reject(new Error("no"))),
  ),
);
grpc.target = Number(server.grpc.split(":")[1]);
https.target = Number(new URL(server.https).port);
const sales = await world.certificateOf("sales");
const tls = { ca: sales.caFile, cert: sales.certFile, key: sales.keyFile };
const oidc = { issuer: world.provider.url, clientId: "sales", audience: "legal" };
const cleo = await server.as("cleo", counsel);

async function open(options = {}) {
  const client = await connect(url, { tls, oidc, ...options });
  onTestFinished(() => client.close());
  return client;
}
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const askedScopes = (since: number) => world.provider.grants.slice(since).map(({ scope }) => scope);
async function requestOf(taskId: () => string) {
  const find = async () => (await cleo.approvals()).find((approval) => approval.taskId === taskId());
  await expect.poll(find).toBeDefined();
  return (await find()).id;
}

describe.each(bindings)("on %s", (binding) => {
  const proxy = binding === "GRPC" ? grpc : https;

  test("a call gives typed artifacts, and a reply its content", async () => {
    const legal = await open({ binding });
    const contract = { id: "read", input: readsDoc.input, artifacts: { doc: z.object({ name: z.string() }) } };
    expect((await legal.call(contract, { name: "a" })).artifacts).toEqual({ doc: { name: "a" } });
    const answer = await legal.call("chat", { name: "b" }, { contextId: "talk" });
    expect(answer).toEqual({
      reply: "About b",
      text: "About b",
      artifacts: {},
      files: [],
      contextId: "talk",
      task: undefined,
    });
  });

  test("a refusal keeps its reason, metadata and fields", async () => {
    const legal = await open({ binding });
    expect(await failure(legal.call("read", { name: "nothing" }))).toMatchObject({
      reason: "PERMISSION_DENIED",
      details: { metadata: { decisionId: expect.any(String) } },
    });
    expect(await failure(legal.call("read", { name: 7 }))).toMatchObject({
      reason: "INVALID_ARGUMENT",
      details: { violations: [{ field: "name" }] },
    });
    const stranger = await open({ binding, oidc: undefined, token: "nonsense" });
    expect((await failure(stranger.call("echo", "hi"))).reason).toBe("UNAUTHENTICATED");
  });

  test("a stream that breaks again and again loses and repeats nothing", async () => {
    const legal = await open({ binding });
    const seen: string[] = [];
    const cuts = [5, 100];
    const onEvent = ({ $case, value }) => {
      if ($case === "artifactUpdate") seen.push(...value.artifact.parts.map(({ content }) => content.value));
      if (seen.length > cuts[0] && cuts.shift()) proxy.cut();
    };
    const { artifacts } = await legal.call("count", "go", { onEvent });
    expect([seen.join(""), artifacts.numbers]).toEqual([numbers.join(""), numbers.join("")]);
  });

  test("a message whose answer is lost is sent again, and runs once", async () => {
    const legal = await open({ binding });
    await legal.call("echo", "first");
    await sleep(20);
    proxy.mute();
    const text = randomUUID();
    const calling = legal.call("echo", text);
    await expect.poll(() => runs).toContain(text);
    proxy.cut();
    expect((await calling).artifacts.echo).toBe(text);
    expect(runs.filter((each) => each === text)).toHaveLength(1);
  });

  test("a connection that dies without a word is noticed", async () => {
    const legal = await open({ binding, timeoutSeconds: 0.5 });
    const text = randomUUID();
    const onEvent = ({ $case }) => {
      if ($case !== "task") return;
      proxy.mute();
      held.open(text);
    };
    expect((await legal.call("hold", text, { onEvent })).artifacts.echo).toBe(text);
  });

  test("it steps up, then waits through an approval", async () => {
    const legal = await open({ binding, stepUp: scopes });
    let id;
    const calling = legal.call(
      "read",
      { name: "merger", level: "restricted" },
      { onEvent: ({ value }) => (id ??= value.id) },
    );
    await expect.poll(async () => id && JSON.stringify((await legal.get(id)).status)).toContain('["approval:counsel"]');
    await cleo.approve(await requestOf(() => id));
    expect((await calling).artifacts.doc).toEqual({ name: "merger" });
  });

  test("the trace carries over", async () => {
    const traceId = randomUUID().replaceAll("-", "");
    const context = trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId: "1".repeat(16), traceFlags: 1 });
    const { task } = await (await open({ binding })).call("echo", "hi", { context });
    expect(await site.audit({ taskId: task.id })).toMatchObject([{ traceId, user: "user:corp/sales" }]);
  });
});

describe("schemas", () => {
  test("a wrong input is refused before it is sent", async () => {
    const contract = { id: "echo", input: z.string().max(3) };
    const error = await failure((await open()).call(contract, "too long"));
    expect(error).toMatchObject({ reason: "INVALID_ARGUMENT", details: { violations: [{ field: "input" }] } });
    expect(runs).not.toContain("too long");
  });

  test("an artifact that is missing or wrong is an error that names it and the task", async () => {
    const legal = await open();
    for (const [artifacts, words] of [
      [{ doc: z.object({ name: z.number() }) }, "doc.name"],
      [{ other: z.string() }, 'no artifact "other"'],
    ]) {
      expect(await failure(legal.call({ id: "read", artifacts }, { name: "a" }))).toMatchObject({
        reason: "INVALID_AGENT_RESPONSE",
        message: expect.stringContaining(words),
        details: { metadata: { taskId: expect.any(String) } },
      });
    }
  });

  test.each([[[]], [[{ a: 1 }]], [["a", "b"]], [[1, 2]], [[[1, 2]]]])(
    "the streamed list %j comes back",
    async (items) => {
      const item = Array.isArray(items[0]) ? z.array(z.number()) : z.any();
      const contract = { id: "list", artifacts: { items: z.array(item) } };
      expect((await (await open()).call(contract, { items })).artifacts.items).toEqual(items);
    },
  );

  test("a file goes alone, with no empty part beside it", async () => {
    const files = [{ filename: "a.png", mediaType: "image/png", content: new Uint8Array(5) }];
    expect((await (await open()).call("size", undefined, { files })).artifacts.size).toBe(5);
  });
});

describe("tasks that wait", () => {
  test("missing input is asked for by field", async () => {
    const asked: unknown[] = [];
    const answer = ({ fields }) => asked.push(fields) && { nights: 2 };
    const { artifacts } = await (await open()).call("book", { city: "Oslo" }, { answer });
    expect([asked, artifacts.booking]).toEqual([[["nights"]], { city: "Oslo", nights: 2 }]);
  });

  test("with no answer the task waits, and can be resumed", async () => {
    const legal = await open();
    const error = await failure(legal.call("ask", "hi"));
    expect(error).toBeInstanceOf(TaskError);
    expect(error.state).toBe("TASK_STATE_INPUT_REQUIRED");
    const answer = ({ name, prompt, schema }) => ({
      age: [name, prompt, schema.type].join() === "age,How old?,object" && 40,
    });
    expect((await legal.resume(error.task.id, { answer })).artifacts.age).toEqual({ age: 40 });
  });

  test("an answer that is always refused does not go on for ever", async () => {
    const error = await failure((await open()).call("ask", "hi", { answer: () => ({ age: "old" }) }));
    expect(error.message).toContain("That answer was not taken");
  });

  test("different answers to the same question are all sent", async () => {
    const ages = ["a", "b", "c", "d", "e", 40];
    const { task } = await (await open()).call("ask", "hi", { answer: () => ({ age: ages.shift() }) });
    expect([task.status.state, ages]).toEqual(["TASK_STATE_COMPLETED", []]);
  });

  test("each step up asks for all the scopes needed so far, and the next call starts without them", async () => {
    const legal = await open({ stepUp: scopes });
    const since = world.provider.grants.length;
    expect((await legal.call("read-both", "go", { answer: () => "Because" })).artifacts.answer).toBe("Because");
    expect(askedScopes(since)).toEqual([undefined, "docs.confidential", "docs.confidential docs.secret"]);
    const { reply, task } = await legal.call("chat", { name: "c", level: "confidential" });
    expect([reply, task.status.state]).toEqual(["About c", "TASK_STATE_COMPLETED"]);
  });

  test("a scope that the owner did not list is never asked for, nor is a stronger login", async () => {
    const legal = await open({ stepUp: ["docs.secret"] });
    const since = world.provider.grants.length;
    expect((await failure(legal.call("read-both", "go"))).needs).toEqual(["scope:docs.confidential"]);
    expect((await failure(legal.call("stepped-up", "go"))).needs).toEqual(["acr:mfa"]);
    expect(askedScopes(since)).toEqual([undefined]);
  });

  test("a scope that the issuer refuses leaves the task waiting, and says why", async () => {
    const legal = await open({ oidc: { ...oidc, clientId: "brief", clientSecret: "s3cret" }, stepUp: scopes });
    const error = await failure(legal.call("read-both", "go"));
    expect([error.state, error.cause.message]).toEqual([
      "TASK_STATE_AUTH_REQUIRED",
      expect.stringContaining("invalid_scope"),
    ]);
  });

  test("a token function is told the scopes, and one that cannot deliver is asked once", async () => {
    const asked: string[] = [];
    const token = (wanted) => asked.push(wanted.join()) && world.provider.token();
    const error = await failure((await open({ oidc: undefined, token, stepUp: scopes })).call("read-both", "go"));
    expect([asked, error.needs]).toEqual([["", "docs.confidential"], ["scope:docs.confidential"]]);
  });

  test("a rejected approval is an error with its reason", async () => {
    const legal = await open({ scopes });
    const { task } = await failure(legal.call("read", { name: "m", level: "restricted" }, { waitForApproval: false }));
    const resumed = failure(legal.resume(task.id));
    await cleo.reject(await requestOf(() => task.id), "Too risky");
    expect(await resumed).toMatchObject({
      state: "TASK_STATE_REJECTED",
      message: expect.stringContaining("Too risky"),
    });
  });

  test("a stream outlives its token", async () => {
    const legal = await open({ oidc: { ...oidc, clientId: "brief", clientSecret: "s3cret" } });
    const since = world.provider.grants.length;
    const calling = legal.call("hold", "long");
    await expect.poll(() => askedScopes(since).length).toBeGreaterThan(1);
    held.open("long");
    expect((await calling).artifacts.echo).toBe("long");
  });
});

test("a failed task is an error; tasks can be listed across pages, and canceled", async () => {
  const legal = await open();
  const contextId = randomUUID();
  expect((await failure(legal.call("throw", "go", { contextId }))).state).toBe("TASK_STATE_FAILED");
  const { task } = await failure(legal.call("ask", "go", { contextId }));
  await legal.cancel(task.id);
  const states = (await collect(legal.tasks({ contextId, pageSize: 1 }))).map(({ status }) => status.state);
  expect(states).toEqual(["TASK_STATE_CANCELED", "TASK_STATE_FAILED"]);
});

test("a renewed certificate is taken up, with a token bound to it", async () => {
  const path = folder({ "cert.pem": sales.cert, "key.pem": sales.key });
  const files = { ca: tls.ca, cert: join(path, "cert.pem"), key: join(path, "key.pem") };
  const legal = await open({ tls: files });
  await legal.call("echo", "before");
  const underWay = legal.call("hold", "renewal");
  const since = world.provider.grants.length;
  const renewed = await world.pki.workload("spiffe://acme.test/sales");
  copyFileSync(renewed.certFile, files.cert);
  copyFileSync(renewed.keyFile, files.key);
  await expect.poll(async () => (await legal.call("echo", "after")) && askedScopes(since).length).toBe(1);
  held.open("renewal");
  expect((await underWay).artifacts.echo).toBe("renewal");
});

test("a key given in place of its path stays out of the error", async () => {
  expect((await failure(open({ tls: sales }))).message).toMatch(/^The CA, certificate and key are given by [\w ,]+$/);
});

test("without a certificate HTTP refuses the call, and gRPC the connection", async () => {
  const legal = await open({ tls: { ca: tls.ca }, oidc: undefined, token: await world.provider.token() });
  expect((await failure(legal.call("echo", "hi"))).reason).toBe("UNAUTHENTICATED");
  const onGrpc = await open({ tls: { ca: tls.ca }, oidc: undefined, binding: "GRPC", tries: 1 });
  expect((await failure(onGrpc.call("echo", "hi"))).message).toMatch(/^localhost:\d+ cannot be reached/);
});

test("a program that imports the client loads none of the server, and ends without closing it", async () => {
  const script = join(site.path, "call.mjs");
  writeFileSync(
    join(site.path, "guard.mjs"),
    `export function load(url, context, next) {
      if (/dist\\/(server|runtime|store|service|transport|policy)\\/|casbin|sqlite|kysely|hono/.test(url)) throw new Error(url);
      return next(url, context);
    }`,
  );
  writeFileSync(
    script,
    `(await import("node:module")).register("./guard.mjs", import.meta.url);
    const { connect } = await import("a2a-warden/client");
    for (const binding of ["GRPC", "JSONRPC"]) {
      const legal = await connect(${JSON.stringify(url)}, { ...${JSON.stringify({ tls, oidc })}, binding });
      console.log((await legal.call("echo", binding)).artifacts.echo);
    }`,
  );
  expect((await promisify(execFile)(process.execPath, [script], { timeout: 25_000 })).stdout).toBe("GRPC\nJSONRPC\n");
});

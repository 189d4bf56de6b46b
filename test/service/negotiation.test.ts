import { describe, expect, test } from "vitest";
import { defineAgent } from "../../src/index.js";
import conformance from "../agents/conformance.js";
import { artifactOf, bindings, collect, message, stateOf, statusText } from "../support/caller.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const agent = agentOf(
  skill("active", (_text, task) => task.artifact("active", task.extensions)),
  skill("ask", async (_text, task) => task.artifact("said", await task.ask("more", { prompt: "More?" }))),
  skill("data", (_text, task) => task.artifact("data", { a: 1 })),
  skill("bytes", (_text, task) => task.artifact("bytes", Buffer.from("a"))),
  skill("fitting", (_text, task) => task.artifact("out", task.accepts("application/json") ? { a: 1 } : "a is 1")),
  skill(
    "copy",
    async (_text, task) => {
      for (const { bytes, url, ...about } of task.files)
        await task.artifact(about.filename, bytes ?? new URL(url), about);
    },
    { inputModes: ["image/*"], outputModes: ["image/png"] },
  ),
);
const extensions = [{ uri: "urn:test:geo", required: true }, { uri: "urn:test:cite" }, { uri: "urn:test:unused" }];
const world = await createWorld();
const [plain, extended, conforming] = await Promise.all(
  [agent, defineAgent({ ...agent, extensions }), conformance].map((each) => world.site().serve(each)),
);

describe.each(bindings)("on %s", (binding) => {
  test("another version of A2A is refused, with the one that is supported", async () => {
    const { client, options } = await plain.as("sam", { binding });
    const listAs = (version) =>
      client.transport.listTasks(
        { tenant: "", contextId: "", status: 0, pageToken: "", statusTimestampAfter: undefined },
        {
          serviceParameters: { ...options.serviceParameters, "A2A-Version": version },
        },
      );
    for (const version of ["0.3", "1.1", "2.0", "10"])
      await expect(listAs(version)).rejects.toMatchObject({
        reason: "VERSION_NOT_SUPPORTED",
        message: expect.stringContaining("A2A-Version: 1.0"),
      });
    await expect(listAs("1.0.1")).resolves.toHaveProperty("tasks");
  });

  test("a required extension must be asked for, and a skill sees the active ones", async () => {
    const as = (uris) => extended.as("sam", { binding, headers: { "A2A-Extensions": uris } });
    await expect((await as("urn:test:geo2")).send("active")).rejects.toMatchObject({
      reason: "EXTENSION_SUPPORT_REQUIRED",
      metadata: { requiredExtensions: "urn:test:geo" },
    });
    const task = await (await as("urn:test:cite, urn:test:unknown,urn:test:geo")).send("active");
    expect(artifactOf(task, "active")).toEqual(["urn:test:geo", "urn:test:cite"]);
  });

  test("bytes and URLs go in and come out, within the skill's modes", async () => {
    const sam = await plain.as("sam", { binding });
    const parts = [
      { raw: Buffer.from([0, 251, 255]).toString("base64"), filename: "a.png", mediaType: "image/png" },
      { url: "https://files.acme.test/b.png", filename: "b.png", mediaType: "image/png" },
    ];
    expect((await sam.send("copy", parts)).artifacts.flatMap((artifact) => artifact.parts)).toEqual(parts);
    await expect(sam.send("copy", [{ ...parts[0], mediaType: "audio/ogg" }])).rejects.toMatchObject({
      reason: "CONTENT_TYPE_NOT_SUPPORTED",
    });
    expect(statusText(await sam.send("copy", [{ ...parts[0], mediaType: "image/gif" }]))).toContain("outputModes");
  });

  test("a caller is never given a media type that it does not accept", async () => {
    const sam = await plain.as("sam", { binding });
    const asText = (id) =>
      sam.request({ message: message(id), configuration: { acceptedOutputModes: ["text/plain"] } });
    expect(artifactOf(await asText("fitting"), "out")).toBe("a is 1");
    expect(artifactOf(await asText("data"), "data")).toBe('{"a":1}');
    const failed = await asText("bytes");
    expect([stateOf(failed), failed.artifacts]).toEqual(["FAILED", undefined]);
    expect(statusText(failed)).toContain("acceptedOutputModes");
  });

  test("a task begun here is followed on a second binding and answered on the third", async () => {
    const [here, second, third] = await Promise.all(
      [binding, ...bindings.filter((other) => other !== binding)].map((each) => plain.as("sam", { binding: each })),
    );
    const task = await here.send("ask");
    const stream = second.subscribe(task.id);
    expect((await stream.next()).value.task).toEqual(task);
    const done = await third.answer(task, "no");
    expect((await collect(stream)).at(-1).statusUpdate.status).toEqual(done.status);
    expect(await here.get(task.id)).toEqual(done);
  });

  test("the conformance suite's agent is routed by messageId", async () => {
    const sam = await conforming.as("sam", { binding });
    const send = (prefix) => sam.send(undefined, "hi", { messageId: `${prefix}-${binding}` });
    expect((await send("tck-message-response")).parts).toEqual([{ text: "Direct message response" }]);
    expect(artifactOf(await send("tck-artifact-data"), "output")).toEqual({ key: "value", count: 42 });
  });
});

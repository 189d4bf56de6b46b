/** The gRPC port, through a client that knows only the .proto files. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { credentials, loadPackageDefinition, Metadata, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { protoPath as healthProto } from "grpc-health-check";
import { expect, test } from "vitest";
import { channelCredentials, explained } from "../../support/caller.js";
import { projectRoot } from "../../support/command.js";
import { createPki } from "../../support/pki.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const world = await createWorld();
const echo = skill("echo", async (text, task) => {
  // Node fires a timer that is too long for it after 1 ms. The call has to outlast that.
  await sleep(20);
  await task.artifact("echo", text);
});
const server = await world.site().serve(agentOf(echo));
const { tls, token } = await server.as("sam");
const reflectionProto = join(
  projectRoot,
  "node_modules/@grpc/reflection/build/proto/grpc/reflection/v1/reflection.proto",
);
const protos: any = loadPackageDefinition(
  loadSync(["lf/a2a/v1/a2a.proto", healthProto, reflectionProto], {
    includeDirs: [join(projectRoot, "proto")],
    enums: String,
  }),
);
const metadata = Metadata.fromHttp2Headers({ authorization: `Bearer ${token}` });
const open = (Service, channel = channelCredentials(tls)) => new Service(server.grpc, channel);
const call = (start) =>
  new Promise<any>((resolve, reject) =>
    start((error, response) => (error ? reject(explained(error)) : resolve(response))),
  );
const send = (text: string, client = open(protos.lf.a2a.v1.A2AService)) =>
  call((done) =>
    client.SendMessage(
      { message: { messageId: `m${text.length}`, role: "ROLE_USER", parts: [{ text }] } },
      metadata,
      done,
    ),
  );

test("a call needs no version header, and its task reads back", async () => {
  const { task } = await send("x".repeat(1_000_000));
  const read = await call((done) => open(protos.lf.a2a.v1.A2AService).GetTask({ id: task.id }, metadata, done));
  expect([read.status.state, read.artifacts[0].parts[0].text.length]).toEqual(["TASK_STATE_COMPLETED", 1_000_000]);
});

test("a request that is too large or not protobuf is refused, and the server stays up", async () => {
  await expect(send("x".repeat(3_000_000))).rejects.toMatchObject({ code: status.RESOURCE_EXHAUSTED });
  const raw = (done) =>
    open(protos.lf.a2a.v1.A2AService).makeUnaryRequest(
      "/lf.a2a.v1.A2AService/SendMessage",
      (bytes) => bytes,
      (bytes) => bytes,
      Buffer.from([0x12, 0x7f, 1]),
      metadata,
      done,
    );
  await expect(call(raw)).rejects.toMatchObject({ code: status.INVALID_ARGUMENT, fields: ["request"] });
  expect((await send("still here")).task.id).toBeTruthy();
});

test("a deadline a month away does not end the call", async () => {
  const message = { messageId: "patient", role: "ROLE_USER", parts: [{ text: "hi" }] };
  const deadline = Date.now() + 30 * 86_400_000;
  const client = open(protos.lf.a2a.v1.A2AService);
  const { task } = await call((done) => client.SendMessage({ message }, metadata, { deadline }, done));
  expect(task.status.state).toBe("TASK_STATE_COMPLETED");
});

test("TLS refuses plaintext, no certificate and a stranger's certificate", async () => {
  const stranger = await (await createPki("Other CA")).workload("spiffe://acme.test/sales");
  for (const channel of [
    credentials.createInsecure(),
    channelCredentials({ ca: tls.ca }),
    channelCredentials({ ...stranger, ca: tls.ca }),
  ]) {
    await expect(send("hi", open(protos.lf.a2a.v1.A2AService, channel))).rejects.toMatchObject({
      code: status.UNAVAILABLE,
    });
  }
});

test("TLS 1.2 is refused", async () => {
  const socket = connect({
    ...tls,
    host: "localhost",
    port: Number(server.grpc.split(":")[1]),
    maxVersion: "TLSv1.2",
    ALPNProtocols: ["h2"],
  });
  expect(await new Promise((resolve) => socket.on("error", resolve).on("secureConnect", resolve))).toMatchObject({
    code: "ERR_SSL_TLSV1_ALERT_PROTOCOL_VERSION",
  });
});

test("health says that it serves", async () => {
  expect(await call((done) => open(protos.grpc.health.v1.Health).Check({ service: "" }, done))).toEqual({
    status: "SERVING",
  });
});

test("reflection gives the service with every file that it imports", async () => {
  const stream = open(protos.grpc.reflection.v1.ServerReflection).ServerReflectionInfo();
  stream.end({ fileContainingSymbol: "lf.a2a.v1.A2AService" });
  const [{ fileDescriptorResponse }] = await stream.toArray();
  const { fromBinary } = await import("@bufbuild/protobuf");
  const { FileDescriptorProtoSchema } = await import("@bufbuild/protobuf/wkt");
  const files = fileDescriptorResponse.fileDescriptorProto.map((bytes) => fromBinary(FileDescriptorProtoSchema, bytes));
  expect(files[0].dependency).toContain("google/protobuf/struct.proto");
  expect(files.map(({ name }) => name)).toEqual(expect.arrayContaining(files[0].dependency));
});

test.each(["grpc.health.v1.Health", "google.rpc.ErrorInfo"])("reflection describes %s", async (symbol) => {
  const stream = open(protos.grpc.reflection.v1.ServerReflection).ServerReflectionInfo();
  stream.end({ fileContainingSymbol: symbol });
  const [{ fileDescriptorResponse }] = await stream.toArray();
  expect(String(fileDescriptorResponse.fileDescriptorProto[0])).toContain(symbol.split(".").at(-1));
});

/** The private parts of grpc-js that src/transport/grpc/internals.ts relies on. If this fails, review that file. */
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";

const same = (bytes: Buffer) => bytes;
const method = { path: "/a.B/C", requestStream: false, responseStream: false };
const codecs = { requestSerialize: same, requestDeserialize: same, responseSerialize: same, responseDeserialize: same };

test("a server call still has the fields that are read and replaced", async () => {
  let seen;
  const look = (_method, call) => {
    const { stream, decoder, deadlineTimer } = call;
    seen = {
      isHttp2Stream: stream.session !== undefined && typeof stream.close === "function",
      dataListeners: stream.listenerCount("data"),
      keptPieces: decoder.readPartialMessage,
      decodes: decoder.write(Buffer.alloc(0)),
      hasTimer: typeof deadlineTimer.refresh === "function",
      wraps: (new grpc.ServerInterceptingCall(call) as any).nextCall === call,
    };
    return new grpc.ServerInterceptingCall(call);
  };
  const server = new grpc.Server({ interceptors: [look] });
  onTestFinished(() => server.forceShutdown());
  server.addService({ c: { ...method, ...codecs } }, { c: ({ request }, done) => done(null, request) });
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure());
  onTestFinished(() => client.close());
  const options = { deadline: Date.now() + 60_000 };
  await new Promise((done) => client.makeUnaryRequest(method.path, same, same, Buffer.from("a"), options, done));
  expect(seen).toEqual({
    isHttp2Stream: true,
    dataListeners: 1,
    keptPieces: [],
    decodes: [],
    hasTimer: true,
    wraps: true,
  });
});

test("credentials can still be given new TLS options", () => {
  expect(grpc.ServerCredentials.prototype).toHaveProperty("updateSecureContextOptions");
});

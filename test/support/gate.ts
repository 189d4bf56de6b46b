import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import * as grpc from "@grpc/grpc-js";
import { onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { readYaml } from "../../src/core/config/yaml-file.js";
import { limitsSchema } from "../../src/core/limits.js";
import { Identity } from "../../src/identity/identity.js";
import { checkIdentitySettings, identityShape } from "../../src/identity/settings.js";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { grpcCredentials, grpcPeer } from "../../src/transport/grpc/internals.js";
import { createHttpsServer, httpsPeer } from "../../src/transport/http/tls.js";
import { folder } from "./folder.js";
import type { Pki } from "./pki.js";
import { quietTelemetry } from "./telemetry.js";

/** Gate 1's part of a configuration, read from a file as the server reads it. */
export function readIdentitySettings(settings: object | string, files = {}) {
  const path = folder({ ...files, "warden.yaml": typeof settings === "string" ? settings : stringify(settings) });
  const shape = identityShape(z.string().transform((file) => resolve(path, file)));
  const schema = z.strictObject(shape).superRefine(checkIdentitySettings);
  return { path, settings: readYaml(join(path, "warden.yaml"), schema).value };
}

/** Gate 1 alone, for the length of one test. Its TLS files are `server.pem`, `server.key` and `ca.pem`. */
export async function openIdentity(pki: Pki, given: any, { files = {}, telemetry = quietTelemetry() } = {}) {
  const { path, settings } = readIdentitySettings(
    { ...given, tls: { cert: "server.pem", key: "server.key", clientCa: "ca.pem", ...given.tls } },
    { "server.pem": pki.server.cert, "server.key": pki.server.key, "ca.pem": pki.ca, ...files },
  );
  const identity = await Identity.open(settings, telemetry);
  onTestFinished(() => identity.close());
  return {
    identity,
    path,
    logs: telemetry.logs,
    session: async (token: string) => identity.authenticate(undefined, `Bearer ${token}`),
    /** Replaces TLS files, and gives the log line that says what came of it. */
    async replace(changes: Record<string, string | Uint8Array>) {
      const before = telemetry.logs.length;
      for (const [name, content] of Object.entries(changes)) {
        writeFileSync(join(path, "next"), content);
        renameSync(join(path, "next"), join(path, name));
      }
      return vi.waitUntil(() => telemetry.logs.slice(before).find((line) => line.files), { timeout: 25_000 });
    },
  };
}

const encode = (value: unknown) => Buffer.from(JSON.stringify(value));
const decode = (bytes: Buffer) => JSON.parse(bytes.toString());
const method = (path: string, responseStream: boolean) => ({
  ...{ path, requestStream: false, responseStream },
  ...{ requestSerialize: encode, requestDeserialize: decode, responseSerialize: encode, responseDeserialize: decode },
});
const service = { who: method("/Gate/Who", false), follow: method("/Gate/Follow", true) };

/** Gate 1 behind a gRPC and an HTTPS server that answer with the caller. */
export async function startGate(pki: Pki, given: any, options: Parameters<typeof openIdentity>[2] = {}) {
  const opened = await openIdentity(pki, given, options);
  const { identity } = opened;
  const sessionOf = async (call) =>
    identity.authenticate(grpcPeer(call.call, identity), call.metadata.get("authorization")[0]);
  const statusOf = (error) => ({ code: grpc.status[error.reason], details: error.message });
  const streams = new Set<grpc.ServerWritableStream<unknown, unknown>>();

  // With an interceptor, so that the call is wrapped as it may be in a real server.
  const grpcServer = new grpc.Server({ interceptors: [(_method, call) => new grpc.ServerInterceptingCall(call)] });
  grpcServer.addService(service, {
    who: (call, done) =>
      sessionOf(call).then(
        ({ caller }) => done(null, caller),
        (error) => done(statusOf(error)),
      ),
    async follow(call) {
      const session = await sessionOf(call);
      call.on(
        "close",
        session.watch((error) => call.emit("error", statusOf(error))),
      );
      streams.add(call);
      call.write("open");
    },
  });
  const grpcPort = await new Promise<number>((done, fail) =>
    grpcServer.bindAsync("127.0.0.1:0", grpcCredentials(identity, limitsSchema.parse({})), (error, port) =>
      error ? fail(error) : done(port),
    ),
  );
  const httpsServer = createHttpsServer(
    identity,
    async (request, response) => {
      try {
        const { caller } = await identity.authenticate(httpsPeer(request, identity), request.headers.authorization);
        response.end(JSON.stringify(caller));
      } catch (error: any) {
        response.writeHead(401).end(JSON.stringify({ refused: error.message }));
      }
    },
    limitsSchema.parse({}),
  );
  await once(httpsServer.listen(0, "127.0.0.1"), "listening");
  const httpsPort = (httpsServer.address() as any).port;
  onTestFinished(() => {
    grpcServer.forceShutdown();
    httpsServer.close();
  });

  /** A client with one connection of its own to each server. */
  function connect({ cert, key }: { cert?: string; key?: string } = {}) {
    const pem = (text?: string) => (text ? Buffer.from(text) : null);
    const credentials = grpc.credentials.createSsl(pem(pki.ca), pem(key), pem(cert));
    const client: any = new (grpc.makeClientConstructor(service, "Gate"))(`localhost:${grpcPort}`, credentials);
    const { fetch, close } = tlsFetch({ ca: pki.ca, cert, key });
    onTestFinished(() => Promise.all([client.close(), close()]).then(() => {}));
    const headers = (token?: string) => (token ? { authorization: `Bearer ${token}` } : {});
    const metadata = (token?: string) => grpc.Metadata.fromHttp2Headers(headers(token));
    return {
      grpc: (token?: string) =>
        new Promise<any>((done, fail) =>
          client.who({}, metadata(token), (error, caller) => (error ? fail(error) : done(caller))),
        ),
      https: async (token?: string): Promise<any> =>
        (await fetch(`https://localhost:${httpsPort}`, { headers: headers(token) })).json(),
      async follow(token?: string) {
        const stream = client.follow({}, metadata(token));
        const received: string[] = [];
        const ended = new Promise<grpc.ServiceError>((done) => stream.on("error", done));
        await once(
          stream.on("data", (message) => received.push(message)),
          "data",
        );
        return { received, ended };
      },
    };
  }

  const broadcast = (message: string) => {
    for (const stream of streams) if (stream.writable) stream.write(message);
  };
  return { ...opened, grpcPort, httpsPort, connect, broadcast };
}

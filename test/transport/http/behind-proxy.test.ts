/** Behind a real nginx, set up as docs/protocol.md shows. */
import { expect, test } from "vitest";
import { verifyCard } from "../../../src/protocol/card-signature.js";
import { artifactOf, bindings, collect, connect, message } from "../../support/caller.js";
import { rawHttp } from "../../support/http.js";
import { hasNginx, startNginx } from "../../support/nginx.js";
import { sparePort } from "../../support/ports.js";
import { createWorld } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const world = await createWorld();

test("the card names the published addresses and verifies, and each of them streams", async ({ skip }) => {
  skip(!hasNginx, "nginx is not installed, so nothing was tested behind a proxy");
  const port = await sparePort();
  const publish = { grpc: `localhost:${port}`, https: `https://localhost:${port}/legal` };
  const { certFile, keyFile, caFile, ca } = world.pki.server;
  const held = latches();
  const server = await world
    .site({ config: { publish, identity: { require: "token" }, tls: { cert: certFile, key: keyFile } } })
    .serve(agentOf(skill("slow", (text, task) => held.wait(text).then(() => task.artifact("echo", text)))));
  const verified = (kind) =>
    `${kind}_ssl_protocols TLSv1.3; ${kind}_ssl_verify on; ${kind}_ssl_name localhost; ${kind}_ssl_trusted_certificate ${caFile};`;
  const inner = (address) => address.replace("localhost", "127.0.0.1");
  await startNginx(
    `server {
      listen 127.0.0.1:${port} ssl http2; ssl_certificate ${certFile}; ssl_certificate_key ${keyFile};
      location /legal/ {
        proxy_pass ${inner(server.https)}/; proxy_http_version 1.1; ${verified("proxy")}
        proxy_set_header Host evil.test; proxy_set_header X-Forwarded-Host evil.test;
      }
      location /lf.a2a.v1.A2AService/ { grpc_pass grpcs://${inner(server.grpc)}; ${verified("grpc")} }
    }`,
    port,
  );

  const http = rawHttp(`https://localhost:${port}`, { tls: { ca } });
  const [{ json, text }, keys] = await Promise.all([
    http.get("/legal/.well-known/agent-card.json"),
    http.get("/legal/.well-known/jwks.json"),
  ]);
  const { supportedInterfaces } = await verifyCard(json, keys.json);
  expect(supportedInterfaces.map(({ url }) => url)).toEqual([publish.grpc, `${publish.https}/jsonrpc`, publish.https]);
  expect(text).not.toContain("evil");

  for (const binding of bindings) {
    const sam = await connect(publish, { tls: { ca }, token: await world.provider.token({}), binding });
    const stream = sam.stream(message("slow", binding));
    // The first event has to get through while the task is still held.
    const { task } = (await stream.next()).value;
    held.open(binding);
    await collect(stream);
    expect(artifactOf(await sam.get(task.id), "echo")).toBe(binding);
  }
});

import { once } from "node:events";
import { createServer, request } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect, type Socket } from "node:net";
import { onTestFinished, vi } from "vitest";

/**
 * A company's outbound proxy, named in `HTTPS_PROXY` and `HTTP_PROXY` for one test. It takes every host to be this
 * machine, so a name such as `login.acme.test` can be reached through it and in no other way.
 */
export async function useForwardProxy({ login = "", tls = undefined as object | undefined } = {}) {
  const sockets = new Set<Socket>();
  /** The target of each request that it let through. */
  const seen: string[] = [];
  const refusal = ({ headers, url }) => {
    const expected = login ? `Basic ${Buffer.from(login).toString("base64")}` : undefined;
    if (headers["proxy-authorization"] !== expected) return 407;
    return url.includes("blocked.") ? 403 : void seen.push(url);
  };
  const server = (tls ? createTlsServer(tls) : createServer())
    .on("connection", (socket) => sockets.add(socket.on("error", () => {})))
    .on("connect", (asked, near) => {
      const status = refusal(asked);
      if (status) return void near.end(`HTTP/1.1 ${status} Refused\r\n\r\n`);
      const far = connect(Number(asked.url.split(":").at(-1)), "127.0.0.1", () => {
        near.write("HTTP/1.1 200 Connection established\r\n\r\n");
        near.pipe(far).pipe(near);
      });
      near.on("error", () => far.destroy());
      sockets.add(far.on("error", () => near.destroy()));
    })
    .on("request", (asked, response) => {
      const status = refusal(asked);
      if (status) return void response.writeHead(status).end();
      const { port, pathname } = new URL(asked.url);
      const { "proxy-authorization": _, ...headers } = asked.headers;
      const passed = request({ host: "127.0.0.1", port, path: pathname, method: asked.method, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
      );
      asked.pipe(passed.on("error", () => response.destroy()));
    });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${(server.address() as any).port}`;
  const credentials = login && `${login.split(":").map(encodeURIComponent).join(":")}@`;
  for (const name of ["HTTPS_PROXY", "HTTP_PROXY"])
    vi.stubEnv(name, `http${tls ? "s" : ""}://${credentials}${address}`);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { address, seen };
}

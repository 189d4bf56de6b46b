/** The least that a server can do with a file: Node's HTTPS, piped to and from the disk. */
import { createReadStream, createWriteStream, readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";

const file = process.argv[2] as string;
const tls = { cert: readFileSync("server.pem"), key: readFileSync("server.key"), ca: readFileSync("ca.pem") };

const server = createServer({ ...tls, requestCert: true }, async (request, response) => {
  if (request.method === "GET") return pipeline(createReadStream(file), response);
  // Ours has the file on the disk when it answers, so this one has to as well.
  await pipeline(request, createWriteStream(file, { flush: true }));
  response.end(JSON.stringify({ url: "https://localhost/files/only" }));
});
server.listen(0, "127.0.0.1", () =>
  console.error(JSON.stringify({ ports: { grpc: 0, https: (server.address() as AddressInfo).port } })),
);

import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

/** Returns `port` if it is free on loopback, and throws if not. For port 0, it returns any free port. */
export async function freePort(port = 0): Promise<number> {
  const server = createServer();
  await once(server.listen(port, "127.0.0.1"), "listening").catch(() => {
    throw new Error(`Port ${port} is in use. Stop what is using it, or give --grpc-port and --https-port.`);
  });
  const found = (server.address() as AddressInfo).port;
  await once(server.close(), "close");
  return found;
}

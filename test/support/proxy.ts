import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/** A TCP proxy to a loopback port, for breaking connections. */
export async function startProxy(target = 0) {
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    if (proxy.refusing) return void near.destroy();
    if (silent) return void sockets.add(near.on("error", () => {}));
    const far = connect(proxy.target, "127.0.0.1");
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one.setNoDelay());
      one.on("data", (bytes) => (one === far && muted.has(far)) || forgotten.has(one) || other.write(bytes));
      one.on("error", () => {}).on("close", () => sockets.delete(one) && !forgotten.has(one) && other.destroy());
      if (paused) one.pause();
    }
  });
  const muted = new WeakSet<Socket>();
  const forgotten = new WeakSet<Socket>();
  let paused = false;
  let silent = false;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy = {
    port: (server.address() as any).port as number,
    target,
    /** Whether new connections are dropped at once. */
    refusing: false,
    /** Ends every open connection. */
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** On the connections now open, requests still arrive but no answer comes back. */
    mute() {
      for (const socket of sockets) muted.add(socket);
    },
    /** On the connections now open, nothing passes any more, not even their end. */
    forget() {
      for (const socket of sockets) forgotten.add(socket);
    },
    /** As a lost machine: nothing answers, on new connections either. Returns the function that lets new ones through. */
    silence() {
      silent = true;
      proxy.forget();
      return () => {
        silent = false;
      };
    },
    /** Holds back all bytes for a time, on new connections too. */
    async stall(ms: number) {
      paused = true;
      for (const socket of sockets) socket.pause();
      await sleep(ms);
      paused = false;
      for (const socket of sockets) socket.resume();
    },
    close() {
      proxy.cut();
      return new Promise((resolve) => server.close(resolve));
    },
  };
  return proxy;
}

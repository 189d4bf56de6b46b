/** How the JSON bindings read an answer: at the consumer's pace, within a size, and no further once they are canceled. */
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { httpLink } from "../../src/client/links/http-link.js";

const event = (text) => `data: ${JSON.stringify({ result: { message: { messageId: "m", parts: [{ text }] } } })}\n\n`;
const textOf = ({ value }) => value.payload.value.parts[0].content.value;

async function call(answer, { type = "text/event-stream", status = 200, headers = {}, isProxy = false } = {}) {
  const seen = { requests: 0, closed: false };
  const server = createServer((request, response) => {
    seen.requests++;
    request.resume();
    response.on("close", () => (seen.closed = true));
    response.writeEarlyHints({ link: "</a>; rel=preload" });
    answer(response.writeHead(status, { "content-type": type, ...headers }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;
  if (isProxy) vi.stubEnv("http_proxy", origin);
  const url = new URL(isProxy ? "http://agent.test" : origin);
  const link = httpLink({ binding: "JSONRPC", url, version: "1.0", tenant: "" }, undefined);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    link.close();
    server.close().closeAllConnections();
  });
  return { ...link.start("subscribeToTask", { id: "t" }, {}), seen };
}

/** Writes `piece` up to `count` times, as fast as it is read, and counts in `sent`. */
const flood = (piece, count, sent) => async (response) => {
  for (; sent.count < count && !response.destroyed; sent.count++)
    if (!response.write(piece)) await new Promise((resolve) => response.once("drain", resolve));
  response.end();
};

test("a stream is read no faster than it is consumed, and none of it is lost", async () => {
  const sent = { count: 0 };
  const { responses } = await call(flood(event("é".repeat(50_000)), 600, sent));
  await responses.next();
  await sleep(500);
  expect(sent.count).toBeLessThan(300);
  let received = 1;
  for (let next = await responses.next(); !next.done; next = await responses.next())
    if (textOf(next) === "é".repeat(50_000)) received++;
  expect(received).toBe(600);
});

test("the events before a break are delivered, and then the break is an error", async () => {
  const { responses, seen } = await call((response) =>
    response.write(event("a") + event("b"), () => response.destroy()),
  );
  await expect.poll(() => seen.closed).toBe(true);
  expect([textOf(await responses.next()), textOf(await responses.next())]).toEqual(["a", "b"]);
  await expect(responses.next()).rejects.toMatchObject({ reason: "UNAVAILABLE" });
});

test.each(["application/json", "text/event-stream"])("an endless %s answer is refused and cut off", async (type) => {
  const { responses, seen } = await call(flood("x".repeat(1_000_000), 200, { count: 0 }), { type });
  await expect(responses.next()).rejects.toMatchObject({ reason: "INVALID_AGENT_RESPONSE" });
  await expect.poll(() => seen.closed).toBe(true);
});

test("a proxy's endless request for a login is cut off", async () => {
  const sent = { count: 0 };
  const { responses, seen } = await call(flood("x".repeat(1_000_000), 200, sent), { status: 407, isProxy: true });
  await expect(responses.next()).rejects.toMatchObject({ reason: "UNAVAILABLE" });
  await expect.poll(() => seen.closed).toBe(true);
  expect(sent.count).toBeLessThan(100);
});

test("a stream of a stated length is whole, even if its connection closes before it is consumed", async () => {
  const body = event("x".repeat(70_000));
  const answer = (response) => {
    const { socket } = response;
    response.end(body, () => socket.end());
  };
  const { responses } = await call(answer, { headers: { "content-length": body.length } });
  await sleep(200);
  expect([(await responses.next()).done, (await responses.next()).done]).toEqual([false, true]);
});

test("a cancel closes an open stream, and keeps a request that has no connection yet from being sent", async () => {
  const open = await call((response) => response.write(event("a")));
  await open.responses.next();
  open.cancel();
  await expect(open.responses.next()).rejects.toThrow("canceled");
  await expect.poll(() => open.seen.closed).toBe(true);

  const early = await call((response) => response.end());
  early.cancel();
  await expect(early.responses.next()).rejects.toThrow("canceled");
  expect(early.seen.requests).toBe(0);
});

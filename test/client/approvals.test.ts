import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/client/index.js";
import { collect, stateOf, statusData, statusText } from "../support/caller.js";
import { rawHttp, reasonIn } from "../support/http.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, readsDoc, skill } from "../support/skills.js";

const world = await createWorld();
const site = world.site();
const server = await site.serve(agentOf(skill("read", ({ name }, task) => task.artifact("text", name), readsDoc)));
const sam = await server.as("sam", { scope: "docs.confidential" });

async function ask(name: string) {
  const task = await sam.send("read", { name, level: "restricted" });
  onTestFinished(() => sam.cancel(task.id).catch(() => {}));
  return { task, id: statusData(task).approvals[0].id };
}

describe("over REST", () => {
  const noVersion = { "a2a-version": undefined };

  test("an approver lists, approves and rejects, and each decision is audited", async () => {
    const [first, second] = [await ask("merger"), await ask("lease")];
    const http = rawHttp(server.https, await server.as("cleo", counsel));
    expect((await http.get("/approvals", noVersion)).json.approvals).toMatchObject([
      { id: first.id, role: "counsel", requester: { user: "user:corp/sam" }, input: { name: "merger" } },
      { id: second.id },
    ]);
    expect((await http.get(`/approvals?pageToken=${first.id}`)).json.approvals).toMatchObject([{ id: second.id }]);

    expect(await http.post(`/approvals/${first.id}:approve`, undefined, noVersion)).toMatchObject({
      status: 200,
      json: { id: first.id, taskId: first.task.id },
    });
    await expect.poll(async () => stateOf(await sam.get(first.task.id))).toBe("COMPLETED");
    expect((await http.post(`/approvals/${second.id}:reject`, { reason: "Too soon" })).status).toBe(200);
    expect(statusText(await sam.get(second.task.id))).toContain("Too soon");
    expect((await site.audit({ taskId: second.task.id })).at(-1)).toMatchObject({
      user: "user:corp/cleo",
      verdict: "rejected",
    });
    expect((await http.post(`/approvals/${first.id}:reject`)).status).toBe(404);
  });

  test("a request stays open after every kind of refusal", async () => {
    const { id } = await ask("merger");
    const cleo = await server.as("cleo", counsel);
    const http = rawHttp(server.https, cleo);
    const path = `/approvals/${id}:approve`;
    const answers = [
      await rawHttp(server.https, { tls: cleo.tls }).post(path),
      await rawHttp(server.https, await server.as("sam", counsel)).post(path),
      await rawHttp(server.https, await server.as("cleo", { groups: ["counsel"] })).post(path),
      await http.get(path),
      await http.post(path, { id: "another" }),
      await http.post(`/acme${path}`),
    ];
    expect(answers.map(({ status, json }) => `${status} ${reasonIn(json)}`)).toEqual([
      "401 UNAUTHENTICATED",
      "404 NOT_FOUND",
      "403 PERMISSION_DENIED",
      "405 UNSUPPORTED_OPERATION",
      "400 INVALID_ARGUMENT",
      "404 NOT_FOUND",
    ]);
    expect(await cleo.approvals()).toMatchObject([{ id }]);
  });
});

async function approver(options) {
  const { certFile: cert, keyFile: key } = await world.certificateOf("portal");
  const client = await connect(server.https, {
    tls: { ca: world.pki.caFile, cert, key },
    token: (scopes) => world.provider.token({ user: "cleo", groups: ["counsel"], scope: scopes.join(" ") }),
    ...options,
  });
  onTestFinished(() => client.close());
  return client;
}

describe.each(["GRPC", "HTTP+JSON"])("the client on %s", (binding) => {
  test("steps up to see a request and to decide it", async () => {
    const [first, second] = [await ask("merger"), await ask("lease")];
    const cleo = await approver({ binding, stepUp: ["docs.confidential"] });
    expect(await collect(cleo.approvals())).toMatchObject([
      { id: first.id, needs: [], input: { name: "merger" }, requestedAt: expect.any(Date) },
      { id: second.id, needs: [] },
    ]);
    expect(await cleo.approve(first.id)).toMatchObject({ taskId: first.task.id });
    await cleo.reject(second.id, { reason: "Too soon" });
    await expect.poll(async () => stateOf(await sam.get(first.task.id))).toBe("COMPLETED");
    expect(statusText(await sam.get(second.task.id))).toContain("Too soon");
    await expect(cleo.approve(second.id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  });

  test("asks for no scope that is not in stepUp", async () => {
    const { id } = await ask("merger");
    const cleo = await approver({ binding });
    expect(await collect(cleo.approvals())).toMatchObject([{ id, needs: ["scope:docs.confidential"], skill: "" }]);
    await expect(cleo.approve(id)).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  });
});

test("a client that is held to JSON-RPC says why it cannot decide", async () => {
  await expect(collect((await approver({ binding: "JSONRPC" })).approvals())).rejects.toThrow("need gRPC or REST");
});

/** What each page shows and does, and to whom, on both stores. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { stateOf, statusData, statusText } from "../support/caller.js";
import { createConsoleWorld } from "../support/console.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { agent, people, rules } from "./fixture.js";

const postgres = await usePostgres();
const world = await createConsoleWorld(people, storeKinds.length);

describe.each(storeKinds)("on %s", async (kind) => {
  const index = storeKinds.indexOf(kind);
  const store = await newStore(kind, postgres);
  const before = world.site({ ...rules, config: { store } });
  const withoutConsole = await before.serve(agent);
  const oldTask = await (await withoutConsole.as("fay", { workload: "retired" })).send("read", {
    resource: "docs/old",
  });
  await withoutConsole.close();
  const config = { store, keys: `${before.path}/data/keys`, console: world.settings(index) };
  const site = world.site({ ...rules, config });
  const server = await site.serve(agent);
  const owner = await server.as("sam");

  async function as(user: string) {
    const visitor = world.visitor(world.urls[index]);
    await visitor.signIn(user);
    return visitor;
  }
  async function ask(account: string, content: unknown = { account }) {
    const task = await owner.send("pay", content);
    return { task, ...statusData(task).approvals[0] };
  }
  const decide = (visitor, page, verdict: string, more = {}) =>
    visitor.post(page.url, { ...page.hidden, verdict, ...more });
  const reaches = (task, state: string) => expect.poll(async () => stateOf(await owner.get(task.id))).toBe(state);

  test("the start-up log has the console's address", () => {
    expect(server.logs.find(({ ports }) => ports).console).toBe(world.urls[index]);
  });

  describe("a request", () => {
    test("is linked from the status, decided with the digest of its page, and then listed as decided", async () => {
      const { task, id, url } = await ask("payments/1");
      expect(url).toBe(`${world.urls[index]}/approvals/${id}`);
      const cleo = await as("cleo");
      expect((await cleo.open("/approvals")).link(/approvals/)).toContain(`/approvals/${id}`);
      const page = await cleo.open(url);
      expect(page.text).toMatch(
        /sam asks: Pay an invoice.*role counsel.*Account payments\/1 Amount 100.*acme.test\/sales/,
      );

      const carl = await as("carl");
      const carlsPage = await carl.open(url);
      const stale = await decide(cleo, page, "approve", { digest: "0".repeat(64), reason: "Kept words" });
      expect(stale.text).toMatch(/Your decision was not taken.*has changed.*Kept words/);
      expect(stateOf(await owner.get(task.id))).toBe("AUTH_REQUIRED");

      expect((await decide(cleo, page, "approve", { reason: "In budget" })).text).toMatch(
        /You approved this.*In budget/,
      );
      await reaches(task, "COMPLETED");
      // A second click changes nothing, and shows the first decision.
      expect((await decide(cleo, page, "reject")).text).toContain("You approved this");
      expect((await site.audit({ taskId: task.id })).filter(({ verdict }) => verdict)).toMatchObject([
        { user: "user:corp/cleo", workload: "workload:console", reason: "In budget", shownDigest: page.hidden.digest },
      ]);
      expect((await cleo.open("/approvals/decided")).link(/approvals/)).toContain(`/approvals/${id}`);
      expect((await carl.open("/approvals/decided")).text).toContain("You have not decided anything yet");
      for (const late of [await carl.open(url), await decide(carl, carlsPage, "reject")])
        expect(late).toMatchObject({ status: 410, text: expect.stringContaining("This request is closed") });
      for (const user of ["sam", "fay", "gwen"]) expect((await (await as(user)).open(url)).status).toBe(404);
    });

    test("does not exist for those who may not decide it, and a rejection tells the requester why", async () => {
      const { task, url } = await ask("payments/2");
      const cleo = await as("cleo");
      const page = await cleo.open(url);
      for (const user of ["sam", "otto", "gwen"]) {
        const other = await as(user);
        const refused = await other.open(url);
        expect([refused.status, refused.text.includes("payments/2")]).toEqual([404, false]);
        expect((await decide(other, page, "approve", refused.hidden)).status).toBe(404);
      }
      await decide(cleo, page, "reject", { reason: "Too\r\nmuch" });
      expect(statusText(await owner.get(task.id))).toContain("rejected by user:corp/cleo: Too\nmuch");
      expect((await (await as("sam")).open(`/tasks/${task.id}`)).text).toMatch(
        /The request for approval from counsel was rejected by cleo: Too\s+much/,
      );
      expect((await (await as("carl")).open(url)).status).toBe(410);
      expect((await (await as("otto")).open(url)).status).toBe(404);
    });

    test("shows a run of one invisible character once, with its count", async () => {
      const memo = `a${"\u00AD".repeat(900_000)}\u202E\u202Eb`;
      const page = await (await as("cleo")).open((await ask("", { account: "payments/unseen", memo })).url);
      expect(page.html).toContain("a<mark>U+00AD×900000 U+202E×2</mark>b");
      expect(page.html.length).toBeLessThan(20_000);
    });

    test("stays locked when the issuer does not give the stronger login", async () => {
      const { task, url } = await ask("payments/guarded/1");
      const carl = await as("carl");
      const [stepUp] = (await carl.open(url)).link(/sign-in/);
      const page = await carl.signIn("carl", stepUp);
      expect(page.text).toContain("asked for this and did not get it");
      expect(page.text).not.toContain("guarded");
      expect((await decide(carl, page, "approve")).status).toBe(403);
      expect(stateOf(await owner.get(task.id))).toBe("AUTH_REQUIRED");
    });

    test("shows who else has approved, and takes a page from before their approval", async () => {
      const { task, url } = await ask("grants/1");
      const [fay, finn] = [await as("fay"), await as("finn")];
      const early = await finn.open(url);
      expect(early.text).toMatch(/2 different people.*Nobody yet/);
      await decide(fay, await fay.open(url), "approve");
      expect((await finn.open(url)).text).toMatch(/fay, as finance.*1 of the 2/);
      expect((await (await as("sam")).open(`/tasks/${task.id}`)).text).toContain("It has 1 of the 2 approvals");
      await decide(finn, early, "approve");
      await reaches(task, "COMPLETED");
      expect(await site.audit({ taskId: task.id, caller: "corp/finn" })).toMatchObject([
        { shownDigest: early.hidden.digest },
      ]);
    });

    test("says which conditions of the policy ask for it", async () => {
      const { task } = await ask("", { account: "orders/1", amount: 25_000 });
      const urls = Object.fromEntries(statusData(task).approvals.map(({ role, url }) => [role, url]));
      const reasons = async (user: string, url: string) =>
        (await (await as(user)).open(url)).text.match(/(?<=asks for this because )[^.]*/g).map((text) => text.trim());
      expect(await reasons("fay", urls.finance)).toEqual(["Amount is over 10,000"]);
      expect(await reasons("cleo", urls.counsel)).toEqual(["Region could not be checked"]);
      const [{ url }] = statusData(await owner.send("mail", "Go")).approvals;
      expect(await reasons("sam", url)).toEqual(["the task has had access to orders/*"]);
    });

    test("shows an approval that was given in another role", async () => {
      const [first, second] = statusData((await ask("payments/large/1")).task).approvals;
      const [cleo, fay] = [await as("cleo"), await as("fay")];
      expect((await fay.open(second.url)).text).toContain("It also waits for counsel");
      await decide(cleo, await cleo.open(first.url), "approve");
      expect((await fay.open(second.url)).text).toContain("cleo, as counsel");
    });

    test("lets only those who may decide it download its files, which no browser will run", async () => {
      const [cleo, finn] = [await as("cleo"), await as("finn")];
      const large = Buffer.alloc(3_000_000, "large");
      const https = tlsFetch(owner.tls);
      const headers = { authorization: `Bearer ${owner.token}`, "content-type": "text/html" };
      const uploaded: any = await (
        await https.fetch(`${server.https}/files`, { method: "POST", headers, body: large })
      ).json();
      await https.close();
      const { url } = await ask("", [
        { data: { account: "payments/3" } },
        { raw: btoa("<script>"), filename: "small.html", mediaType: "text/html" },
        { url: uploaded.url, filename: "large.html" },
        { url: "https://elsewhere.invalid/file" },
      ]);
      const links = (await cleo.open(url)).link(/file/);
      const [small, big] = await Promise.all(links.map((link) => cleo.open(link)));
      expect([links.length, small.html, big.html === large.toString()]).toEqual([2, "<script>", true]);
      expect(big.headers.get("content-type")).toBe("application/octet-stream");
      expect(big.headers.get("content-disposition")).toMatch(/^attachment; filename="large.html"/);
      for (const link of links) expect((await finn.open(link)).status).toBe(404);
    });

    test("shows the conversation that the requester named, which the skill can read", async () => {
      const task = await owner.send("pay", { account: "payments/5" }, { contextId: "pay-twice" });
      const page = await (await as("cleo")).open(statusData(task).approvals[0].url);
      expect(page.text).toContain("Conversation that it continues pay-twice");
    });

    test("in a person's own name is theirs alone to confirm", async () => {
      const { task, id, url } = await ask("gifts/1");
      expect((await (await as("cleo")).open(url)).status).toBe(404);
      const sam = await as("sam");
      for (const path of ["/approvals", `/tasks/${task.id}`])
        expect((await sam.open(path)).link(/approvals/)).toContain(`/approvals/${id}`);
      expect((await decide(sam, await sam.open(url), "approve")).text).toContain("You confirmed this");
      await reaches(task, "COMPLETED");
    });

    test("for a confirmation obeys the denies for confirm, and can be refused", async () => {
      const [small, large] = [await ask("gifts/2"), await ask("gifts/3", { account: "gifts/3", amount: 501 })];
      await expect(owner.approve(small.id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
      const sam = await as("sam");
      const locked = await sam.open(large.url);
      expect(locked.text).not.toContain("gifts/3");
      expect((await decide(sam, locked, "approve")).status).toBe(403);
      expect(stateOf(await owner.get(large.task.id))).toBe("AUTH_REQUIRED");
      await decide(sam, await sam.open(small.url), "reject", { reason: "Not mine" });
      await reaches(small.task, "REJECTED");
    });
  });

  describe("tasks", () => {
    test("are a person's own by every workload, also from before the console, a page at a time", async () => {
      const callers = [await server.as("fay"), await server.as("fay", { workload: "portal" })];
      const ids = [oldTask.id];
      for (let n = 0; n < 27; n++) ids.push((await callers[n % 2].send("read", { resource: `docs/${n}` })).id);
      const parked = await callers[0].send("echo");
      const fay = await as("fay");
      const listed = async (path: string | undefined) => {
        if (!path) return [];
        const page = await fay.open(path);
        return [...page.link(/^\/tasks\//).map((link) => link.slice(7)), ...(await listed(page.link(/after=/)[0]))];
      };
      await expect.poll(() => listed("/tasks")).toEqual([parked.id, ...ids.toReversed()]);
      expect(await listed("/tasks?state=input-required")).toEqual([parked.id]);
      expect(await listed("/tasks?skill=read")).toEqual(ids.toReversed());
      for (const query of ["state=odd", "after=odd", "skill=%00"])
        expect((await fay.open(`/tasks?${query}`)).status).toBe(400);
      for (const user of ["sam", "gwen"]) expect((await (await as(user)).open(`/tasks/${parked.id}`)).status).toBe(404);
    });

    test("show their content only if gate 3 allows the console, after a step-up if need be", async () => {
      const sam = await as("sam");
      const salesOnly = await sam.open(`/tasks/${(await owner.send("read", { resource: "leads/1" })).id}`);
      expect(salesOnly.text).toMatch(/The content is withheld.*Completed/);
      expect(salesOnly.text).not.toContain("leads/1");

      const scoped = await server.as("sam", { scope: "docs.confidential" });
      const locked = await sam.open(
        `/tasks/${(await scoped.send("read", { resource: "docs/plan", level: "confidential" })).id}`,
      );
      expect(locked.text).not.toContain("docs/plan");
      expect((await sam.signIn("sam", locked.link(/sign-in/)[0])).text).toContain("The words of docs/plan");
    });

    test("can be followed and canceled by an overseer, whose reads are audited", async () => {
      const task = await owner.send("read", { resource: "docs/hidden", level: "restricted" });
      const otto = await as("otto");
      expect((await otto.open("/tasks?state=auth-required")).link(/tasks/)).toContain(`/tasks/${task.id}`);
      expect((await otto.open("/tasks?whose=mine")).text).toContain("No tasks match");
      const page = await otto.open(`/tasks/${task.id}`);
      expect(page.text).toContain("It waits for approval from counsel");
      expect(page.text).not.toContain("docs/hidden");
      const cleo = await as("cleo");
      expect((await cleo.post(`/tasks/${task.id}/cancel`, (await cleo.open("/tasks")).hidden)).status).toBe(404);
      expect((await otto.post(`/tasks/${task.id}/cancel`, page.hidden)).text).toContain("Canceled");
      const audited = await site.audit({ taskId: task.id, caller: "corp/otto" });
      expect(audited.map((record) => record.kind)).toEqual(["read", "read", "cancel", "read"]);
    });
  });

  describe("decisions", () => {
    test("tell another tenant's auditor no more of a task, a request or a file than of one that does not exist", async () => {
      const { task, id } = await ask("", [{ data: { account: "payments/4" } }, { raw: btoa("a"), filename: "a" }]);
      const [file] = (await (await as("cleo")).open(`/approvals/${id}`)).link(/file/);
      const gwen = await as("gwen");
      const { hidden } = await gwen.open("/tasks");
      async function recordsOfTrying(taskId: string, approvalId: string) {
        await gwen.open(`/tasks/${taskId}`);
        await gwen.open(file.replace(task.id, taskId));
        await gwen.post(`/tasks/${taskId}/cancel`, hidden);
        await gwen.post(`/approvals/${approvalId}`, { ...hidden, verdict: "approve" });
        const links = (await gwen.open("/decisions?outcome=deny")).link(/^\/decisions\//).slice(0, 4);
        const pages = await Promise.all(links.map((link) => gwen.open(link)));
        return pages.map(({ text }) => text.replace(/\d+ \w+ \d{4}, .*? UTC|[\da-f-]{32,36}\b/g, ""));
      }
      const unknown = await recordsOfTrying(randomUUID(), randomUUID());
      expect(unknown).toHaveLength(4);
      expect(await recordsOfTrying(task.id, id)).toEqual(unknown);
    });

    test("are found by several words as the pages show them, with what their conditions were judged on", async () => {
      const { task, url } = await ask("", { account: "payments/toner", amount: 4321 });
      const cleo = await as("cleo");
      await decide(cleo, await cleo.open(url), "reject");
      await reaches(task, "REJECTED");
      const [asked, rejected] = (await site.audit({ taskId: task.id })).map(({ id }) => `/decisions/${id}`);
      const auditor = await as("mallory");
      const search = async (q) =>
        (await auditor.open(`/decisions?${new URLSearchParams({ q })}`)).link(/^\/decisions\//);
      for (const q of ["toner  Sam", "pay an Invoice toner"]) expect(await search(q)).toEqual([rejected, asked]);
      for (const q of ["cleo rejected toner", "counsel toner"]) expect(await search(q)).toEqual([rejected]);
      expect(await search("cleo approved toner")).toEqual([]);
      for (const path of [asked, rejected]) expect((await auditor.open(path)).text).toContain("Amount 4321");
      const { decisionId } = statusData(await owner.send("mail", "Go"));
      expect((await auditor.open(`/decisions/${decisionId}`)).text).toContain("The task held orders/7");
    });

    test("are searched and explained for the tenant's auditors alone", async () => {
      const zoe = await server.as("Zoë_100%");
      const { metadata } = await zoe.send("read", { resource: "docs/hr/pay" }).catch((error) => error);
      const path = `/decisions/${metadata.decisionId}`;
      // An allow for every action does not open the log.
      for (const user of ["sam", "otto"]) {
        const page = await (await as(user)).open(path);
        expect([page.status, page.link(/decisions/)]).toEqual([403, []]);
      }
      const gwen = await as("gwen");
      expect((await gwen.open(path)).status).toBe(404);
      expect((await gwen.open("/decisions")).text).not.toMatch(/sam|Zoë/);

      const audrey = await as("audrey");
      const page = await audrey.signIn("audrey", (await audrey.open(path)).link(/sign-in/)[0]);
      expect(page.text).toMatch(/Read docs\/hr\/pay.*Denied by data.csv:4.*deny, role:hr/);
      const search = async (query) =>
        (await audrey.open(`/decisions?${new URLSearchParams(query)}`)).link(/^\/decisions\//);
      const day = (offset: number) => new Date(Date.now() + offset * 86_400_000).toISOString().slice(0, 10);
      for (const query of [
        { q: "zoë_100%" },
        { q: "DOCS/HR" },
        { q: metadata.decisionId },
        { q: "Zoë", outcome: "deny", from: day(-1), to: day(1) },
      ])
        expect(await search(query)).toEqual([path]);
      for (const query of [{ q: "Zo__1" }, { q: "Zoë", outcome: "allow" }, { to: day(-2) }, { from: day(2) }])
        expect(await search(query)).toEqual([]);
      expect((await audrey.open("/decisions?from=2027-02-30")).status).toBe(400);
      expect((await site.audit({ caller: "corp/audrey" })).at(-1).checks[0].target.resource).toBe("decisions");
    });
  });
});

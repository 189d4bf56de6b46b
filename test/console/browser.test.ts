/** The console in Chromium, against oidc-provider. */
import { describe, expect, test } from "vitest";
import { browserPath, expectAccessible, useBrowser } from "../support/browser.js";
import { stateOf, statusData } from "../support/caller.js";
import { createConsoleWorld } from "../support/console.js";
import { agent, hostile, people, rules } from "./fixture.js";

const world = await createConsoleWorld(people);
const [url] = world.urls;
const server = await world.site({ ...rules, config: { console: world.settings() } }).serve(agent);
const owner = await server.as("sam");
const newPage = useBrowser();

async function logIn(page, user: string) {
  await page.getByLabel("User").fill(user);
  await page.getByRole("button", { name: "Log in" }).click();
  await page.locator("main").waitFor();
}

async function open(user: string, address: string, options = {}) {
  const page = await newPage(options);
  await page.goto(new URL(address, url).href);
  await logIn(page, user);
  return page;
}

describe.skipIf(!browserPath)("in a browser", { timeout: 180_000 }, () => {
  test("an approver steps up and approves by keyboard, while the owner's timeline moves by itself", async () => {
    const task = await owner.send("pay", { account: "payments/guarded/7", amount: 1200 });
    const sam = await open("sam", `/tasks/${task.id}`);
    await sam.getByText("It waits for approval from counsel").waitFor();
    await expectAccessible(sam);
    await sam.evaluate("window.wasNotReloaded = true");

    const cleo = await open("cleo", "/");
    await cleo.getByRole("link", { name: "A protected request" }).click();
    await cleo.getByRole("link", { name: "Sign in again to continue" }).click();
    await logIn(cleo, "cleo");
    await cleo.getByRole("heading", { name: "sam asks: Pay an invoice" }).waitFor();
    await cleo.keyboard.press("Tab");
    for (const key of ["Enter", "Tab", "Tab"]) await cleo.keyboard.press(key);
    await cleo.keyboard.type("Matches the order");
    for (const key of ["Tab", "Enter"]) await cleo.keyboard.press(key);
    await cleo.getByText("You approved this").waitFor();
    expect(await cleo.locator("main").innerText()).toContain("Matches the order");

    await sam.getByRole("link", { name: "Download advice.html" }).waitFor();
    await sam.locator("#state").getByText("Completed").waitFor();
    expect(await sam.locator(".timeline").innerText()).toMatch(
      /Needs permission.*Approved as counsel by cleo.*Paying 1200.*Completed/s,
    );
    expect(await sam.evaluate("window.wasNotReloaded")).toBe(true);
    const [download] = await Promise.all([
      sam.waitForEvent("download"),
      sam.getByRole("link", { name: "Download" }).click(),
    ]);
    expect(download.suggestedFilename()).toBe("advice.html");
  });

  test("hostile text stays text on every page, with its invisible characters shown", async () => {
    const text = `${hostile} pay\u202Egnp.exe\u200B\u200B ${"W".repeat(200)}`;
    const caller = await server.as(hostile, { groups: [hostile] });
    const file = { raw: "aGk=", filename: text, mediaType: `text/${hostile}` };
    const parts = [
      { data: { account: `payments/${hostile}`, memo: text, [text]: [{ text }] } },
      file,
      { url: "javascript:alert(1)" },
      { text, metadata: { text } },
    ];
    const paid = await caller.send("pay", parts, { metadata: { skillId: "pay", [text]: text } });
    const asking = await caller.send("echo", text);
    const echoed = await caller.answer(await caller.send("echo", text), { more: text });
    const [payment, echo] = [paid, echoed].map((task) => statusData(task).approvals[0].url);

    const page = await open("mallory", payment);
    async function expectHarmless(address?: string, { hasInvisible = true } = {}) {
      if (address) await page.goto(new URL(address, url).href);
      const shown = await page.locator("main").innerText();
      expect(shown, page.url()).toContain(hostile);
      expect(shown).not.toMatch(/[\u202E\u200B]|\[object/);
      if (hasInvisible) expect(shown).toMatch(/payU\+202Egnp\.exeU\+200B×2/);
      expect(await page.locator("body :is(img, script, [href^=javascript])").count()).toBe(0);
      await expectAccessible(page);
    }
    await expectHarmless();
    await expectHarmless("/approvals", { hasInvisible: false });
    await expectHarmless(echo);
    await page.getByLabel("Reason").fill(text);
    await page.getByRole("button", { name: "Reject" }).click();
    await page.getByText("You rejected this").waitFor();
    await expectHarmless();
    await expectHarmless("/approvals/decided", { hasInvisible: false });
    await expectHarmless("/tasks", { hasInvisible: false });
    await expectHarmless(`/tasks/${asking.id}`);
    await expectHarmless(`/decisions?q=${encodeURIComponent(hostile)}`, { hasInvisible: false });
    expect(await page.getByLabel("Search").inputValue()).toBe(hostile);
    await expectHarmless(`/decisions/${statusData(paid).decisionId}`, { hasInvisible: false });
  });

  test("without scripts, an owner cancels a task and signs out", async () => {
    const task = await owner.send("pay", { account: "payments/8" });
    const sam = await open("sam", `/tasks/${task.id}`, { javaScriptEnabled: false });
    await sam.getByText("Cancel this task").click();
    await sam.getByRole("button", { name: "Yes, cancel it" }).click();
    await sam.locator("#state").getByText("Canceled").waitFor();
    expect(stateOf(await owner.get(task.id))).toBe("CANCELED");
    await sam.getByRole("button", { name: "Sign out" }).click();
    await sam.getByRole("link", { name: "Sign in" }).click();
    await sam.getByLabel("User").waitFor();
  });

  test("the empty page and the error page are accessible", async () => {
    const page = await open("fay", "/");
    await page.getByRole("heading", { name: "Nothing is waiting for you" }).waitFor();
    await expectAccessible(page);
    await page.goto(`${url}/tasks/none`);
    await page.getByRole("heading", { name: "This task is not available" }).waitFor();
    await expectAccessible(page);
  });
});

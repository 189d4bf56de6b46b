import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { browserPath } from "../support/browser.js";
import { projectRoot, warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { legal, policyFiles, policyOf } from "../support/policy.js";

const markup = "<img/src=x/onerror=document.title=1></td><script>document.title=1</script>";
const rules = {
  ...legal,
  skills: `${legal.skills}p, acme, *, *, sign, deny, acr:mfa\np, acme, *, role:${markup}, ping, allow, -\n`,
  data: `${legal.data}p, acme, role:sales-services, role:sales, playbook/*, read, internal, allow, -, a_rather_long_name_for_an_attribute_of_the_playbook > 10000\n`,
  roles: `${legal.roles}g, user:corp/${markup}, role:counsel, acme\n`,
};
const agent = `import { defineAgent, defineSkill } from "${pathToFileURL(projectRoot)}dist/index.js";
import { z } from "${pathToFileURL(projectRoot)}node_modules/zod/index.js";
setInterval(() => {}, 1000);
console.log("connecting");
const idle = { targets: () => [], run() {} };
export default defineAgent({
  name: "Legal", description: "Reviews\\n  contracts.", version: "1.2.0",
  provider: { organization: "Legal Engineering", url: "https://legal.acme.test" },
  skills: [
    defineSkill({ ...idle, id: "review-nda", description: "${markup}", deadlineSeconds: 90,
      input: z.object({ contractId: z.string(), law: z.enum(["de", "uk"]).optional() }),
      artifacts: { findings: z.array(z.string()) } }),
    defineSkill({ ...idle, id: "sign", description: "Signs a contract.", hidden: true }),
  ],
});`;

const cwd = folder({ ...policyFiles(rules), "agent.mjs": agent });

test("the report, in a browser, shows who may do what and keeps policy text as text", { timeout: 120_000 }, async ({
  skip,
}) => {
  skip(!browserPath, "there is no chromium on the PATH");
  expect(
    await warden(["policy", "report", ".", "--agent", "agent.mjs", "--out", "review.html"], { cwd }),
  ).toMatchObject({ code: 0 });
  const browser = await chromium.launch({
    executablePath: browserPath,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const events: string[] = [];
  page.on("request", (request) => events.push(request.url()));
  page.on("console", (message) => events.push(message.text()));
  const url = pathToFileURL(join(cwd, "review.html")).href;
  await page.goto(url);

  expect(events).toEqual([url]);
  expect(await page.title()).toBe("Access review: Legal 1.2.0");
  expect(await page.locator("img, script").count()).toBe(0);
  const text = await page.innerText("body");
  for (const shown of ["Legal Engineering", (await policyOf(rules)).hash, `user:corp/${markup}`, "unheld-role"]) {
    expect(text).toContain(shown);
  }

  const [review, sign] = await page.locator("article").allInnerTexts();
  for (const shown of [
    markup,
    "contractId: string",
    'law: one of "de", "uk", optional',
    "findings: list of string",
    "90 seconds",
  ]) {
    expect(review).toContain(shown);
  }
  expect(sign).toMatch(/role:counsel.*needs acr:mfa/);
  expect(sign).toContain("p, *, *, role:contractors, sign, deny, -");

  const sales = page.locator("#Data tr", { hasText: "role:sales-services" }).filter({ hasText: "except" });
  expect((await sales.locator("td").allInnerTexts()).slice(-4)).toEqual([
    "allowed",
    "allowed",
    "needs scope:confidential",
    "needs approval:counsel and scope:confidential",
  ]);
  const colours = await sales
    .locator("td")
    .evaluateAll((cells) => cells.map((cell) => getComputedStyle(cell).backgroundColor));
  expect(new Set(colours).size).toBe(3);

  for (const width of [1200, 1000]) {
    await page.setViewportSize({ width, height: 800 });
    const hidden = await page
      .locator(".scroll")
      .evaluateAll((all) => all.map((each) => each.scrollWidth - each.clientWidth));
    expect(Math.max(...hidden)).toBe(0);
  }
  await page.setViewportSize({ width: 400, height: 800 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(400);
});

test("without the agent, the report is by skill pattern", async () => {
  const [page, json] = await Promise.all(
    [[], ["--json"]].map((flags) => warden(["policy", "report", ".", ...flags], { cwd })),
  );
  expect(page.stdout).toMatch(/^<!doctype html>.*<code>review-\*<\/code>/s);
  expect(JSON.parse(json.stdout).skills).toHaveLength(1);
});

test("standard output holds the page alone, whatever the agent logs, and a description reads as prose", async () => {
  const { stdout, stderr } = await warden(["policy", "report", ".", "--agent", "agent.mjs"], { cwd });
  expect([stdout.split("\n")[0], stderr]).toEqual(["<!doctype html>", "connecting\n"]);
  expect(stdout).toContain("<p>Reviews contracts.</p>");
});

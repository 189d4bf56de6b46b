import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";

export const browserPath = (process.env.PATH ?? "")
  .split(delimiter)
  .map((path) => join(path, "chromium"))
  .find(existsSync);

if (!browserPath && process.env.REQUIRE_CHROMIUM)
  throw new Error("REQUIRE_CHROMIUM is set, but no chromium is on the PATH");
if (!browserPath) console.warn("The tests in a browser are skipped: there is no chromium on the PATH");

/** One Chromium for a test file, which reaches only loopback. Each call of the result opens a new profile. */
export function useBrowser() {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());
  return async (options: Parameters<Browser["newContext"]>[0] = {}): Promise<Page> => {
    browser ??= chromium.launch({
      executablePath: browserPath,
      args: ["--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server"],
    });
    const context = await (await browser).newContext({ ignoreHTTPSErrors: true, ...options });
    const page = await context.newPage();
    const problems: string[] = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`));
    page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && problems.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(problems).toEqual([]);
    });
    return page;
  };
}

/** Runs axe in light on a desktop and in dark on a phone, where the page must also not scroll sideways. */
export async function expectAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["dark", 360],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const found = await page.evaluate(`axe.run({ preload: false, resultTypes: ["violations"] }).then(({ violations }) =>
      violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => id + ": " + html)))`);
    expect(found, `${page.url()} in ${colorScheme}`).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth"), page.url()).toBeLessThanOrEqual(width);
  }
}

import { get } from "node:http";
import { expect, test } from "vitest";
import { readSchemaForm } from "../../src/dev/console/schema-form.js";
import { browserPath, expectAccessible, useBrowser } from "../support/browser.js";
import { startDev } from "../support/dev.js";
import { folder } from "../support/folder.js";

const newPage = useBrowser();

test.skipIf(!browserPath)("a newcomer tries a skill, answers it and approves it", { timeout: 180_000 }, async () => {
  const dev = await startDev(folder());
  const [url] = /http:\/\/localhost:\d+/.exec(dev.output()) as string[];
  const [sam, cleo] = [await newPage({ ignoreHTTPSErrors: false }), await newPage()];
  await sam.goto(url);
  await expectAccessible(sam);
  await sam.getByRole("button", { name: "sam" }).click();
  await sam.getByRole("link", { name: "Try a skill" }).click();
  await sam.getByRole("link", { name: "Review a contract", exact: true }).click();
  expect(await sam.getByLabel("Contract id").inputValue()).toBe("nda-northwind");
  await sam.getByLabel("Contract id").fill("hr/employment-template");
  await sam.getByRole("button", { name: "Send as sam" }).click();
  await sam.getByRole("alert").getByText("Permission denied").waitFor();
  await expectAccessible(sam);

  await sam.goto(`${url}/try/review-draft`);
  await sam.getByLabel("Text").fill("1. Liability is unlimited.");
  await sam.getByRole("button", { name: "Send as sam" }).click();
  await sam.getByRole("link", { name: "Continue it from here" }).click();
  await sam.getByLabel("Law").fill("England");
  await sam.getByRole("button", { name: "Send as sam" }).click();
  await sam.getByText("It waits for approval from counsel").waitFor();

  await cleo.goto(url);
  await cleo.getByRole("button", { name: "cleo" }).click();
  await cleo.getByRole("link", { name: "sam asks: Review a draft" }).click();
  await cleo.getByRole("button", { name: "Approve" }).click();
  await sam.getByRole("heading", { name: "Findings" }).waitFor();
  await cleo.getByRole("link", { name: "Decisions" }).click();
  await cleo.getByRole("link", { name: "sam asked to start: Review a contract", exact: true }).waitFor();

  // Another site's page can neither sign in nor read a page under a name of its own.
  const headers = { origin: "http://localhost:1" };
  expect((await fetch(`${url}/sign-in`, { method: "POST", headers, body: "caller=cleo" })).status).toBe(403);
  const renamed = await new Promise<any>((resolve) =>
    get(`${url}/sign-in`, { headers: { host: "other.test" } }, resolve),
  );
  expect([renamed.resume().statusCode, renamed.headers.location]).toEqual([303, url]);
});

test("a form gives each value the type that the schema names, and leaves out what is empty", () => {
  const types = ["string", "number", "boolean", "array", "string"];
  const schema = { properties: Object.fromEntries(types.map((type, index) => [`value${index}`, { type }])) };
  const form = (...texts: string[]) => new URLSearchParams(texts.map((text, index) => [`field-${index}`, text]));
  expect(readSchemaForm(schema, form("007", ".5", "false", '["a"]', ""))).toEqual({
    value0: "007",
    value1: 0.5,
    value2: false,
    value3: ["a"],
  });
  expect(() => readSchemaForm(schema, form("", "", "", "[a"))).toThrow("Value3: is not valid JSON");
  expect(readSchemaForm(undefined, form("hello"))).toBe("hello");
});

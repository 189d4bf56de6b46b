import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { projectRoot, warden } from "../support/command.js";

test("a model that obeys an injected page cannot send the mail, and a reviewer can see why", async () => {
  const [{ stdout }, review] = await Promise.all([
    promisify(execFile)(process.execPath, ["--import", "tsx", "examples/injection/demo.ts"], { cwd: projectRoot }),
    warden(["policy", "who-can", "examples/injection/policies", "--resource", "mail/*"]),
  ]);
  expect(stdout.split("\n").filter((line) => !/^\d|^$/.test(line))).toEqual([
    "   The task is completed.",
    "   The task needs: confirmation.",
    "   It sees 0 requests.",
    expect.stringContaining("thief@evil.test"),
    "   The task is rejected.",
    "Mail was sent to: kim@acme.test.",
  ]);
  expect(review.stdout).toContain("when holds web/*: needs confirmation");
  expect(review.stdout).toContain("when does not hold web/*: allowed");
}, 120_000);

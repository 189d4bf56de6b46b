import { expect, test } from "vitest";
import { Closers } from "../../src/core/closers.js";

test("everything is closed once and in reverse order, though one part fails to close", async () => {
  const closed: string[] = [];
  const { defer, close } = new Closers();
  defer(() => closed.push("store"));
  defer(() => Promise.reject(new Error("stuck")));
  defer(() => closed.push("listener"));
  await expect(close()).rejects.toThrow("stuck");
  await expect(close()).rejects.toThrow("stuck");
  expect(closed).toEqual(["listener", "store"]);
});

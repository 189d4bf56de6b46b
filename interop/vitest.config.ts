import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["interop/*.test.ts"],
    globalSetup: "test/support/scratch.ts",
    reporters: "verbose",
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});

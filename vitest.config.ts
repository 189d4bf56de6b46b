import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/scratch.ts",
    // A proxy in the developer's own environment must not see the tests' calls.
    env: Object.fromEntries(
      ["https_proxy", "http_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]).map((name) => [name, ""]),
    ),
    testTimeout: 30_000,
    hookTimeout: 60_000,
    maxWorkers: 3,
    // oidc-provider warns in each file that it prefers a newer Node, and that it keeps its state in memory.
    onConsoleLog: (text) => !/^oidc-provider WARNING: (Unsupported runtime|a quick start .* in-memory)/.test(text),
    expect: { poll: { timeout: 15_000, interval: 25 } },
  },
});

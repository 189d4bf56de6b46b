import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** The load and outage tests that take longest, slowest first. CI leaves them out of its second run, on Node 24. */
const slowFiles = [
  "test/store/postgres/outages.test.ts",
  "test/runtime/capacity/memory.test.ts",
  "test/chaos/chaos.test.ts",
  "test/task/logs.test.ts",
  "test/gates/model/model.test.ts",
  "test/store/postgres/sharing.test.ts",
  "test/runtime/recovery/replicas.test.ts",
];

/** A slow file that started last would keep one worker busy long after the others had finished. */
class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const slow = slowFiles.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(name)));
    return [...slow, ...(await super.sort(files.filter((file) => !slow.includes(file))))];
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: process.env.SKIP_SLOW_TESTS ? slowFiles : [],
    sequence: { sequencer: SlowestFirst },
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

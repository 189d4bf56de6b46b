import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { browserPath, useBrowser } from "../support/browser.js";
import { projectRoot } from "../support/command.js";
import { startDev } from "../support/dev.js";
import { folder } from "../support/folder.js";
import { policy } from "../support/site.js";

const newPage = useBrowser();

test.skipIf(!browserPath)(
  "warden dev stands in for providers, without their secrets",
  { timeout: 180_000 },
  async () => {
    const rules = { ...policy, data: "p, *, *, *, connections/*, use, public, allow, -\n" };
    const path = folder({
      ...Object.fromEntries(Object.entries(rules).map(([name, text]) => [`policies/${name}.csv`, text])),
      "agent.mjs": readFileSync(join(projectRoot, "test/agents/accounts.js"), "utf8"),
      "node_modules/.keep": "",
      "warden.yaml": stringify({
        agent: "./agent.mjs",
        listen: { grpc: "127.0.0.1:0", https: "127.0.0.1:0" },
        tls: { cert: "server.pem", key: "server.key", clientCa: "ca.pem" },
        issuers: { corp: { url: "https://localhost:1", audience: "files" } },
        policies: "policies",
        store: "sqlite:data/warden.db",
        console: { listen: "127.0.0.1:0", url: "https://localhost:1", issuer: "corp", client: { id: "console" } },
        connections: {
          drive: { url: "${DRIVE_URL}", client: { id: "files", secret: "${DRIVE_SECRET}" }, scopes: ["files.read"] },
          corp: { issuer: "corp", client: { id: "offline" } },
        },
      }),
    });
    symlinkSync(projectRoot, join(path, "node_modules/a2a-warden"));
    const dev = await startDev(path);
    const [url] = /http:\/\/localhost:\d+/.exec(dev.output()) as string[];
    const page = await newPage();
    const follow = async (...names: string[]) => {
      for (const name of names) await page.getByRole("link", { name, exact: true }).click();
    };
    await page.goto(`${url}/try/read`);
    await page.getByRole("button", { name: "dev" }).click();
    await page.getByLabel("Message").fill("all");
    await page.getByRole("button", { name: "Send as dev" }).click();
    await follow("Connect drive", "Connect", "Allow");
    await page.locator("#state").getByText("Completed").waitFor();
    await follow("Connections", "corp", "Connect", "Allow");
    await expect.poll(() => page.getByText("Connected", { exact: true }).count()).toBe(2);
  },
);

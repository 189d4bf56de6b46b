import { type Command, InvalidArgumentError } from "commander";
import type { DevOptions, DevServer } from "../dev/dev-server.js";
import { example, say, warn } from "./output.js";
import { ownCommand, shellQuote } from "./shell.js";
import { untilStopped } from "./until-stopped.js";

function parsePort(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError("Give a port, or 0 for any free one.");
  return Number(text);
}

function greeting({ agent, ports, consoleUrl, callers, agents, try: calls }: DevServer): string {
  const warden = ownCommand();
  const [skill] = agent.skills;
  // Empty data is a usable example, because the skill then asks for the missing fields.
  const content = skill?.inputSchema?.type === "object" ? { data: {} } : { text: "hello" };
  const [first = { as: Object.keys(callers)[0] ?? "", skill: skill?.id ?? "", ...content } as (typeof calls)[0]] =
    calls;
  const sends = (calls.length > 0 ? calls : [first]).map(({ as, skill, data, text }) => {
    const content = [...(data === undefined ? [] : ["--data", JSON.stringify(data)]), ...(text ? [text] : [])];
    return `  ${warden} send ${["--as", as, "--skill", skill, ...content].map(shellQuote).join(" ")}`;
  });
  const parts = [first.data === undefined ? { text: first.text ?? "" } : { data: first.data }];
  const request = { message: { messageId: "first", role: "ROLE_USER", parts, metadata: { skillId: first.skill } } };
  const own = `certs/${first.as}`;
  return [
    `${agent.name} is ready: gRPC on localhost:${ports.grpc}, HTTPS on https://localhost:${ports.https}`,
    ...(consoleUrl ? [`Open the console to try a skill and approve requests: ${consoleUrl}`] : []),
    `Callers: ${Object.keys(callers).join(", ")}. Their certificates and tokens are in certs/.`,
    ...Object.keys(agents).map((name) => `It also serves ${name}. To call that one: --as ${first.as}@${name}`),
    "",
    "In another terminal, in this folder:",
    `  ${warden} card --as ${first.as}`,
    ...sends,
    `  ${warden} audit list --text --config certs/warden.yaml`,
    "",
    "Or with other tools:",
    `  curl --cacert certs/ca.pem https://localhost:${ports.https}/.well-known/agent-card.json`,
    `  grpcurl -cacert certs/ca.pem -cert ${own}.pem -key ${own}.key -H "authorization: Bearer $(cat ${own}.token)" \\`,
    `    -d ${shellQuote(JSON.stringify(request))} \\`,
    `    localhost:${ports.grpc} lf.a2a.v1.A2AService/SendMessage`,
    "",
  ].join("\n");
}

export function addDev(program: Command): void {
  program
    .command("dev")
    .description("serve an agent on loopback, with a throwaway CA and issuer, and reload it on change")
    .option("-c, --config <file>", "the configuration (default: ./warden.yaml, or else the example)")
    .option("--grpc-port <port>", "in place of the configured one", parsePort)
    .option("--https-port <port>", "in place of the configured one", parsePort)
    .option("--console-port <port>", "in place of the one after the HTTPS port, or any free one", parsePort)
    .addHelpText("after", example("warden dev", "warden dev --config my-agent/warden.yaml --https-port 9443"))
    .action((options: DevOptions) =>
      untilStopped(async () => {
        const { startDev } = await import("../dev/dev-server.js");
        const dev = await startDev(options, {
          reloaded: ({ name }) => say(`Reloaded ${name}.`),
          refused: (why) => warn(`The change was not loaded, and the last good version still serves.\n${why}`),
        });
        say(greeting(dev));
        return dev;
      }),
    );
}

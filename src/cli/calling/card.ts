import { describeGaps } from "../../client/card/card-gaps.js";
import { skillsOf } from "../../client/card/discovery.js";
import type { AgentDescription } from "../../client/connection.js";
import { isJsonObject, type JsonObject } from "../../core/json.js";
import { printableLine } from "../../core/printable.js";
import type { AgentCard, AgentSkill } from "../../gen/lf/a2a/v1/a2a.js";
import { cardCodec } from "../../protocol/card-signature.js";
import { type Conventions, conventionsOf } from "../../protocol/conventions.js";
import { exitCode, report, warn } from "../output.js";
import { withConnection } from "./caller.js";
import type { CallerFlags } from "./flags.js";
import { hangingIndent, rows, type TableRow } from "./layout.js";

function fieldList({ properties, required }: JsonObject): string | undefined {
  if (!isJsonObject(properties)) return undefined;
  const fields = Object.entries(properties).map(([name, schema]) => {
    const optional = Array.isArray(required) && required.includes(name) ? "" : "?";
    return `${name}${optional}${isJsonObject(schema) && schema.type ? `: ${schema.type}` : ""}`;
  });
  return fields.join(", ");
}

function skillAsText(skill: AgentSkill, conventions: Conventions | undefined): string[] {
  const { input, artifacts = {} } = conventions?.skills.get(skill.id) ?? {};
  const facts: TableRow[] = [
    ["takes", skill.inputModes.join(", ")],
    ["fields", input && fieldList(input)],
    ["gives", skill.outputModes.join(", ")],
    ["artifacts", Object.keys(artifacts).join(", ")],
    ["tags", skill.tags.join(", ")],
    ...skill.examples.map((text): TableRow => ["example", text]),
  ];
  return ["", `  ${printableLine(skill.id)}: ${hangingIndent(skill.description)}`, ...rows(facts, "    ")];
}

function signatureAsText({ card, verified }: AgentDescription): string {
  if (verified) return "verified";
  return card.signatures.length > 0 ? "present, not checked (give --signer)" : "none";
}

function asText(card: AgentCard, agent: AgentDescription): string {
  const { provider, capabilities, supportedInterfaces, securityRequirements } = card;
  const conventions = conventionsOf(card);
  const abilities = {
    streaming: capabilities?.streaming,
    webhooks: capabilities?.pushNotifications,
    "extended card": capabilities?.extendedAgentCard,
    "once-only messages": conventions?.onceOnly,
  };
  return [
    `${printableLine(`${card.name} ${card.version}`)}: ${hangingIndent(card.description)}`,
    ...rows([
      ["provider", provider && `${provider.organization} (${provider.url})`],
      ["docs", card.documentationUrl],
      ...supportedInterfaces.map(
        ({ protocolBinding, protocolVersion, url }): TableRow => [
          "address",
          `${url} (${protocolBinding}${["", "1.0"].includes(protocolVersion) ? "" : `, A2A ${protocolVersion}`})`,
        ],
      ),
      ["requires", securityRequirements.map(({ schemes }) => Object.keys(schemes).join(" and ")).join("; or ")],
      [
        "offers",
        Object.entries(abilities)
          .flatMap(([name, has]) => (has ? [name] : []))
          .join(", "),
      ],
      [card === agent.card ? "signature" : "public card", signatureAsText(agent)],
    ]),
    ...skillsOf(card).flatMap((skill) => skillAsText(skill, conventions)),
  ].join("\n");
}

export function showCard(flags: CallerFlags & { extended?: boolean }): Promise<void> {
  return withConnection(flags, async ({ connection, options }) => {
    const agent = await connection.describe();
    const card = flags.extended ? await connection.extendedCard(options) : agent.card;
    report(flags, cardCodec.toJson(card), () => asText(card, agent));
    const gaps = describeGaps(agent.card);
    if (gaps) {
      warn(printableLine(gaps));
      process.exitCode = exitCode.finding;
    }
    await connection.routes();
  });
}

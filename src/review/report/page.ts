import { hash } from "node:crypto";
import { describeProblem } from "../../core/config/file-error.js";
import { isJsonObject, type Json } from "../../core/json.js";
import type { SkillSummary } from "../agent-summary.js";
import type { AccessListing } from "../who-can.js";
import { escapeMarkup } from "../words/markup.js";
import { count } from "../words/phrases.js";
import { dataMatrix, skillAccess } from "./access-tables.js";
import { bulletList, cell, code, facts, prose, table } from "./elements.js";
import type { Review } from "./review.js";
import { style } from "./style.js";

/** Renders the review as one self-contained HTML page, with no scripts and no external resources. */
export function reportPage(review: Review): string {
  const { agent, findings, rows } = review;
  const title = escapeMarkup(agent ? `Access review: ${agent.name} ${agent.version}` : "Access review");
  const findingRows = findings.map((each) => [cell(each.kind), cell(escapeMarkup(describeProblem(each)))]);
  const ruleRows = rows.map(({ place, text }) => [cell(code(place)), cell(code(text))]);
  const sections = {
    Findings: findings.length > 0 ? table(["Kind", "Finding"], findingRows) : "<p>None.</p>",
    Skills: review.skills
      .map(({ skill, reach }) => (skill ? skillSection(skill, reach) : skillAccess(reach, true)))
      .join("\n"),
    Data: `<p class="dim">A call must pass both its skill's table and this one. What no row gives is denied.</p>
${dataMatrix(review.data, review.classifications)}`,
    Trust: trustSection(review),
    Rules: `<details><summary>${count(rows.length, "row")}</summary>${table(["Place", "Row"], ruleRows)}</details>`,
    "Sign-off": `<p>For the policy with the hash ${code(review.policyHash)}.</p>
${facts({ Reviewer: "", Date: "", Signature: "" }, "sign")}`,
  };
  const styleHash = hash("sha256", style, "base64");
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-${styleHash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${style}</style>
</head>
<body>
<h1>${title}</h1>
${agent ? `<p>${prose(agent.description)}</p>` : ""}
${facts({ "Owning team": ownerOf(review), "Policy hash": code(review.policyHash), Findings: String(findings.length) })}
<nav>${Object.keys(sections)
    .map((name) => `<a href="#${name}">${name}</a>`)
    .join("")}</nav>
${Object.entries(sections)
  .map(([name, html]) => `<section id="${name}"><h2>${name}</h2>\n${html}</section>`)
  .join("\n")}
</body>
</html>
`;
}

function trustSection({ settings }: Review): string {
  if (!settings) return "<p>Unknown: the report was made without the configuration.</p>";
  const rows = Object.entries(settings).map(([setting, values]) => [
    cell(code(setting)),
    cell(values.map(code).join(", ")),
  ]);
  return `<p class="dim">Whose tokens and certificates the server accepts, and which agents it may send data to.</p>
${table(["Setting", "Value"], rows)}`;
}

function ownerOf({ agent }: Review): string {
  if (!agent) return "Unknown: the report was made without the agent";
  const { provider } = agent;
  return provider
    ? `${escapeMarkup(provider.organization)}, ${code(provider.url)}`
    : "None: the agent names no provider";
}

function skillSection(skill: SkillSummary, reach: AccessListing): string {
  const { id, name, description, hidden, inputSchema, artifactSchemas, deadlineSeconds, attributes } = skill;
  const artifacts = Object.entries(artifactSchemas).map(
    ([artifact, schema]) => `${code(artifact)}: ${typeOf(schema)}${schemaDetails(schema)}`,
  );
  return `<article>
<h3>${code(id)}${name === id ? "" : ` ${escapeMarkup(name)}`}</h3>
<p>${prose(description)}</p>
${facts({
  Input: skill.input === "data" ? fieldsOf(inputSchema) + schemaDetails(inputSchema) : "The text of the message",
  ...(attributes && {
    Attributes: bulletList(Object.entries(attributes).map(([each, type]) => `${code(each)}: ${type}`)),
  }),
  "Promised artifacts": artifacts.length > 0 ? bulletList(artifacts) : "None",
  Deadline: deadlineSeconds ? count(deadlineSeconds, "second") : `The server's ${code("limits.runSeconds")}`,
  "On the public card": hidden ? "No" : "Yes",
})}
<h4>Who may invoke it</h4>
${skillAccess(reach, false)}
</article>`;
}

function fieldsOf(schema: SkillSummary["inputSchema"]): string {
  if (!isJsonObject(schema?.properties)) return typeOf(schema);
  const required = Array.isArray(schema.required) ? schema.required : [];
  const fields = Object.entries(schema.properties);
  return bulletList(
    fields.map(([name, field]) => `${code(name)}: ${typeOf(field)}${required.includes(name) ? "" : ", optional"}`),
  );
}

function typeOf(schema: Json | undefined): string {
  if (!isJsonObject(schema) || !schema.type) return "as its schema says";
  if (Array.isArray(schema.enum)) return `one of ${schema.enum.map((value) => code(JSON.stringify(value))).join(", ")}`;
  return schema.type === "array" && schema.items
    ? `list of ${typeOf(schema.items)}`
    : escapeMarkup([schema.type].flat().join(" or "));
}

function schemaDetails(schema: Json | undefined): string {
  if (!schema) return "";
  const lines = JSON.stringify(schema, null, 2).split("\n").map(escapeMarkup);
  return `<details><summary>JSON Schema</summary><pre>${lines.join("\n")}</pre></details>`;
}

/** The files that `warden init --guard` writes. The card is another party's text, so it reaches them only as YAML data. */
import { readFileSync } from "node:fs";
import { Document, visit } from "yaml";
import { skillsOf } from "../client/card/discovery.js";
import type { AgentDescription } from "../client/connection.js";
import { packageFile } from "../core/manifest.js";
import { printable } from "../core/printable.js";
import type { AgentSkill } from "../gen/lf/a2a/v1/a2a.js";
import { jsonSchema } from "../guard/schema.js";
import { fitsModes, fullMode, mediaType } from "../protocol/parts.js";

/** How the agent was reached, in the keys of a registry entry. */
export interface GuardedAddress {
  readonly url: string;
  readonly ca?: string;
  readonly workload?: string;
  readonly signer?: string;
}

const anyObject = { type: "object", additionalProperties: true };
const fromTemplate = (name: string): string => readFileSync(packageFile(`template/${name}`), "utf8");

/** Characters that could disguise a line from the file's reviewer are written as escapes, which need double quotes. */
function yamlOf(comment: string, value: object): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, node): void {
      if (typeof node.value === "string" && printable(node.value) !== node.value) node.type = "QUOTE_DOUBLE";
    },
  });
  return `${comment.replace(/^/gm, "# ")}\n${printable(document.toString({ doubleQuotedAsJSON: true }))}`;
}

/** Turns a text into a name that is valid in the registry, as a skill's id and in a policy file. */
function plainName(text: string, fallback: string): string {
  return (
    text
      .match(/[a-z\d][\w.-]*/gi)
      ?.join("-")
      .slice(0, 100)
      .replace(/\.+$/, "") ?? fallback
  );
}

function numbered(name: string, taken: ReadonlySet<string>): string {
  for (let count = 2; ; count++) {
    const id = `${name.slice(0, 90)}-${count}`;
    if (!taken.has(id)) return id;
  }
}

function guardedSkill(skill: AgentSkill, { conventions }: AgentDescription): object {
  const modes = skill.inputModes.map(fullMode).filter((mode) => /^[\w.+*-]+\/[\w.+*-]+ *(;[ -~]*)?$/.test(mode));
  const published = conventions?.skills.get(skill.id)?.input;
  const takesOnlyData = fitsModes(mediaType.json, modes) && !fitsModes(mediaType.text, modes);
  const input =
    published && jsonSchema.safeParse(published).success ? published : (published || takesOnlyData) && anyObject;
  const files = modes.filter((mode) => mode.includes("*") || !fitsModes(mode, [mediaType.text, mediaType.json]));
  const listed = (texts: readonly string[]): string[] | undefined =>
    texts.some(Boolean) ? texts.filter(Boolean) : undefined;
  return {
    name: skill.name || undefined,
    description: skill.description || skill.name || "A skill of the guarded agent.",
    tags: listed(skill.tags),
    examples: listed(skill.examples),
    inputModes: files.length > 0 ? [input ? mediaType.json : mediaType.text, ...files] : undefined,
    input: input || undefined,
    targets: [],
  };
}

const guardComment = `What callers see of the agent, and what may pass. See "Guarding an existing agent" in docs/delegation.md.
List under \`targets\` the data that each skill can reach, so that the policy can protect it:
  targets: [{ resource: "documents/*", action: read, classification: internal }]
Most agents choose their work from the text, whichever skill was named. Then every skill needs the same targets.
If the agent asks questions with data, say what may be answered: answers: { type: object, additionalProperties: true }`;

const registryComment = `The guarded agent. Fill in team and contact: they are shown when the agent does not answer.
classification is the highest level of data that it may be sent. If it wants a token, add its audience.`;

export function guardFiles(agent: AgentDescription, address: GuardedAddress): Map<string, string> {
  const { card } = agent;
  const name = plainName(card.name.toLowerCase(), "agent");
  const listed = skillsOf(card);
  const general = { id: "chat", name: "", description: card.description, tags: [], examples: [], outputModes: [] };
  const offered =
    listed.length > 0 ? listed : [{ ...general, inputModes: card.defaultInputModes, securityRequirements: [] }];
  const taken = new Set<string>();
  const skills = offered.map((skill) => {
    const wanted = plainName(skill.id, "skill");
    const id = taken.has(wanted) ? numbered(wanted, taken) : wanted;
    taken.add(id);
    return [id, guardedSkill(skill, agent)] as const;
  });
  const ids = skills.map(([id]) => id);
  const required = card.capabilities?.extensions.filter((each) => each.required).map(({ uri }) => uri) ?? [];
  const entry = {
    ...address,
    // The registry expands `${…}` from the environment, which a card must not be able to ask for.
    extensions: required.length > 0 ? required.filter((uri) => !uri.includes("${")) : undefined,
    team: "Your team",
    contact: "team@acme.test",
    classification: "internal",
  };
  const guard = {
    guards: name,
    name: card.name || name,
    description: card.description || `A guard in front of ${name}.`,
    version: card.version || "1.0.0",
    defaultSkill: ids[0],
    skills: Object.fromEntries(skills),
  };
  const rules = (rule: (id: string) => string): string =>
    ids.map((id) => `p, acme, role:portals, role:staff, ${rule(id)}, allow, -\n`).join("");
  const heading = (file: string): string => fromTemplate(`policies/${file}`).replace(/^p,.*/ms, "");
  const caller = { workload: "spiffe://acme.test/portal", tenant: "acme" };
  const dev = {
    callers: { sam: { ...caller, groups: ["staff"] }, guest: { ...caller } },
    try: [{ as: "sam", skill: ids[0], text: "Hello" }],
  };
  const config = fromTemplate("warden.yaml")
    .replace(/^# yaml-language-server.*\n/, "")
    .replace("agent: ./agent.ts", "agent: ./guard.yaml\nregistry: registry.yaml")
    .replace("audience: notes", `audience: ${JSON.stringify(name)}`);
  return new Map([
    ["dev.yaml", yamlOf("Made-up callers for `warden dev`.", dev)],
    [".gitignore", fromTemplate("gitignore")],
    ["guard.yaml", yamlOf(guardComment, guard)],
    ["policies/classifications.csv", fromTemplate("policies/classifications.csv")],
    ["policies/data.csv", heading("data.csv") + rules((id) => `agents/${name}/${id}, call, public`)],
    ["policies/roles.csv", fromTemplate("policies/roles.csv").replace(/^.*role:managers.*\n/m, "")],
    ["policies/skills.csv", heading("skills.csv") + rules((id) => id)],
    ["registry.yaml", yamlOf(registryComment, { agents: { [name]: entry } })],
    ["warden.yaml", config],
  ]);
}

import { text as readText } from "node:stream/consumers";
import { defineAgent, defineSkill, type Target, type Task } from "a2a-warden";
import { z } from "zod";
import { type Contract, contractsOf, findContract } from "./contracts.js";
import { fallbacks } from "./playbook.js";
import { Finding, lawOf, review } from "./review.js";

const reading = ({ id, classification }: Contract): Target => ({
  resource: `contracts/${id}`,
  action: "read",
  classification,
});

async function governingLaw(text: string, task: Task): Promise<string> {
  const schema = z.object({ law: z.string().min(1) });
  return lawOf(text) ?? (await task.ask("law", { prompt: "The contract names no law. Which governs it?", schema })).law;
}

async function* report(title: string, law: string, findings: Finding[]): AsyncGenerator<string> {
  yield `${title}, under the law of ${law}: ${findings.length} to look at.\n`;
  for (const { clause, severity, reason } of findings) yield `Clause ${clause} (${severity}): ${reason}\n`;
}

const reviewContract = defineSkill({
  id: "review-contract",
  name: "Review a contract",
  description: "Lists the risky clauses of a contract on file.",
  tags: ["legal", "contracts"],
  examples: ['{"contractId": "nda-northwind"}'],
  input: z.object({ contractId: z.string() }),
  targets({ contractId }, { caller }) {
    const contract = findContract(caller.tenant, contractId);
    return contract ? [reading(contract)] : null;
  },
  artifacts: { report: z.string(), findings: z.array(Finding) },
  async run({ contractId }, task) {
    const { title, text } = findContract(task.caller.tenant, contractId) as Contract;
    const law = await governingLaw(text, task);
    await task.status(`Reviewing ${title}`);
    const findings = await task.step("review", () => review(text, law), { repeatable: true });
    await task.artifact("report", report(title, law, findings));
    await task.artifact("findings", findings);
  },
});

const reviewDraft = defineSkill({
  id: "review-draft",
  name: "Review a draft",
  description: "Lists the risky clauses of a draft, and offers other wording for them.",
  tags: ["legal", "contracts"],
  input: z.object({ text: z.string().max(100_000) }),
  targets: () => [],
  artifacts: { findings: z.array(Finding.extend({ wording: z.string().optional() })) },
  async run({ text }, task) {
    const findings = review(text, await governingLaw(text, task));
    const offered = findings.map(({ rule }) => rule).filter((rule) => rule in fallbacks);
    if (offered.length > 0) {
      // What the company will settle for is a secret of its own, needed only now that there are findings.
      await task.authorize(
        { resource: "playbook/fallbacks", action: "read", classification: "confidential" },
        { details: { offered } },
      );
    }
    await task.artifact(
      "findings",
      findings.map((finding) => ({ ...finding, wording: fallbacks[finding.rule] })),
    );
  },
});

const maxContractBytes = 20_000_000;

const reviewFile = defineSkill({
  id: "review-file",
  name: "Review a contract in a file",
  description: "Takes a contract as a text file, and returns the report as a file.",
  tags: ["legal", "contracts"],
  inputModes: ["text/markdown", "text/plain"],
  outputModes: ["text/plain"],
  // The caller brings the contract, so the skill reads none of the company's own.
  targets: () => [],
  async run(_text, task) {
    const [file, another] = task.files;
    if (file?.size === undefined || another) return task.reject("Attach one contract, inline or as an upload.");
    if (file.size > maxContractBytes) return task.reject("The contract is larger than 20 MB.");
    const text = await readText(file.stream());
    const law = await governingLaw(text, task);
    const lines = report(file.filename || "The contract", law, review(text, law));
    await task.file("report", lines, { mediaType: "text/plain", filename: "report.txt" });
  },
});

const listContracts = defineSkill({
  id: "list-contracts",
  name: "List contracts",
  description: "Names the contracts that the caller may read as they are.",
  tags: ["legal", "search"],
  targets: () => [],
  async reply(_text, { caller, permitted }) {
    const readable = await permitted(
      contractsOf(caller.tenant).map((contract) => ({ ...reading(contract), contract })),
    );
    return readable.map(({ contract: { id, title } }) => ({ id, title }));
  },
});

export default defineAgent({
  name: "Legal",
  description: "Reviews contracts and drafts for risky clauses.",
  version: "1.0.0",
  provider: { organization: "Acme legal engineering", url: "https://legal.acme.test" },
  skills: [reviewContract, reviewDraft, reviewFile, listContracts],
});

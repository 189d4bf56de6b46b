import type { Schema } from "../../core/schemas.js";
import { notice, textOf } from "../../protocol/parts.js";
import { jsonSchemaOf } from "../../skill/json-schema.js";
import { codeFingerprint } from "../../task/fingerprint.js";
import { givenIn, type Reading, readInput } from "../../task/input.js";
import { keepValue, settleValue } from "../../task/kept-values.js";
import type { Output } from "./output.js";
import type { RunParts } from "./parts.js";
import type { Steps } from "./steps.js";

type Parts = Pick<RunParts, "agent" | "control" | "log" | "record" | "skill">;

/** A run's questions: each parks the task once, and replays its answer after that. */
export class Questions {
  /** The names of the questions whose answers this run has received. An approval is bound to them. */
  readonly answered: string[] = [];
  readonly #run: Parts;
  readonly #steps: Steps;
  readonly #output: Output;
  readonly #seen = new Set<string>();

  constructor(run: Parts, steps: Steps, output: Output) {
    this.#run = run;
    this.#steps = steps;
    this.#output = output;
  }

  async ask(name: string, { prompt, schema }: { prompt: string; schema?: Schema }): Promise<unknown> {
    const run = this.#run;
    const { frame } = this.#steps;
    run.control.checkMayBegin(frame);
    if (typeof name !== "string" || name === "") throw run.control.fail("A question needs a name");
    if (frame)
      throw run.control.fail(`The question "${name}" is asked inside the step "${frame.name}"; ask before the step`);
    if (this.#seen.has(name)) throw run.control.fail(`The question name "${name}" is used twice`);
    this.#seen.add(name);

    const reading = await this.#read(name, schema);
    run.control.checkMayBegin(undefined);
    if (reading.kind === "value") {
      this.answered.push(name);
      return this.#acceptAnswer(name, reading.value);
    }
    if (run.record.answered.has(name)) {
      throw run.control.fail(`The skill has changed, and no longer takes this task's answer to "${name}"`);
    }
    const refused = reading.kind === "invalid" ? reading.violations : undefined;
    const unread = reading.kind === "missing" ? reading.unread : undefined;
    const fields = reading.kind === "missing" ? reading.fields : reading.violations.map(({ field }) => field);
    const jsonSchema = schema && jsonSchemaOf(schema, "input");
    this.#output.checked(notice(String(prompt), { schema: JSON.stringify(jsonSchema ?? null) }));
    throw this.#steps.park({
      kind: "question",
      question: { name, prompt: String(prompt), fields, refused, unread, schema: jsonSchema },
    });
  }

  #acceptAnswer(name: string, answer: unknown): unknown {
    const { log, record, agent, skill } = this.#run;
    const code = codeFingerprint(agent, skill);
    if (!record.values.has(name)) {
      // Format 1 kept no answers, and showed approvers the caller's data as it came.
      if (record.answered.has(name) && record.approvals.length > 0)
        keepValue(log, name, givenIn(record.answers.get(name)), code);
      keepValue(log, name, answer, code);
    }
    if (!record.answered.has(name)) log.addEntry({ kind: "answered", name });
    return settleValue(log, name, answer, () => code);
  }

  async #read(name: string, schema: Schema | undefined): Promise<Reading> {
    const messages = this.#run.record.answers.get(name) ?? [];
    const latest = messages.at(-1);
    if (!schema && latest && textOf(latest.parts) === undefined) {
      return { kind: "invalid", violations: [{ field: "text", description: "the answer must be text" }] };
    }
    const reading = await readInput(schema, messages, {
      isAnswer: true,
      wasTaken: this.#run.record.answered.has(name),
    });
    // The question must be asked at least once, even if its schema accepts an empty answer.
    return latest || reading.kind === "missing" ? reading : { kind: "missing", fields: [] };
  }
}

/** The language model tokens that a task has used, in the form of `metadata.usage`. */
import { z } from "zod";

export interface TokenCounts {
  readonly inputTokens: number;
  readonly outputTokens: number;
}

export interface ModelUsage extends TokenCounts {
  readonly model: string;
}

export interface Usage extends TokenCounts {
  readonly models: readonly ModelUsage[];
}

const maxModels = 16;
const otherModel = "_OTHER";
const count = z.int().min(0).max(1e12).default(0);

/** A name that does not look like a model name is replaced, because it could be a caller's text. */
export const modelUsageSchema = z.object({
  model: z.string().transform((name) => (/^[\w.:/@+-]{1,100}$/.test(name) ? name : otherModel)),
  inputTokens: count,
  outputTokens: count,
});

const usageMetadataSchema = z.object({ usage: z.object({ models: z.array(modelUsageSchema).max(100) }) });

/** Sums the reports by model. After `maxModels` different models, further models are counted under `_OTHER`. */
export function sumUsage(reports: Iterable<ModelUsage>): Usage {
  const byModel = new Map<string, ModelUsage>();
  let [inputTokens, outputTokens] = [0, 0];
  for (const report of reports) {
    const model = byModel.has(report.model) || byModel.size < maxModels ? report.model : otherModel;
    const before = byModel.get(model);
    byModel.set(model, {
      model,
      inputTokens: report.inputTokens + (before?.inputTokens ?? 0),
      outputTokens: report.outputTokens + (before?.outputTokens ?? 0),
    });
    inputTokens += report.inputTokens;
    outputTokens += report.outputTokens;
  }
  return { inputTokens, outputTokens, models: [...byModel.values()] };
}

/**
 * Reads the usage that another agent reports in a task's or a reply's metadata. Undefined if it is missing or
 * malformed.
 */
export function usageIn(metadata: unknown): Usage | undefined {
  const { data } = usageMetadataSchema.safeParse(metadata);
  return data && sumUsage(data.usage.models);
}

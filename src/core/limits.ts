import { getHeapStatistics } from "node:v8";
import { z } from "zod";
import { positiveNumber } from "./config/settings.js";
import { WardenError } from "./errors.js";

const mebibyte = 1024 * 1024;
const hour = 3600;
const day = 24 * hour;

const limit = (value: number, meaning: string): z.ZodDefault<typeof positiveNumber> =>
  positiveNumber.default(value).describe(meaning);

/**
 * A limit that is used as a timer's delay. It has a maximum, because a longer delay would overflow and fire at once.
 */
const timer = (value: number, meaning: string): z.ZodDefault<z.ZodType<number, number | string>> =>
  positiveNumber
    .refine((seconds) => seconds <= 2_000_000, "must be at most 2000000")
    .default(value)
    .describe(meaning);

export const limitsSchema = z.strictObject({
  callsPerSecond: limit(2000, "Calls by one caller, with a burst of one second's worth"),
  runningTasks: limit(1000, "Tasks of one caller that run at once"),
  parkedTasks: limit(10_000, "Tasks of one caller that wait for input or permission"),
  openStreams: limit(10_000, "Streams that one caller has open"),
  queuedTasks: limit(10_000, "Tasks of all callers that run at once, or wait for their first commit"),
  memoryBytes: positiveNumber
    .optional()
    .describe("Requests, running tasks and unread answers of all callers; by default a third of the heap"),
  tenantShare: positiveNumber
    .refine((share) => share <= 1, "must be at most 1")
    .default(0.75)
    .describe("How much one tenant may take of the queuedTasks and memoryBytes that the others leave"),
  tokensPerDay: positiveNumber
    .optional()
    .describe("Language model tokens of one caller in a day (UTC); off by default"),
  tenantTokensPerDay: positiveNumber
    .optional()
    .describe("Language model tokens of one tenant in a day (UTC); off by default"),
  conversationBytes: limit(mebibyte / 4, "The earlier turns of a context that a language model is shown"),
  messageBytes: limit(2 * mebibyte, "One request"),
  requestSeconds: limit(10, "How long a request may take to arrive"),
  // Just under the 4 MiB that a gRPC client accepts unless told otherwise.
  taskBytes: limit(3.75 * mebibyte, "The history and artifacts of one task"),
  stepBytes: limit(4 * mebibyte, "The result of one step"),
  recordBytes: limit(64 * mebibyte, "All that is recorded for one task, steps and progress included"),
  fileBytes: limit(1024 * mebibyte, "One file that is uploaded, or that a task writes"),
  unusedFileBytes: limit(4096 * mebibyte, "The uploads of one caller that no message uses yet"),
  unusedFiles: limit(1000, "The number of such uploads"),
  storedFileBytes: limit(20 * 1024 * mebibyte, "All files of one caller and their tasks"),
  streamBufferBytes: limit(8 * mebibyte, "What may wait for one slow reader"),
  stallSeconds: timer(30, "How long a reader has to take one answer or event"),
  targetsSeconds: timer(10, "A skill's `targets`, or the agent's `route`"),
  replaySeconds: timer(10, "How long a new step waits for a replay to come to the steps that have had effects"),
  runSeconds: timer(hour, "One run of a skill that sets no `deadlineSeconds`"),
  parkedSeconds: limit(7 * day, "How long a task waits for input or a token"),
  approvalSeconds: limit(day, "How long a request waits for an approver, and how long an approval then holds"),
  claimsSeconds: limit(day, "The age up to which an owner's recorded claims serve work that resumes with no call"),
  callDepth: limit(8, "Agents that one request may pass through"),
  attempts: limit(5, "Crashes that a task may go through without getting any further"),
  webhooksPerTask: limit(10, "Webhooks of one caller on one task"),
  webhookSeconds: timer(10, "How long a webhook's receiver has to answer"),
  webhookAttempts: limit(30, "Failed attempts at one event before its webhook is given up"),
  connectionSeconds: limit(600, "The age at which a client is asked to reconnect; calls under way finish"),
  blockedSeconds: limit(300, "How long a replica whose event loop is blocked keeps its tasks"),
  drainSeconds: timer(20, "How long running steps get to finish at shutdown"),
});

export type Limits = z.infer<typeof limitsSchema>;

/** The rest of the heap is for the copies that decoding makes, for the skills' own data and for the server itself. */
export function memoryBytesOf({ memoryBytes }: Limits): number {
  return memoryBytes ?? Math.round(getHeapStatistics().heap_size_limit / 3);
}

export function exhausted(
  what: string,
  limit: keyof Limits,
  retryAfterMs = 1000,
  metadata?: Record<string, string>,
): WardenError {
  return new WardenError("RESOURCE_EXHAUSTED", `${what} (limits.${limit})`, {
    retryAfterMs,
    metadata: { limit, ...metadata },
  });
}

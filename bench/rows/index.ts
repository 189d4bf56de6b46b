import type { Run } from "../report.js";
import { blockingCalls, crowdCalls, httpCalls, postgresCalls, streams, tokenStreams, v03Calls } from "./calls.js";
import { auditCommands, commandStarts } from "./commands.js";
import { consolePages } from "./console.js";
import { decisions, review } from "./decisions.js";
import { largeFile } from "./files.js";
import { guardedCalls } from "./guard.js";
import * as journeys from "./journeys.js";
import { reads, startUp } from "./large-store.js";
import { loneCalls, steadyCalls } from "./latency.js";
import { soak, subscriptions } from "./memory.js";
import { modelLoops } from "./models.js";
import { storedBytes } from "./stored.js";
import * as strain from "./strain.js";

export interface Row {
  readonly about: string;
  readonly byDefault?: boolean;
  readonly run: Run;
}

export const rows: Readonly<Record<string, Row>> = {
  call: { about: "a blocking gRPC call, beside both peers", byDefault: true, run: blockingCalls },
  stream: { about: "a stream of 1,000 chunks, beside both peers", byDefault: true, run: streams },
  decision: { about: "an uncached decision at 100,000 rules", byDefault: true, run: decisions },
  jsonrpc: {
    about: "a JSON-RPC call, beside the bare SDK",
    byDefault: true,
    run: httpCalls("JSON-RPC call", "JSONRPC"),
  },
  v03: { about: "an A2A 0.3 call, beside a 1.0 call on JSON-RPC", run: v03Calls },
  rest: { about: "a REST call, beside the bare SDK", byDefault: true, run: httpCalls("REST call", "HTTP+JSON") },
  crowd: { about: "a gRPC call when 1,000 users share the connections, beside the bare SDK", run: crowdCalls },
  lone: { about: "the time of a lone call, beside the bare SDK", run: loneCalls },
  steady: { about: "latency at a fixed 1,000 calls a second", run: steadyCalls },
  tokens: { about: "16 answers of 500 tokens that come 10 ms apart, beside the bare SDK", run: tokenStreams },
  guard: { about: "a call through a guard, beside a plain call", run: guardedCalls },
  stored: { about: "the bytes that a call leaves in the store", run: storedBytes },
  postgres: { about: "calls on PostgreSQL, beside the assembled SDK (needs initdb and postgres)", run: postgresCalls },
  reads: { about: "GetTask and ListTasks with 1,000,000 tasks stored", run: reads },
  console: { about: "the console's pages with 10,000 open requests and 1,000,000 tasks", run: consolePages },
  start: { about: "start to ready with 1,000,000 tasks stored", run: startUp },
  subscribers: { about: "memory with 10,000 subscriptions and 100,000 parked tasks", run: subscriptions },
  soak: { about: "memory over 500,000 calls", run: soak },
  token: { about: "first calls with a new token", run: journeys.newToken },
  document: { about: "calls on documents never seen before", run: journeys.newDocument },
  parts: { about: "parts of 1 MB", run: journeys.largeParts },
  file: { about: "a file of 1 GiB in and out, beside a bare HTTPS server", run: largeFile },
  turns: { about: "a task of 200 turns", run: journeys.turns },
  trickle: { about: "a stream whose chunks come one at a time", run: journeys.trickle },
  burst: { about: "5,000 reads at once", run: journeys.burst },
  steps: { about: "tasks of 100 and 1,000 steps", run: journeys.steps },
  models: { about: "a language model's tool loop, to 200 turns", run: modelLoops },
  "step-up": { about: "parking for a better token", run: journeys.stepUp },
  approval: { about: "parking for an approver", run: journeys.approval },
  webhooks: { about: "tasks with a webhook", run: journeys.webhooks },
  delegated: { about: "calls that another agent answers", run: journeys.delegated },
  hoard: { about: "lists of tasks with large step results", run: strain.stepResults },
  answers: { about: "lists of answers that came a token at a time", run: strain.longAnswers },
  context: { about: "task.context() over such answers", run: strain.longContext },
  flood: { about: "more large requests than fit in memory", run: strain.flood },
  unread: { about: "large answers that nobody reads", run: strain.unread },
  reload: { about: "calls during a reload of 100,000 rules", run: strain.reload },
  review: { about: "policy check and diff at 10,000 rules", run: review },
  audit: { about: "the audit commands on 1,000,000 records", run: auditCommands },
  commands: { about: "the commands, each on little work", run: commandStarts },
};

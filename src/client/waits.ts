/** Reads from a parked task's status message what the task is waiting for. */
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import type { Part, Task } from "../gen/lf/a2a/v1/a2a.js";
import { dataOf, partValue, textOf } from "../protocol/parts.js";
import { waitsForOthers } from "../protocol/stream-end.js";
import { withoutThoughts } from "./answer-text.js";

/**
 * A task's request for input, which the `answer` option receives.
 *
 * @example
 * ```ts
 * const answer = ({ name }: Question) => (name === "law" ? "England" : undefined);
 * await legal.call("review-contract", { contractId: "nda-northwind" }, { answer });
 * ```
 */
export interface Question {
  readonly prompt: string;
  /**
   * The name that the skill gave to `task.ask`. Absent if the skill's input is incomplete, or the server is not
   * a2a-warden.
   */
  readonly name?: string;
  /** The fields that are missing. */
  readonly fields: readonly string[];
  /** The JSON Schema of the answer. */
  readonly schema?: JsonObject;
  /** The value of the data part, if the agent asked with one. */
  readonly data?: Json;
  /** The metadata of that part. It is sent back with an answer that is data. */
  readonly metadata?: JsonObject;
}

export interface Needs {
  /** Every missing proof. */
  readonly proofs: readonly string[];
  /** The names of the scopes among them. */
  readonly scopes: readonly string[];
  /** The open approval requests. If a request was relayed from an agent that the task called, `agent` names it. */
  readonly approvals: readonly {
    readonly id: string;
    readonly role: string;
    readonly agent?: string;
    /** The request's page, if the agent that asks has a console. */
    readonly url?: string;
  }[];
  /** Whether the task needs a current token. It may need further proofs as well. */
  readonly freshToken: boolean;
  /** The page on which the user connects an account, so that the task can go on. */
  readonly connectUrl?: string;
}

const scopePrefix = "scope:";
const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);
const textsOf = (value: Json | undefined): string[] => listOf(value).filter((item) => typeof item === "string");

export function statusText({ status }: Pick<Task, "status">): string {
  return textOf(withoutThoughts(status?.message?.parts ?? [])) ?? "";
}

/** Whether a part is the one in which an a2a-warden server describes a wait or a failure. */
function isNotice({ content, metadata }: Part): boolean {
  const data = content?.$case === "data" && !metadata ? content.value : undefined;
  if (!isJsonObject(data)) return false;
  const isQuestion = Object.keys(data).every((key) => ["fields", "question", "schemaJson"].includes(key));
  return "decisionId" in data || "errorId" in data || (isQuestion && Array.isArray(data.fields));
}

/** The data and files that the agent itself put in the status. */
export function statusParts({ status }: Pick<Task, "status">): Part[] {
  return (status?.message?.parts ?? []).filter((part) => part.content?.$case !== "text" && !isNotice(part));
}

/** The status in words. If the agent gave only data, they are that data as JSON. */
export function statusWords(task: Pick<Task, "status">): string {
  const asJson = (): string[] => dataOf(statusParts(task)).map((data) => JSON.stringify(data));
  return statusText(task) || asJson().join("\n");
}

export function statusData({ status }: Task): JsonObject {
  return dataOf(status?.message?.parts ?? []).find(isJsonObject) ?? {};
}

function schemaOf(text: Json | undefined): JsonObject | undefined {
  try {
    return [JSON.parse(text as string)].find(isJsonObject);
  } catch {
    return undefined;
  }
}

export function questionOf(task: Task): Question {
  const { question, fields, schemaJson } = statusData(task);
  const name = typeof question === "string" ? question : undefined;
  const asked = statusParts(task).find(({ content }) => content?.$case === "data");
  return {
    prompt: statusWords(task),
    name,
    fields: textsOf(fields),
    schema: schemaOf(schemaJson),
    ...(asked && { data: partValue(asked) as Json, metadata: asked.metadata }),
  };
}

export type Proofs = Pick<Needs, "proofs" | "scopes">;

export function proofsIn(list: Json | undefined): Proofs {
  const proofs = textsOf(list);
  const scopes = proofs
    .filter((proof) => proof.startsWith(scopePrefix))
    .map((proof) => proof.slice(scopePrefix.length));
  return { proofs, scopes };
}

/** The proofs that a token needs to read a task whose content is withheld. */
export function withheldNeeds({ metadata }: Task): Proofs {
  return proofsIn(metadata?.withheld === true ? metadata.needs : []);
}

/** People are shown these links, so one must not hide its host behind a user name, as in `https://ours@theirs/`. */
function isPageUrl(url: Json | undefined): url is string {
  return typeof url === "string" && /^(https:\/\/(?![/\\]|[^/?#]*@)|http:\/\/localhost:\d+\/)[!-~]{1,2000}$/.test(url);
}

export function statusNeeds(task: Task): Needs {
  const { needs, approvals, freshToken, connectUrl } = statusData(task);
  return {
    ...proofsIn(needs),
    approvals: listOf(approvals)
      .filter(isJsonObject)
      .map(({ id, role, agent, url }) => ({
        id: String(id),
        role: String(role),
        ...(typeof agent === "string" && { agent }),
        ...(isPageUrl(url) && { url }),
      })),
    freshToken: freshToken === true,
    ...(isPageUrl(connectUrl) && { connectUrl }),
  };
}

/** Whether the task waits only for approvals, and so will continue without a message from the caller. */
export function awaitsApproval(task: Task): boolean {
  return waitsForOthers(task.status);
}

/** Reads from a parked task's status message what the task is waiting for. */
import { isApproval } from "../core/decision.js";
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import type { Task } from "../gen/lf/a2a/v1/a2a.js";
import { dataOf, textOf } from "../protocol/parts.js";
import { State } from "../protocol/states.js";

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
}

const scopePrefix = "scope:";
const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);
const textsOf = (value: Json | undefined): string[] => listOf(value).filter((item) => typeof item === "string");

export function statusText({ status }: Task): string {
  return textOf(status?.message?.parts ?? []) ?? "";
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
  return { prompt: statusText(task), name, fields: textsOf(fields), schema: schemaOf(schemaJson) };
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

export function statusNeeds(task: Task): Needs {
  const { needs, approvals, freshToken } = statusData(task);
  return {
    ...proofsIn(needs),
    approvals: listOf(approvals)
      .filter(isJsonObject)
      .map(({ id, role, agent, url }) => ({
        id: String(id),
        role: String(role),
        ...(typeof agent === "string" && { agent }),
        ...(typeof url === "string" && /^(https:\/\/|http:\/\/localhost:\d+\/)[!-~]+$/.test(url) && { url }),
      })),
    freshToken: freshToken === true,
  };
}

/** Whether the task waits only for approvals, and so will continue without a message from the caller. */
export function awaitsApproval(task: Task): boolean {
  const { proofs, freshToken } = statusNeeds(task);
  return task.status?.state === State.authRequired && !freshToken && proofs.length > 0 && proofs.every(isApproval);
}

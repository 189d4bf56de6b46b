/** The requests that every server gets, and the checks that every reply has to pass. */
import { equal, ok } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import {
  A2AServiceService as a2a,
  type Part,
  type SendMessageRequest,
  type Task,
  type TaskState,
} from "../../src/gen/lf/a2a/v1/a2a.js";
import { State } from "../../src/protocol/states.js";
import type { Rig } from "../rig/rig.js";
import { documentOf, range, userCount } from "../rig/users.js";
import { chunkAt } from "../servers/work.js";
import type { Operation } from "./drive.js";
import type { GrpcClient, Line } from "./grpc.js";

export interface Input {
  readonly document: string;
  readonly text: string;
  readonly count?: number;
}

/** 200 bytes that no other call has, so that a reply to another call cannot pass. */
export function inputOf(n: number, more?: Partial<Input>): Input {
  return { document: documentOf(n), text: `call ${n} `.padEnd(200, "lorem ipsum "), ...more };
}

export const lineOf = (rig: Rig, n: number, lane = 0): Line => ({ lane, token: rig.tokenOf(n) });

function request(content: Part["content"], taskId: string, metadata?: object): SendMessageRequest {
  const parts = [{ content, filename: "", mediaType: "" }];
  const rest = { contextId: "", extensions: [], referenceTaskIds: [] };
  return { tenant: "", message: { messageId: randomUUID(), role: "ROLE_USER", taskId, parts, metadata, ...rest } };
}

export function opening(skillId: string, input: Input): SendMessageRequest {
  return request({ $case: "data", value: input }, "", { skillId });
}

export function followUp(taskId: string, text: string): SendMessageRequest {
  return request({ $case: "text", value: text }, taskId);
}

export function textOf(parts: readonly Part[] = []): string {
  return parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
}

export function checkResult(task: Task, text: string): void {
  equal(task.status?.state, State.completed);
  ok(textOf(task.artifacts[0]?.parts) === text, `Task ${task.id} has the wrong result`);
}

/** A blocking call, whose task must come back in `state`. */
export async function send(client: GrpcClient, sent: SendMessageRequest, line: Line, state: TaskState): Promise<Task> {
  const { payload } = await client.unary(a2a.sendMessage, sent, line);
  ok(payload?.$case === "task", "The reply is not a task");
  equal(payload.value.status?.state, state);
  return payload.value;
}

export async function echo(client: GrpcClient, input: Input, line: Line, skill = "echo"): Promise<void> {
  checkResult(await send(client, opening(skill, input), line, State.completed), input.text);
}

export function echoCalls(rig: Rig, client: GrpcClient): Operation {
  return (n, lane) => echo(client, inputOf(n), lineOf(rig, n, lane));
}

/** Renumbers the calls so that each connection belongs to one user. Otherwise all 1,000 users share the connections. */
export function oneUserEach(operation: Operation): Operation {
  return (n, lane) => operation(n * userCount + lane, lane);
}

/** Each chunk must arrive in order, as an event of its own. */
export function streamCalls(rig: Rig, client: GrpcClient, count: number, skill = "stream"): Operation {
  const expected = range(count).map(chunkAt).join();
  return async (n, lane) => {
    const pieces: string[] = [];
    let state: TaskState | undefined;
    const sent = opening(skill, inputOf(n, { count }));
    await client.stream(a2a.sendStreamingMessage, sent, lineOf(rig, n, lane), ({ payload }) => {
      if (payload?.$case === "artifactUpdate") pieces.push(textOf(payload.value.artifact?.parts));
      if (payload?.$case === "statusUpdate") state = payload.value.status?.state;
    });
    equal(state, State.completed);
    ok(
      pieces.filter(Boolean).join() === expected,
      `A stream of ${count} chunks came wrong, in ${pieces.length} events`,
    );
  };
}

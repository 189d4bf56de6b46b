/** Draws a trace as text. Each span gets a row with a time bar and its main attributes. */
import { type HrTime, SpanKind } from "@opentelemetry/api";
import type { ReadableSpan } from "@opentelemetry/sdk-trace-base";
import { printableLine } from "../core/printable.js";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { stateName } from "../protocol/states.js";
import { attribute } from "./names.js";

const barWidth = 20;
const maxNameWidth = 44;
const maxRows = 80;

const ms = ([seconds, nanoseconds]: HrTime): number => seconds * 1000 + nanoseconds / 1e6;

function duration(length: number): string {
  if (length < 1000) return `${length.toFixed(length < 10 ? 1 : 0)} ms`;
  if (length < 100_000) return `${(length / 1000).toFixed(1)} s`;
  return length < 6_000_000 ? `${Math.round(length / 60_000)} min` : `${(length / 3_600_000).toFixed(1)} h`;
}

/** Orders the spans depth first, with siblings sorted by start time. */
function inOrder(spans: readonly ReadableSpan[]): { span: ReadableSpan; depth: number }[] {
  const children = new Map<string | undefined, ReadableSpan[]>(spans.map((span) => [span.spanContext().spanId, []]));
  const roots: ReadableSpan[] = [];
  for (const span of spans.toSorted((one, next) => ms(one.startTime) - ms(next.startTime)))
    (children.get(span.parentSpanContext?.spanId) ?? roots).push(span);
  const from = (span: ReadableSpan, depth: number): ReturnType<typeof inOrder> => [
    { span, depth },
    ...(children.get(span.spanContext().spanId) ?? []).flatMap((child) => from(child, depth + 1)),
  ];
  return roots.flatMap((span) => from(span, 0));
}

function remarks({ name, kind, attributes }: ReadableSpan): string {
  const show = (key: string, before = "", after = ""): string =>
    attributes[key] === undefined ? "" : `${before}${[attributes[key]].flat().join(" ")}${after}`;
  const state = attributes[attribute.taskState] as TaskState | undefined;
  const outcome = attributes[attribute.decisionOutcome];
  const isWait = name.startsWith("wait ");
  const tokens = show(attribute.inputTokens, "", `+${attributes[attribute.outputTokens]} tokens`);
  return [
    attribute.operation in attributes ? show(attribute.skill) : "",
    show(attribute.resumeCause, "on "),
    show(attribute.decisionOutcome) + show(attribute.outcome),
    outcome || isWait ? show(attribute.needs) : "",
    isWait ? show(attribute.waitsFor, "at ") : "",
    attributes[attribute.freshToken] ? "for a current token" : "",
    show(attribute.approvalRole, "as "),
    show(attribute.userId),
    show(attribute.rules),
    show(attribute.cause, "(", ")"),
    outcome && outcome !== "allow" ? show(attribute.decisionId, "decision ") : "",
    state && !isWait ? `→ ${stateName(state)}` : "",
    attributes[attribute.interrupted] && kind !== SpanKind.CLIENT ? "interrupted" : "",
    attributes[attribute.errorType] === "TASK_FAILED" ? "" : show(attribute.errorType),
    show(attribute.errorId, "error "),
    show(attribute.httpStatus, "HTTP "),
    tokens,
  ]
    .filter(Boolean)
    .join(" ");
}

export function drawTrace(spans: readonly ReadableSpan[]): string {
  const now = Date.now();
  const endOf = (span: ReadableSpan): number => (span.ended ? ms(span.endTime) : now);
  const start = Math.min(...spans.map((span) => ms(span.startTime)));
  const length = Math.max(...spans.map(endOf)) - start || 1;
  const column = (time: number): number => Math.min(barWidth - 1, Math.floor(((time - start) / length) * barWidth));

  const all = inOrder(spans).map(({ span, depth }) => ({
    span,
    label: printableLine("  ".repeat(depth) + span.name).slice(0, maxNameWidth),
  }));
  const width = Math.max(...all.map(({ label }) => label.length));
  const row = ({ span, label }: (typeof all)[number]): string => {
    const from = ms(span.startTime);
    const ink = span.name.startsWith("wait ") || span.name === "approval" ? "░" : "█";
    const bar = " ".repeat(column(from)) + ink.repeat(Math.max(0, column(endOf(span)) - column(from)) + 1);
    const took = span.ended ? duration(endOf(span) - from) : "open";
    return `${label.padEnd(width)} ${bar.padEnd(barWidth)} ${took.padStart(7)}  ${printableLine(remarks(span))}`.trimEnd();
  };
  const omitted = all.length - maxRows;
  const rows =
    omitted > 0
      ? [...all.slice(0, maxRows / 2).map(row), `… ${omitted} more`, ...all.slice(-maxRows / 2).map(row)]
      : all.map(row);
  const taskId = all.map(({ span }) => span.attributes[attribute.taskId]).find(Boolean);
  const title = `trace ${spans[0]?.spanContext().traceId}${taskId ? `  task ${taskId}` : ""}`;
  return [printableLine(title), ...rows].join("\n");
}

/** Reads the standard `OTEL_*` environment variables. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { getNumberFromEnv, getStringFromEnv, getStringListFromEnv } from "@opentelemetry/core";
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from "@opentelemetry/resources";

export type Signal = "TRACES" | "METRICS";
export type Protocol = "grpc" | "http/protobuf" | "http/json";

export interface ServiceIdentity {
  readonly name: string;
  readonly version?: string;
}

/** How long shutdown waits for a collector. An export cannot be aborted, so this is also the default export timeout. */
export const collectorWaitMs = 1800;

function otlp(signal: Signal, setting: string): string | undefined {
  const own = getStringFromEnv(`OTEL_EXPORTER_OTLP_${signal}_${setting}`);
  return (own ?? getStringFromEnv(`OTEL_EXPORTER_OTLP_${setting}`))?.trim();
}

/** Returns the choice called `name`, or throws an error that names `variable`. */
function chosen<Choice>(variable: string, name: string, choices: Readonly<Record<string, Choice>>): Choice {
  if (Object.hasOwn(choices, name.toLowerCase())) return choices[name.toLowerCase()] as Choice;
  throw new Error(`${variable}: "${name}" is not one of ${Object.keys(choices).join(", ")}`);
}

/** Returns the choices that a variable lists, or those in `fallback` if it is unset or empty. */
function allChosen<Choice>(variable: string, fallback: string[], choices: Record<string, Choice>): Choice[] {
  const listed = getStringListFromEnv(variable)?.map((name) => name.toLowerCase());
  const names = new Set(listed?.length ? listed : fallback);
  return names.has("none") ? [] : Array.from(names, (name) => chosen(variable, name, choices));
}

/** The SDK's default is to export to localhost. Here nothing is sent unless a variable names an exporter or an address. */
export function exportersFor<Choice>(signal: Signal, choices: Record<string, Choice>): Choice[] {
  return allChosen(`OTEL_${signal}_EXPORTER`, otlp(signal, "ENDPOINT") ? ["otlp"] : [], choices);
}

export function protocolFor<Choice>(signal: Signal, choices: Record<Protocol, Choice>): Choice {
  return chosen("OTEL_EXPORTER_OTLP_PROTOCOL", otlp(signal, "PROTOCOL") ?? "http/protobuf", choices);
}

/** An exporter reads its address, headers and certificates from the variables itself. */
export function otlpOptions(signal: Signal): { timeoutMillis?: number } {
  return otlp(signal, "TIMEOUT") ? {} : { timeoutMillis: collectorWaitMs };
}

export function positive(variable: string, fallback: number): number {
  const value = getNumberFromEnv(variable) ?? fallback;
  return value > 0 ? value : fallback;
}

/** Only the environment detector runs. Other detectors query a cloud's metadata service, or copy the command line. */
export function resourceOf({ name, version }: ServiceIdentity): Resource {
  const own = resourceFromAttributes({
    "service.name": name,
    "service.version": version,
    "service.instance.id": randomUUID(),
    "host.name": hostname(),
    "process.pid": process.pid,
  });
  return defaultResource()
    .merge(own)
    .merge(detectResources({ detectors: [envDetector] }));
}

import { getOrAdd } from "../core/get-or-add.js";
import { measureJson } from "../core/json.js";
import type { Artifact } from "../gen/lf/a2a/v1/a2a.js";
import type { Chunk } from "../gen/warden/store/v1/events.js";
import { measureParts, overheadOfParts } from "../protocol/parts.js";

export interface WrittenArtifact {
  readonly artifact: Artifact;
  readonly step: string;
  whole: boolean;
  /** How many chunks it came in. */
  chunks: number;
  bytes: number;
  /** The memory that it uses in addition to `bytes`. */
  overhead: number;
}

export function measureChunk({ artifact, append }: Chunk): number {
  const { artifactId, name, description, parts, metadata, extensions } = artifact as Artifact;
  const head = append ? 0 : 32 + measureJson([artifactId, name, description, ...extensions], "artifact");
  return measureParts(parts, "data") + head + (metadata ? measureJson(metadata, "artifact.metadata") : 0);
}

/** The current state of a task's artifacts, built by applying its chunks in order. */
export class ArtifactRecord {
  readonly byName = new Map<string, WrittenArtifact>();
  /**
   * For each artifact name, the numbers of the events that finished it outside a step. A replay skips that many writes.
   */
  readonly writes = new Map<string, number[]>();
  /** The streamed artifacts whose source a replay runs again, although it writes nothing. */
  readonly rerun = new Set<string>();
  bytes = 0;
  overhead = 0;
  /**
   * The artifact names that each step has written. The map is created on demand, because most tasks write none in a
   * step.
   */
  #byStep: Map<string, Set<string>> | undefined;

  apply(chunk: Chunk, bytes: number, chunks: number, seq: number): void {
    const artifact = chunk.artifact as Artifact;
    const name = artifact.artifactId;
    const before = this.byName.get(name);
    const overhead = overheadOfParts(artifact.parts);
    if (before && chunk.append) {
      for (const part of artifact.parts) before.artifact.parts.push(part);
      if (artifact.metadata) before.artifact.metadata = { ...before.artifact.metadata, ...artifact.metadata };
      before.whole = chunk.last;
      before.bytes += bytes;
      before.overhead += overhead;
      before.chunks += chunks;
    } else {
      this.bytes -= before?.bytes ?? 0;
      this.overhead -= before?.overhead ?? 0;
      this.byName.set(name, {
        artifact: { ...artifact, parts: [...artifact.parts] },
        step: chunk.step,
        whole: chunk.last,
        chunks,
        bytes,
        overhead,
      });
      if (chunk.step !== "") this.#namesOf(chunk.step).add(name);
    }
    this.bytes += bytes;
    this.overhead += overhead;
    if (chunk.last && chunk.step === "") getOrAdd(this.writes, name, () => []).push(seq);
  }

  markWhole(names: readonly string[]): void {
    for (const written of names.map((name) => this.byName.get(name))) if (written) written.whole = true;
  }

  /** Removes the artifacts that a step wrote, so that the step can run again from a clean state. */
  forget(step: string): void {
    for (const name of this.#byStep?.get(step) ?? []) {
      const written = this.byName.get(name);
      if (written?.step !== step) continue;
      this.bytes -= written.bytes;
      this.overhead -= written.overhead;
      this.byName.delete(name);
    }
    this.#byStep?.delete(step);
  }

  #namesOf(step: string): Set<string> {
    this.#byStep ??= new Map();
    return getOrAdd(this.#byStep, step, () => new Set());
  }
}

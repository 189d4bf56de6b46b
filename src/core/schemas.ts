import type { StandardSchemaV1 } from "@standard-schema/spec";

/** A schema of any library that implements Standard Schema, such as Zod, Valibot or ArkType. */
export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>;

/** The schema of each artifact, by the artifact's name. */
export type ArtifactSchemas = Readonly<Record<string, Schema>>;

import { readFileSync } from "node:fs";
import { fromBinary } from "@bufbuild/protobuf";
import { type FileDescriptorSet, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { packageFile } from "../core/manifest.js";

/** Reads one of the descriptor sets that `npm run generate` compiles into proto/. */
export function readDescriptors(set: string): FileDescriptorSet {
  return fromBinary(FileDescriptorSetSchema, readFileSync(packageFile(`proto/${set}.binpb`)));
}

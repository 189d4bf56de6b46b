import { toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { ReflectionService } from "@grpc/reflection";
import { readDescriptors } from "../../protocol/descriptors.js";
import { descriptorSet } from "../../protocol/proto-json.js";

/**
 * Serves gRPC reflection from the protobuf compiler's descriptors. The descriptors that proto-loader rebuilds lose
 * their imports, and grpcurl refuses them.
 */
export function reflection(): ReflectionService {
  const files = [descriptorSet, readDescriptors("health"), readDescriptors("error-details")].flatMap(
    ({ file }) => file,
  );
  const fileDescriptorProtos = files.map((each) => Buffer.from(toBinary(FileDescriptorProtoSchema, each)));
  return new ReflectionService({
    all: { format: "Protocol Buffer 3 EnumDescriptorProto", type: {}, fileDescriptorProtos },
  });
}

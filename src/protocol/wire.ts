import { BinaryWriter } from "@bufbuild/protobuf/wire";

interface Encodable<Message> {
  encode(message: Message, writer?: BinaryWriter): BinaryWriter;
}

const maxKeptBytes = 64 * 1024;

/**
 * Returns an encoder that reuses one writer, because growing a new buffer for each message costs more than the
 * encoding.
 */
export function encoderOf<Message>(type: Encodable<Message>): (message: Message) => Uint8Array {
  let idleWriter: BinaryWriter | undefined;
  return (message) => {
    const writer = idleWriter ?? new BinaryWriter();
    // If encoding throws, the half-filled writer must not be reused.
    idleWriter = undefined;
    const bytes = type.encode(message, writer).finish();
    if (bytes.length <= maxKeptBytes) idleWriter = writer;
    return bytes;
  };
}

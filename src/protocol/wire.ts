import { BinaryWriter } from "@bufbuild/protobuf/wire";

interface Encodable<Message> {
  encode(message: Message, writer?: BinaryWriter): BinaryWriter;
}

const maxKeptBytes = 64 * 1024;

/** Encodes through one writer, since growing a new one for each message costs more than the encoding. */
export function encoderOf<Message>(type: Encodable<Message>): (message: Message) => Uint8Array {
  let idle: BinaryWriter | undefined;
  return (message) => {
    const writer = idle ?? new BinaryWriter();
    // A writer that an error leaves half full is not used again.
    idle = undefined;
    const bytes = type.encode(message, writer).finish();
    if (bytes.length <= maxKeptBytes) idle = writer;
    return bytes;
  };
}

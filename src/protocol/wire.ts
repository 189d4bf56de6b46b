/**
 * Writes protobuf for the messages of every call: responses, stored events and spans. The generated encoders accept it
 * in place of their own writer, which copies short strings in JavaScript and allocates a new ArrayBuffer for each message.
 */
import type { BinaryWriter } from "@bufbuild/protobuf/wire";

const initialBytes = 4096;
/** A writer that has grown past this size gives its buffer up after the message. */
const maxKeptBytes = 64 * 1024;
const maxVarintBytes = 10;
/** Up to this length, a loop copies ASCII text faster than a call into Node does. */
const maxShortText = 16;

/** `Buffer` has these methods behind `write`, which spends longer on checking its arguments than they do on writing. */
interface TextBuffer extends Buffer {
  utf8Write(text: string, offset: number): number;
  hexWrite(text: string, offset: number): number;
}

const allocate = (bytes: number): TextBuffer => Buffer.allocUnsafeSlow(bytes) as TextBuffer;

function varintBytes(value: number): number {
  return Math.ceil((32 - Math.clz32(value | 1)) / 7);
}

/** Its methods have the names and meanings of those in @bufbuild/protobuf's `BinaryWriter`. */
export class WireWriter {
  #buffer = allocate(initialBytes);
  #end = 0;
  /** Where the length of each message that is still open goes. */
  readonly #forks: number[] = [];

  /** Returns what `write` writes. The bytes may share their ArrayBuffer with others, as any small `Buffer` does. */
  encode<Message>(write: (message: Message, writer: WireWriter) => unknown, message: Message): Buffer {
    try {
      write(message, this);
      const bytes = Buffer.allocUnsafe(this.#end);
      this.#buffer.copy(bytes, 0, 0, this.#end);
      return bytes;
    } finally {
      this.#end = 0;
      if (this.#forks.length > 0) this.#forks.length = 0;
      if (this.#buffer.length > maxKeptBytes) this.#buffer = allocate(initialBytes);
    }
  }

  tag(field: number, wireType: number): this {
    return this.uint32((field << 3) | wireType);
  }

  uint32(value: number): this {
    const buffer = this.#room(maxVarintBytes);
    let rest = value >>> 0;
    for (; rest > 0x7f; rest >>>= 7) buffer[this.#end++] = (rest & 0x7f) | 0x80;
    buffer[this.#end++] = rest;
    return this;
  }

  int32(value: number): this {
    return this.int64(value);
  }

  int64(value: number): this {
    if (value === value >>> 0) return this.uint32(value);
    const buffer = this.#room(maxVarintBytes);
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 0x7fn; rest >>= 7n) buffer[this.#end++] = Number(rest & 0x7fn) | 0x80;
    buffer[this.#end++] = Number(rest);
    return this;
  }

  bool(value: boolean): this {
    return this.uint32(value ? 1 : 0);
  }

  fixed32(value: number): this {
    this.#end = this.#room(4).writeUInt32LE(value, this.#end);
    return this;
  }

  double(value: number): this {
    this.#end = this.#room(8).writeDoubleLE(value, this.#end);
    return this;
  }

  raw(bytes: Uint8Array): this {
    this.#room(bytes.length).set(bytes, this.#end);
    this.#end += bytes.length;
    return this;
  }

  bytes(bytes: Uint8Array): this {
    return this.uint32(bytes.length).raw(bytes);
  }

  /** Writes the bytes that hexadecimal text stands for. */
  hex(text: string): this {
    const written = this.fork().#room(text.length).hexWrite(text, this.#end);
    this.#end += written;
    return this.join();
  }

  string(value: string): this {
    const text = String(value);
    if (text.length <= maxShortText && this.#ascii(text)) return this;
    const mostBytes = text.length < initialBytes ? 3 * text.length : Buffer.byteLength(text);
    const written = this.fork().#room(mostBytes).utf8Write(text, this.#end);
    this.#end += written;
    return this.join();
  }

  /** Begins a nested message. It leaves one byte for the length, and `join` makes more room if that is needed. */
  fork(): this {
    this.#room(1);
    this.#forks.push(this.#end++);
    return this;
  }

  join(): this {
    const at = this.#forks.pop() as number;
    const length = this.#end - at - 1;
    if (length <= 0x7f) {
      this.#buffer[at] = length;
      return this;
    }
    this.#room(2 * maxVarintBytes).copyWithin(at + varintBytes(length), at + 1, this.#end);
    this.#end = at;
    this.uint32(length).#end += length;
    return this;
  }

  /** Returns false, and leaves nothing written, if the text is not ASCII. */
  #ascii(text: string): boolean {
    const buffer = this.#room(1 + text.length);
    let end = this.#end;
    buffer[end++] = text.length;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code > 0x7f) return false;
      buffer[end++] = code;
    }
    this.#end = end;
    return true;
  }

  /** Returns the buffer, with room for `bytes` more. */
  #room(bytes: number): TextBuffer {
    const old = this.#buffer;
    if (this.#end + bytes <= old.length) return old;
    this.#buffer = allocate(Math.max(2 * old.length, this.#end + bytes + initialBytes));
    old.copy(this.#buffer, 0, 0, this.#end);
    return this.#buffer;
  }
}

interface Encodable<Message> {
  encode(message: Message, writer: BinaryWriter): unknown;
}

/** Returns a fast encoder for a generated message type. */
export function encoderOf<Message>(type: Encodable<Message>): (message: Message) => Buffer {
  const writer = new WireWriter();
  const write = type.encode as unknown as (message: Message, writer: WireWriter) => unknown;
  return (message) => writer.encode(write, message);
}

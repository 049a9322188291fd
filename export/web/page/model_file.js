// The two things that LiteRT.js can't do with a TFLite file: read its metadata, and resize it.

// Field indices in TFLite's schema.fbs.
const MODEL = { subgraphs: 2, buffers: 4, metadata: 6 };
const SUBGRAPH = { tensors: 0, inputs: 1, outputs: 2 };
const TENSOR = { shape: 0, shapeSignature: 7 };
const METADATA = { name: 0, buffer: 1 };
const BUFFER = { data: 0 };

// Format 2 only adds fields that the page doesn't need.
const METADATA_FORMATS = [1, 2];

class FlatBuffer {
  constructor(bytes) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    this.root = this.dereference(0);
  }
  readInt(offset) {
    return this.view.getInt32(offset, true);
  }
  dereference(offset) {
    return offset + this.readInt(offset);
  }
  getFieldOffset(table, fieldIndex) {
    return table + this.view.getUint16(table - this.readInt(table) + 4 + 2 * fieldIndex, true);
  }
  /** The offsets of the four-byte items of a vector. */
  getItemOffsets(table, fieldIndex) {
    const vector = this.dereference(this.getFieldOffset(table, fieldIndex));
    const length = this.readInt(vector);
    if (4 * length > this.bytes.length) throw new RangeError(`Invalid vector length ${length}.`);
    return Array.from({ length }, (_, index) => vector + 4 + 4 * index);
  }
  getTables(table, fieldIndex) {
    return this.getItemOffsets(table, fieldIndex).map((offset) => this.dereference(offset));
  }
  readString(table, fieldIndex) {
    const start = this.dereference(this.getFieldOffset(table, fieldIndex)) + 4;
    return new TextDecoder().decode(this.bytes.subarray(start, start + this.readInt(start - 4)));
  }
}

/** The JSON of the file's `mscsr` metadata entry: `scale`, `margin`, `tile` and more. */
export function readModelInfo(bytes) {
  let info;
  try {
    const file = new FlatBuffer(bytes);
    const entry = file
      .getTables(file.root, MODEL.metadata)
      .find((table) => file.readString(table, METADATA.name) === "mscsr");
    const bufferIndex = file.readInt(file.getFieldOffset(entry, METADATA.buffer));
    const buffer = file.getTables(file.root, MODEL.buffers)[bufferIndex];
    info = { ...JSON.parse(file.readString(buffer, BUFFER.data)) };
  } catch (cause) {
    throw new Error("The model file is damaged, or mscsr did not export it.", { cause });
  }
  if (!METADATA_FORMATS.includes(info.format)) {
    const expected = METADATA_FORMATS.join(" or ");
    throw new Error(`The model file has metadata format ${info.format}; expected ${expected}.`);
  }
  return info;
}

/** A copy of an any-size file with the input size `width` x `height`. LiteRT infers the rest. */
export function resizeModel(bytes, width, height) {
  const file = new FlatBuffer(bytes.slice());
  const [graph] = file.getTables(file.root, MODEL.subgraphs);
  const tensors = file.getTables(graph, SUBGRAPH.tensors);
  for (const [fieldIndex, scale] of [
    [SUBGRAPH.inputs, 1],
    [SUBGRAPH.outputs, readModelInfo(bytes).scale],
  ]) {
    const tensor = tensors[file.readInt(file.getItemOffsets(graph, fieldIndex)[0])];
    for (const shapeFieldIndex of Object.values(TENSOR)) {
      const [, heightOffset, widthOffset] = file.getItemOffsets(tensor, shapeFieldIndex);
      file.view.setInt32(heightOffset, height * scale, true);
      file.view.setInt32(widthOffset, width * scale, true);
    }
  }
  return file.bytes;
}

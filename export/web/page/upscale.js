// Splits an image into tiles, distributes them to the workers, and assembles the result.
import { readModelInfo } from "./model_file.js";
import { BLEED_MARGIN } from "./transparency.js";
import { callWorker, getWorkers, terminateWorkers } from "./worker_pool.js";

// Without the margins. It bounds a worker's memory, and how long a canceled job occupies it.
const MAX_TILE_STRIDE = 320;

/** Along one axis: the fewest equal tiles, each with its `start` and the range that it keeps. */
function computeTileRanges(size, maxStride, margin) {
  const count = Math.ceil(Math.max(size - 2 * margin, 1) / maxStride);
  const length = Math.min(size, Math.ceil((size - 2 * margin) / count) + 2 * margin);
  const ranges = [];
  for (let keepStart = 0; keepStart < size; keepStart = ranges.at(-1).keepEnd) {
    // Tiles stay inside the image, so its borders are padded as in a single pass.
    const start = Math.max(0, Math.min(keepStart - margin, size - length));
    const keepEnd = start + length >= size ? size : start + length - margin;
    ranges.push({ start, length, keepStart, keepEnd });
  }
  return ranges;
}

function cropTile(image, rows, columns) {
  const tile = new ImageData(columns.length, rows.length);
  for (let y = 0; y < tile.height; y++) {
    const offset = 4 * ((rows.start + y) * image.width + columns.start);
    tile.data.set(image.data.subarray(offset, offset + 4 * tile.width), 4 * y * tile.width);
  }
  return tile;
}

function inspectChannels({ data }) {
  let isGray = true;
  let isOpaque = true;
  for (let offset = 0; offset < data.length; offset += 4) {
    isGray &&= data[offset] === data[offset + 1] && data[offset] === data[offset + 2];
    isOpaque &&= data[offset + 3] === 255;
  }
  return { isGray, isOpaque };
}

/**
 * Upscale the ImageData `image` with an int8 file, and return a PNG Blob.
 *
 * `onProgress` receives 0 once the runtime is loaded, then fractions up to 1. `signal` cancels.
 */
export async function upscaleImage(image, modelBytes, onProgress, signal) {
  const { scale, margin, tile: modelTileSize } = readModelInfo(modelBytes);
  const { isGray, isOpaque } = inspectChannels(image);
  const [rowRanges, columnRanges] = [image.height, image.width].map((size) =>
    computeTileRanges(
      size,
      Math.min(modelTileSize, MAX_TILE_STRIDE),
      isOpaque ? margin : margin + BLEED_MARGIN,
    ),
  );
  const pendingTiles = rowRanges.flatMap((rows) => columnRanges.map((columns) => [rows, columns]));
  const tileCount = pendingTiles.length;
  const workers = await getWorkers(tileCount);
  signal.throwIfAborted();
  onProgress(0);

  const canvas = new OffscreenCanvas(image.width * scale, image.height * scale);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  let finishedCount = 0;

  async function processTiles(worker) {
    const [width, height] = [columnRanges[0].length, rowRanges[0].length];
    await callWorker(worker, { type: "loadModel", modelBytes, width, height });
    while (pendingTiles.length) {
      signal.throwIfAborted();
      const [rows, columns] = pendingTiles.pop();
      const tile = cropTile(image, rows, columns);
      const message = { type: "upscaleTile", tile, isGray };
      const output = await callWorker(worker, message, [tile.data.buffer]);
      signal.throwIfAborted();
      context.putImageData(
        output,
        scale * columns.start,
        scale * rows.start,
        scale * (columns.keepStart - columns.start),
        scale * (rows.keepStart - rows.start),
        scale * (columns.keepEnd - columns.keepStart),
        scale * (rows.keepEnd - rows.keepStart),
      );
      onProgress(++finishedCount / tileCount);
    }
  }

  try {
    await Promise.all(workers.map(processTiles));
    return await canvas.convertToBlob();
  } catch (cause) {
    signal.throwIfAborted();
    terminateWorkers();
    throw new Error(
      `This browser failed to produce an output of ${canvas.width} × ${canvas.height} ` +
        `(${cause.message}). If it is out of memory, use a smaller image or scale.`,
      { cause },
    );
  } finally {
    // Frees the pixels now, rather than at the next garbage collection.
    canvas.width = canvas.height = 0;
  }
}

// Runs the network on one tile, inside a worker.
import { loadAndCompile, loadLiteRt, Tensor } from "./litert/core.js";
import { readModelInfo, resizeModel } from "./model_file.js";
import { bleedColors, filter3x3 } from "./transparency.js";

let model;
let scale;

export function loadRuntime() {
  return loadLiteRt("litert/");
}

/** Compile an int8 file for tiles of `width` x `height`. */
export async function loadModel(modelBytes, width, height) {
  model?.delete();
  model = undefined;
  ({ scale } = readModelInfo(modelBytes));
  model = await loadAndCompile(resizeModel(modelBytes, width, height), { accelerator: "wasm" });
}

async function runModel(rgb, { width, height }) {
  const input = new Tensor(rgb, [1, height, width, 3]);
  try {
    const [output] = await model.run(input);
    const result = output.toTypedArray();
    output.delete();
    return result;
  } finally {
    input.delete();
  }
}

/** A contiguous copy of the channels of `rgba` at the indices `channels`. */
function extractChannels(rgba, channels) {
  const output = new Uint8Array((rgba.length / 4) * channels.length);
  for (let source = 0, target = 0; source < rgba.length; source += 4) {
    for (let index = 0; index < channels.length; index++) {
      output[target++] = rgba[source + channels[index]];
    }
  }
  return output;
}

/** BT.601 luma of the pixel at `offset`, in the fixed point that Pillow uses for `Upscaler`. */
function computeLuma(rgb, offset) {
  return (19595 * rgb[offset] + 38470 * rgb[offset + 1] + 7471 * rgb[offset + 2] + 32768) >> 16;
}

/** Write the alpha of `output`: the network's, clamped to each input pixel's 3x3 neighborhood. */
async function upscaleAlpha(tile, alpha, output) {
  const rgb = await runModel(extractChannels(tile.data, [3, 3, 3]), tile);
  const minimum = filter3x3(alpha, tile.width, Math.min);
  const maximum = filter3x3(alpha, tile.width, Math.max);
  for (let y = 0, index = 0; y < output.height; y++) {
    for (let x = 0; x < output.width; x++, index++) {
      const source = Math.floor(y / scale) * tile.width + Math.floor(x / scale);
      const value = computeLuma(rgb, 3 * index);
      output.data[4 * index + 3] = Math.min(Math.max(value, minimum[source]), maximum[source]);
    }
  }
}

/** Upscale the ImageData `tile`. `isGray` discards the chroma that an RGB network adds. */
export async function upscaleTile(tile, isGray) {
  const alpha = extractChannels(tile.data, [3]);
  const hasUniformAlpha = alpha.every((value) => value === alpha[0]);
  const colors = extractChannels(tile.data, [0, 1, 2]);
  if (!hasUniformAlpha) bleedColors(colors, alpha, tile.width);
  const rgb = await runModel(colors, tile);
  const output = new ImageData(tile.width * scale, tile.height * scale);
  const { data } = output;
  for (let source = 0, target = 0; source < rgb.length; source += 3, target += 4) {
    if (isGray) {
      data[target] = data[target + 1] = data[target + 2] = computeLuma(rgb, source);
    } else {
      data[target] = rgb[source];
      data[target + 1] = rgb[source + 1];
      data[target + 2] = rgb[source + 2];
    }
    data[target + 3] = alpha[0];
  }
  if (!hasUniformAlpha) await upscaleAlpha(tile, alpha, output);
  return output;
}

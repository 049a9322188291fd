// The method of mscsr_tf/inference/transparency.py, so that the page's result matches Upscaler's.

const BLEED_RADII = [16, 3, 1];
/** The extra tile overlap that `bleedColors` needs. */
export const BLEED_MARGIN = Math.max(...BLEED_RADII);

/** Reduce each 3x3 neighborhood of the Uint8Array `plane` with `reduce`, Math.min or Math.max. */
export function filter3x3(plane, width, reduce) {
  const rows = plane.map((value, index) => {
    const x = index % width;
    return reduce(x > 0 ? plane[index - 1] : value, value, x < width - 1 ? plane[index + 1] : value);
  });
  return rows.map((value, index) =>
    reduce(rows[index - width] ?? value, value, rows[index + width] ?? value),
  );
}

/** A function of (x, y, radius): the sum of `getValue(pixelIndex)` over that square window. */
function createWindowSum(width, height, getValue) {
  const stride = width + 1;
  const table = new Float64Array(stride * (height + 1));
  for (let y = 0; y < height; y++) {
    for (let x = 0, rowSum = 0; x < width; x++) {
      rowSum += getValue(y * width + x);
      table[(y + 1) * stride + x + 1] = table[y * stride + x + 1] + rowSum;
    }
  }
  return (x, y, radius) => {
    const left = Math.max(x - radius, 0);
    const right = Math.min(x + radius + 1, width);
    const top = Math.max(y - radius, 0) * stride;
    const bottom = Math.min(y + radius + 1, height) * stride;
    return table[bottom + right] - table[bottom + left] - table[top + right] + table[top + left];
  };
}

/** Replace the colors in `rgb` that `alpha` hides by their visible neighbors', in place. */
export function bleedColors(rgb, alpha, width) {
  const height = alpha.length / width;
  const maxAlpha = filter3x3(alpha, width, Math.max);
  const sumAlpha = createWindowSum(width, height, (index) => alpha[index]);
  const sumColors = [0, 1, 2].map((channel) =>
    createWindowSum(width, height, (index) => rgb[3 * index + channel] * alpha[index]),
  );
  for (let y = 0, index = 0; y < height; y++) {
    for (let x = 0; x < width; x++, index++) {
      // A pixel keeps its color unless it is far more transparent than a neighbor.
      const blendWeight = (4 * alpha[index]) / Math.max(maxAlpha[index], 1);
      if (blendWeight >= 1) continue;
      const radius = BLEED_RADII.findLast((candidate) => sumAlpha(x, y, candidate) > 0);
      for (let channel = 0; channel < 3; channel++) {
        const mean = radius ? sumColors[channel](x, y, radius) / sumAlpha(x, y, radius) : 0;
        const offset = 3 * index + channel;
        rgb[offset] = Math.round(mean + blendWeight * (rgb[offset] - mean));
      }
    }
  }
}

// Browsers decode an animation to its first frame without notice, and ImageDecoder, which counts
// frames, exists only in secure contexts. So the container is read here.

function readAscii(bytes, offset, length) {
  return String.fromCharCode(...bytes.subarray(offset, offset + length));
}

function isAnimatedGif(bytes) {
  const getColorTableLength = (flags) => (flags & 0x80 ? 3 * 2 ** ((flags & 7) + 1) : 0);
  let frameCount = 0;
  let offset = 13 + getColorTableLength(bytes[10]);
  // 0x21 starts an extension, and 0x2c an image. Both end in length-prefixed sub-blocks.
  while (frameCount < 2 && (bytes[offset] === 0x21 || bytes[offset] === 0x2c)) {
    const isImage = bytes[offset] === 0x2c;
    frameCount += isImage;
    offset += isImage ? 11 + getColorTableLength(bytes[offset + 9]) : 2;
    while (bytes[offset]) offset += bytes[offset] + 1;
    offset++;
  }
  return frameCount > 1;
}

function isAnimatedPng(bytes, view) {
  for (let offset = 8; offset + 12 <= bytes.length; offset += 12 + view.getUint32(offset)) {
    if (readAscii(bytes, offset + 4, 4) === "acTL") return view.getUint32(offset + 8) > 1;
  }
  return false;
}

function isAnimatedWebp(bytes, view) {
  let frameCount = 0;
  for (let offset = 12; offset + 8 <= bytes.length; ) {
    frameCount += readAscii(bytes, offset, 4) === "ANMF";
    const length = view.getUint32(offset + 4, true);
    offset += 8 + length + (length % 2);
  }
  return frameCount > 1;
}

/** An image sequence has the brand "avis" in its `ftyp` box. */
function isAnimatedAvif(bytes, view) {
  return readAscii(bytes, 8, Math.min(view.getUint32(0) - 8, 256)).includes("avis");
}

/** Whether the file in the Uint8Array `bytes` is a GIF, PNG, WebP or AVIF of several frames. */
export function isAnimated(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  if (readAscii(bytes, 0, 3) === "GIF") return isAnimatedGif(bytes);
  if (readAscii(bytes, 1, 3) === "PNG") return isAnimatedPng(bytes, view);
  if (readAscii(bytes, 8, 4) === "WEBP") return isAnimatedWebp(bytes, view);
  return readAscii(bytes, 4, 4) === "ftyp" && isAnimatedAvif(bytes, view);
}

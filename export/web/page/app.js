import "./image_comparison.js";
import { isAnimated } from "./animation.js";
import { upscaleImage } from "./upscale.js";

const MAX_OUTPUT_MEGAPIXELS = 100;
const MAX_OUTPUT_SIDE = 16384;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
/** The selected image: `file` or `isSample`, `allowsAnimation`, and `source` once it is decoded. */
let request;
let abortController;
const objectUrls = { left: "", right: "" };

/** An error whose message is for users. `recovery` is a button's `label` and `onclick`. */
class UserError extends Error {
  constructor(message, recovery) {
    super(message);
    this.recovery = recovery;
  }
}

function formatSize(width, height) {
  return `${width}\u00a0×\u00a0${height}`;
}

function setState(state, status = "") {
  document.body.dataset.state = state;
  ui.status.textContent = status;
}

function showError(error) {
  const isExpected = error instanceof UserError;
  if (!isExpected) console.error(error);
  const recovery = isExpected ? error.recovery : { label: "Try again", onclick: startJob };
  ui.recovery.hidden = !recovery;
  ui.recovery.textContent = recovery?.label;
  ui.recovery.onclick = recovery?.onclick;
  ui.comparison.hidden = true;
  setState("failed");
  ui.error.textContent = error.message;
}

async function fetchBlob(url, description, signal) {
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    return await response.blob();
  } catch (cause) {
    throw new Error(`${description} could not be downloaded. Check the connection.`, { cause });
  }
}

function validateOutputSize(name, { width, height }, scale) {
  const fitsLimits = (factor) =>
    width * height * factor ** 2 <= MAX_OUTPUT_MEGAPIXELS * 1e6 &&
    Math.max(width, height) * factor <= MAX_OUTPUT_SIDE;
  if (fitsLimits(scale)) return;
  const maxScale = [...ui.scale.options].map(({ value }) => Number(value)).findLast(fitsLimits);
  const message =
    `${name} is ${formatSize(width, height)}, so at ${scale}× the output would be ` +
    `${formatSize(width * scale, height * scale)}. This page's limit is ` +
    `${MAX_OUTPUT_MEGAPIXELS} megapixels and ${MAX_OUTPUT_SIDE} pixels a side.`;
  if (!maxScale) {
    throw new UserError(`${message} No scale fits: crop the image, or use the mscsr command.`);
  }
  const onclick = () => {
    ui.scale.value = maxScale;
    startJob();
  };
  throw new UserError(`${message} ${maxScale}× fits.`, { label: `Use ${maxScale}×`, onclick });
}

/** Decode `file` to `pixels`, ImageData in sRGB and display orientation, and to their `png`. */
async function decodeImage(file, scale, allowsAnimation) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new UserError(
      `${file.name} is not an image that this browser can decode. Try PNG, JPEG, WebP or AVIF.`,
    );
  });
  try {
    if (!allowsAnimation && isAnimated(new Uint8Array(await file.arrayBuffer()))) {
      throw new UserError(
        `${file.name} is an animation, and this page upscales still images. ` +
          "The mscsr command upscales every frame.",
        {
          label: "Upscale the first frame",
          onclick: () => selectImage({ file, allowsAnimation: true }),
        },
      );
    }
    validateOutputSize(file.name, bitmap, scale);
    const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.drawImage(bitmap, 0, 0);
    const pixels = context.getImageData(0, 0, canvas.width, canvas.height);
    return { pixels, png: await canvas.convertToBlob() };
  } finally {
    bitmap.close();
  }
}

/** Show `png` in the comparison, and release the image that it replaces. Returns its URL. */
function showImage(side, png, alt) {
  URL.revokeObjectURL(objectUrls[side]);
  const src = (objectUrls[side] = URL.createObjectURL(png));
  ui.comparison.setImage(side, Object.assign(new Image(), { src, alt }));
  return src;
}

async function runJob(request, model, scale, signal) {
  if (!request.file) {
    const blob = await fetchBlob("sample.jpg", "The sample", signal);
    request.file = new File([blob], "sample.jpg");
  }
  const { name } = request.file;
  const isNewImage = !request.source;
  const source = request.source ?? (await decodeImage(request.file, scale, request.allowsAnimation));
  signal.throwIfAborted();
  request.source = source;
  const { width, height } = source.pixels;
  showImage("right", source.png, "Upscaling…");
  if (isNewImage) {
    showImage("left", source.png, "Original");
    ui.comparison.resetView(request.isSample ? 1 : null);
  }
  validateOutputSize(name, source.pixels, scale);
  ui.comparison.hidden = false;
  ui.comparison.setImageSize(width * scale, height * scale);

  setState("working", `Loading ${model}…`);
  const modelBlob = await fetchBlob(`models/${model}_x${scale}.tflite`, "The model", signal);
  let startTime;
  const onProgress = (fraction) => {
    startTime ??= performance.now();
    ui.progress.value = fraction;
    if (fraction === 0) setState("working", `Upscaling ${name} with ${model}…`);
  };
  const modelBytes = new Uint8Array(await modelBlob.arrayBuffer());
  const png = await upscaleImage(source.pixels, modelBytes, onProgress, signal);
  signal.throwIfAborted();

  const seconds = ((performance.now() - startTime) / 1000).toFixed(1);
  ui.download.href = showImage("right", png, `${model} ${scale}×`);
  ui.download.download = `${name.replace(/\.[^.]*$/, "")}-x${scale}.png`;
  const subject = request.allowsAnimation ? `${name}, first frame` : name;
  const sizes = `${formatSize(width, height)} to ${formatSize(width * scale, height * scale)}`;
  setState("done", `${subject}: ${sizes} in ${seconds}\u00a0s`);
}

/** Upscale the selected image with the selected model and scale, canceling any running job. */
function startJob() {
  ui.purpose.textContent = ui.model.selectedOptions[0].title;
  if (!request) return;
  abortController?.abort();
  const { signal } = (abortController = new AbortController());
  ui.progress.removeAttribute("value");
  ui.download.removeAttribute("href");
  setState("working", "Reading the image…");
  runJob(request, ui.model.value, Number(ui.scale.value), signal).catch((error) => {
    if (!signal.aborted) showError(error);
  });
}

function selectImage(newRequest) {
  request = newRequest;
  ui.comparison.hidden = true;
  startJob();
}

ui.model.onchange = ui.scale.onchange = startJob;
imageInput.onRequest = selectImage;
selectImage(imageInput.pendingRequest);

// The <image-comparison> element, shared by `mscsr compare` and the browser page.

const ZOOM_PRESETS = [
  ["Fit", null],
  ["100%", 1],
  ["200%", 2],
  ["400%", 4],
];
const MAX_ZOOM = 8;
const WHEEL_PIXELS_PER_DOUBLING = 300;
const PAN_STEP_PIXELS = 80;
// Leaves room for the labels and the handle around a tiny image.
const MIN_STAGE_SIZE = { width: 280, height: 160 };
// In percent of the stage's width.
const DIVIDER_STEPS = {
  ArrowLeft: -5,
  ArrowDown: -5,
  ArrowRight: 5,
  ArrowUp: 5,
  PageDown: -25,
  PageUp: 25,
  Home: -100,
  End: 100,
};
const PAN_DIRECTIONS = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

const MARKUP = `
  <div class="frame" tabindex="0" role="group" aria-label="Comparison. Arrow keys pan.">
    <div class="stage">
      <div class="pane left"><img alt=""><span class="label" aria-hidden="true"></span></div>
      <div class="pane right"><img alt=""><span class="label" aria-hidden="true"></span></div>
      <div class="divider" tabindex="0" role="slider" aria-label="Divider"
        aria-valuemin="0" aria-valuemax="100"><span class="handle"></span></div>
    </div>
  </div>
  <div class="zoom" role="group" aria-label="Zoom"></div>`;

function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

/**
 * Two images with one zoom and position, split by a divider.
 *
 * The frame is the element's area, and the stage is the part of it that the image covers. The
 * divider's position is relative to the stage, so it is visible at every zoom.
 */
class ImageComparison extends HTMLElement {
  #frame;
  #stage;
  #divider;
  #zoomByButton = new Map();
  #imageSize = { width: 1, height: 1 };
  /** CSS pixels per image pixel, or null to fit the frame. */
  #requestedZoom = null;
  /** The image point at the frame's center, as fractions of the image's size. */
  #center = { x: 0.5, y: 0.5 };
  #dividerPercent = 50;
  #pointers = new Map();
  #isDraggingDivider = false;

  connectedCallback() {
    this.innerHTML = MARKUP;
    this.#frame = this.querySelector(".frame");
    this.#stage = this.querySelector(".stage");
    this.#divider = this.querySelector(".divider");
    for (const [textContent, zoom] of ZOOM_PRESETS) {
      const onclick = () => this.setZoom(zoom);
      const button = Object.assign(document.createElement("button"), { textContent, onclick });
      this.querySelector(".zoom").append(button);
      this.#zoomByButton.set(button, zoom);
    }
    this.#frame.onpointerdown = (event) => this.#handlePointerDown(event);
    this.#frame.onpointermove = (event) => this.#handlePointerMove(event);
    this.#frame.onlostpointercapture = (event) => this.#pointers.delete(event.pointerId);
    this.#frame.onkeydown = (event) => this.#handleKeyDown(event);
    this.#frame.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    new ResizeObserver(() => this.#render()).observe(this);
  }

  /** Show the <img> `image` on `side`, "left" or "right". Its alt text is the label. */
  setImage(side, image) {
    this.querySelector(`.${side} img`).replaceWith(image);
    this.querySelector(`.${side} .label`).textContent = image.alt;
  }

  /** Set the size that both images have at 100%. */
  setImageSize(width, height) {
    this.#imageSize = { width, height };
    this.#render();
  }

  /** Zoom about the frame's center. `zoom` is CSS pixels per image pixel, or null to fit. */
  setZoom(zoom) {
    this.#requestedZoom = zoom;
    this.#render();
  }

  /** Center the image and the divider, at `zoom`. */
  resetView(zoom = null) {
    this.#center = { x: 0.5, y: 0.5 };
    this.#dividerPercent = 50;
    this.setZoom(zoom);
  }

  get #fitZoom() {
    const { width, height } = this.#imageSize;
    return Math.min(1, this.clientWidth / width, this.clientHeight / height);
  }

  get #zoom() {
    return this.#requestedZoom ?? this.#fitZoom;
  }

  get #canPan() {
    const { width, height } = this.#imageSize;
    return width * this.#zoom > this.clientWidth + 1 || height * this.#zoom > this.clientHeight + 1;
  }

  #panBy(deltaX, deltaY) {
    this.#center.x -= deltaX / (this.#imageSize.width * this.#zoom);
    this.#center.y -= deltaY / (this.#imageSize.height * this.#zoom);
  }

  /** Multiply the zoom by `factor`, keeping the image point at viewport `x`, `y` fixed. */
  #zoomAbout(factor, x, y) {
    const box = this.getBoundingClientRect();
    const offset = [x - box.left - box.width / 2, y - box.top - box.height / 2];
    const zoom = Math.min(this.#zoom * factor, MAX_ZOOM);
    this.#panBy(-offset[0], -offset[1]);
    this.#requestedZoom = zoom > this.#fitZoom ? zoom : null;
    this.#panBy(...offset);
  }

  #moveDividerTo(x) {
    const box = this.#stage.getBoundingClientRect();
    this.#dividerPercent = clamp((100 * (x - box.left)) / box.width, 0, 100);
  }

  #handlePointerDown(event) {
    if (event.button !== 0) return;
    this.#frame.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    const isOnDivider = this.#divider.contains(event.target);
    this.#isDraggingDivider = this.#pointers.size === 1 && (isOnDivider || !this.#canPan);
    // A touch may be the start of a pinch, so only its movement counts.
    if (this.#isDraggingDivider && !isOnDivider && event.pointerType !== "touch") {
      this.#moveDividerTo(event.clientX);
      this.#render();
    }
  }

  #handlePointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      const computeDistance = ({ clientX, clientY }) =>
        Math.max(1, Math.hypot(clientX - other.clientX, clientY - other.clientY));
      const factor = computeDistance(event) / computeDistance(previous);
      this.#zoomAbout(factor, other.clientX, other.clientY);
    } else if (this.#isDraggingDivider) {
      this.#moveDividerTo(event.clientX);
    } else {
      this.#panBy(event.clientX - previous.clientX, event.clientY - previous.clientY);
    }
    this.#render();
  }

  #handleWheel(event) {
    event.preventDefault();
    // A trackpad pinch arrives as wheel events with ctrlKey and small deltas.
    const doublings = (-event.deltaY * (event.ctrlKey ? 4 : 1)) / WHEEL_PIXELS_PER_DOUBLING;
    this.#zoomAbout(2 ** clamp(doublings, -1, 1), event.clientX, event.clientY);
    this.#render();
  }

  #handleKeyDown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const movesDivider = event.target === this.#divider || !this.#canPan;
    if (movesDivider && event.key in DIVIDER_STEPS) {
      this.#dividerPercent = clamp(this.#dividerPercent + DIVIDER_STEPS[event.key], 0, 100);
    } else if (event.key in PAN_DIRECTIONS) {
      this.#panBy(...PAN_DIRECTIONS[event.key].map((sign) => sign * PAN_STEP_PIXELS));
    } else {
      return;
    }
    event.preventDefault();
    this.#render();
  }

  /** Clamp the center along one axis, and set that axis's CSS lengths in whole pixels. */
  #layOutAxis(axis, dimension, frameLength) {
    const imageLength = Math.max(1, Math.round(this.#imageSize[dimension] * this.#zoom));
    const stageLength = Math.min(Math.max(imageLength, MIN_STAGE_SIZE[dimension]), frameLength);
    const minCenter = Math.min(0.5, stageLength / imageLength / 2);
    this.#center[axis] = clamp(this.#center[axis], minCenter, 1 - minCenter);
    const lengths = {
      [`--stage-${axis}`]: (frameLength - stageLength) / 2,
      [`--stage-${dimension}`]: stageLength,
      [`--image-${axis}`]: stageLength / 2 - this.#center[axis] * imageLength,
      [`--image-${dimension}`]: imageLength,
    };
    for (const [name, length] of Object.entries(lengths)) {
      this.style.setProperty(name, `${Math.round(length)}px`);
    }
  }

  #render() {
    if (!this.clientWidth || !this.clientHeight) return;
    this.#layOutAxis("x", "width", this.clientWidth);
    this.#layOutAxis("y", "height", this.clientHeight);
    this.style.setProperty("--divider-fraction", this.#dividerPercent / 100);
    this.#divider.ariaValueNow = Math.round(this.#dividerPercent);
    this.classList.toggle("pannable", this.#canPan);
    this.classList.toggle("magnified", this.#zoom >= 2);
    for (const [button, zoom] of this.#zoomByButton) {
      button.ariaPressed = zoom === this.#requestedZoom;
    }
  }
}

customElements.define("image-comparison", ImageComparison);

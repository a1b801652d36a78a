// The photo on its canvas, with zoom and pan.

import { byId } from "./dom.js";
import { minus, plus, times } from "./geometry.js";

const MOST_ZOOM = 24;
const stage = byId("stage");
const canvas = stage.querySelector("canvas");

export class Viewport {
  scale = 1; // screen pixels to a pixel of the photo
  #origin = [0, 0];
  #bitmap = null;
  #size = [1, 1];
  #frame = 0;

  /** `drawOverlay` is called whenever the picture has been drawn anew. */
  constructor(drawOverlay) {
    this.drawOverlay = drawOverlay;
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.redraw()).observe(stage);
  }

  get #room() {
    return [stage.clientWidth, stage.clientHeight];
  }

  get #wholeScale() {
    return Math.min(...this.#room.map((side, n) => side / this.#size[n]));
  }

  get centre() {
    return this.toPhoto(times(this.#room, 0.5));
  }

  toScreen = (point) => plus(times(point, this.scale), this.#origin);

  toPhoto = (point) => times(minus(point, this.#origin), 1 / this.scale);

  /** Where on the stage a pointer event happened. */
  pointer(event) {
    const { left, top } = stage.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  show(bitmap, size) {
    [this.#bitmap, this.#size] = [bitmap, size];
    this.fit();
    this.#draw();
  }

  fit() {
    this.#look(times(this.#size, 0.5), this.#wholeScale);
  }

  /** Bring a box to the middle, with its surroundings. */
  focus([left, top, right, bottom]) {
    const [width, height] = this.#room;
    const scale = Math.min(4, (0.6 * width) / (right - left), (0.6 * height) / (bottom - top));
    if (scale < 1.3 * this.#wholeScale) this.fit();
    else this.#look([(left + right) / 2, (top + bottom) / 2], scale);
  }

  holds([left, top, right, bottom]) {
    const [low, high] = [this.toScreen([left, top]), this.toScreen([right, bottom])];
    return low.every((side) => side > -1) && high.every((side, n) => side < this.#room[n] + 1);
  }

  #look(point, scale) {
    this.scale = scale;
    this.#origin = minus(times(this.#room, 0.5), times(point, scale));
    this.pan([0, 0]);
  }

  zoom(factor, at = times(this.#room, 0.5)) {
    const point = this.toPhoto(at);
    this.scale = Math.max(
      0.7 * this.#wholeScale,
      Math.min(this.scale * factor, Math.max(MOST_ZOOM, this.#wholeScale)),
    );
    this.pan(minus(at, this.toScreen(point)));
  }

  pan(step) {
    // The photo keeps covering the middle of the stage, so that it cannot be lost.
    this.#origin = plus(this.#origin, step).map((side, n) => {
      const half = this.#room[n] / 2;
      return Math.max(half - this.#size[n] * this.scale, Math.min(side, half));
    });
    this.redraw();
  }

  #wheel(event) {
    event.preventDefault();
    const perStep = event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.002; // lines, a pinch, or pixels
    this.zoom(Math.exp(-event.deltaY * perStep), this.pointer(event));
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    [canvas.width, canvas.height] = times(this.#room, devicePixelRatio);
    if (this.#bitmap?.width) {
      const context = canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      context.imageSmoothingQuality = "medium";
      context.drawImage(this.#bitmap, ...this.#origin, ...times(this.#size, this.scale));
    }
    this.drawOverlay();
  }
}

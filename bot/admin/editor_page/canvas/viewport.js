/** Which part of the graph is in view. */

/** @import { Point } from "../graph/graph.js" */
/** @import { Box } from "./shapes.js" */

/** The zoom from which a card is read with ease. */
export const LEGIBLE = 0.75;
const LEAST = 0.05;
const MOST = 2;
/** The zooms below which canvas.css enlarges what must be read, and leaves out what cannot be. */
const DISTANCES = { back: 0.85, distant: 0.65, far: 0.4, remote: 0.2 };
const MARGIN = 56;
const TOOLS = 40; // More room below, where the tools float.

/** Dispatches `move`, and `zoom`. */
export class Viewport extends EventTarget {
  x = 0;
  y = 0;
  zoom = 1;
  #frame;
  #world;
  #size = { width: innerWidth, height: innerHeight };

  /** @param {HTMLElement} frame @param {HTMLElement} world */
  constructor(frame, world) {
    super();
    this.#frame = frame;
    this.#world = world;
    new ResizeObserver(([{ contentRect }]) => {
      this.#size = contentRect;
      this.dispatchEvent(new Event("move"));
    }).observe(frame);
  }

  /** The place in the graph that is under a point of the window. @param {Point} point */
  placeAt({ x, y }) {
    const { left, top } = this.#frame.getBoundingClientRect();
    return { x: (x - left - this.x) / this.zoom, y: (y - top - this.y) / this.zoom };
  }

  /** What is in view. @returns {Box} */
  get box() {
    const [left, top] = [-this.x / this.zoom, -this.y / this.zoom];
    const [width, height] = [this.#size.width / this.zoom, this.#size.height / this.zoom];
    return {
      left: left - MARGIN,
      top,
      right: left + width + MARGIN,
      bottom: top + height + MARGIN,
    };
  }

  /** The first place in view at which a card has room. */
  get corner() {
    return { x: (MARGIN / 2 - this.x) / this.zoom, y: (MARGIN - this.y) / this.zoom };
  }

  get middle() {
    const { left, top, width, height } = this.#frame.getBoundingClientRect();
    return { x: left + width / 2, y: top + height / 2 };
  }

  /** @param {number} x @param {number} y */
  panBy(x, y) {
    this.#set(this.x + x, this.y + y, this.zoom);
  }

  /** @param {number} factor @param {Point} [around] A point of the window that stays put. */
  zoomBy(factor, around = this.middle) {
    const zoom = Math.min(MOST, Math.max(LEAST, this.zoom * factor));
    const [{ x, y }, lost] = [this.placeAt(around), this.zoom - zoom];
    this.#set(this.x + x * lost, this.y + y * lost, zoom);
  }

  /** The space that a graph may fill. */
  get room() {
    const { clientWidth, clientHeight } = this.#frame;
    return { width: clientWidth - MARGIN, height: clientHeight - TOOLS - MARGIN };
  }

  /** The zoom at which all of a box is in view. @param {Box} box */
  zoomFor({ left, top, right, bottom }) {
    const { width, height } = this.room;
    return Math.max(LEAST, Math.min(1, width / (right - left), height / (bottom - top)));
  }

  /** @param {Box} box */
  shows({ left, top, right, bottom }) {
    const [{ x, y, zoom }, { clientWidth, clientHeight }] = [this, this.#frame];
    return (
      x + left * zoom >= 0 &&
      y + top * zoom >= 0 &&
      x + right * zoom <= clientWidth &&
      y + bottom * zoom <= clientHeight
    );
  }

  /** @param {Box} box */
  fit(box) {
    const [{ left, top, right, bottom }, zoom] = [box, this.zoomFor(box)];
    const [width, height] = [this.#frame.clientWidth, this.#frame.clientHeight - TOOLS];
    this.#set((width - (left + right) * zoom) / 2, (height - (top + bottom) * zoom) / 2, zoom);
  }

  /** Pans no further than it takes to show the box. @param {Box} box */
  reveal(box) {
    /** @param {number} at @param {number} from @param {number} to @param {number} size */
    const shifted = (at, from, to, size) =>
      Math.max(MARGIN / 2 - from * this.zoom, Math.min(at, size - MARGIN / 2 - to * this.zoom));
    const x = shifted(this.x, box.left, box.right, this.#frame.clientWidth);
    this.#set(x, shifted(this.y, box.top, box.bottom, this.#frame.clientHeight - TOOLS), this.zoom);
  }

  /** Not `will-change`: in Chromium, a layer of its own makes each frame several times dearer.
   * @param {number} x @param {number} y @param {number} zoom */
  #set(x, y, zoom) {
    const zoomed = zoom !== this.zoom;
    Object.assign(this, { x, y, zoom });
    this.#world.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${zoom})`;
    this.dispatchEvent(new Event("move"));
    if (!zoomed) return;
    for (const [name, below] of Object.entries(DISTANCES))
      this.#world.classList.toggle(name, zoom < below);
    this.dispatchEvent(new Event("zoom"));
  }
}

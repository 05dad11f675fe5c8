/** The mouse on the canvas: panning, zooming, selecting, moving and wiring. */

import { within } from "./dom.js";
import { drag } from "./drag.js";
import { reach } from "./graph.js";
import { curve } from "./routes.js";
import { anchor, touches } from "./shapes.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Editing } from "./editing.js" */
/** @import { Store } from "./store.js" */

/** @param {Store} store @param {Canvas} canvas @param {Editing} editing */
export function followPointer(store, canvas, editing) {
  const { view, element, thread, lasso } = canvas;

  /** @param {PointerEvent} press */
  function pan(press) {
    const start = { x: view.x, y: view.y };
    const edge = canvas.edgeOf(within(press, ".wire"));
    drag(
      press,
      (_, by) => view.panBy(start.x + by.x - view.x, start.y + by.y - view.y),
      (release, moved) => release && !moved && press.button === 0 && store.select([], edge),
    );
  }

  /** @param {PointerEvent} press */
  function encircle(press) {
    const [from, before] = [view.placeAt(press), [...store.selected]];
    /** @param {PointerEvent} event */
    const stretch = (event) => {
      const to = view.placeAt(event);
      const [left, right] = [from.x, to.x].sort((a, b) => a - b);
      const [top, bottom] = [from.y, to.y].sort((a, b) => a - b);
      lasso.hidden = false;
      lasso.style.translate = `${left}px ${top}px`;
      lasso.style.width = `${right - left}px`;
      lasso.style.height = `${bottom - top}px`;
      const box = { left, top, right, bottom };
      const caught = [...canvas.shapes.values()].filter((shape) => touches(shape, box));
      store.select([...before, ...caught.map((shape) => shape.node.id)]);
    };
    drag(press, stretch, () => lasso.toggleAttribute("hidden", true));
  }

  /** @param {PointerEvent} press @param {string} id */
  function carry(press, id) {
    if (press.shiftKey || press.ctrlKey || press.metaKey) {
      return store.select(store.selected.symmetricDifference(new Set([id])));
    }
    if (!store.selected.has(id)) store.select([id]);
    const { chosen } = editing;
    drag(
      press,
      (_, by) => editing.move(chosen, { x: by.x / view.zoom, y: by.y / view.zoom }, press),
      (release, moved) => {
        if (!release && store.cause === press) store.undo();
        if (release && !moved) store.select([id]);
      },
    );
  }

  /** A wire is pulled from either end. @param {PointerEvent} press @param {string} id
   * @param {DOMStringMap} from */
  function pull(press, id, { port = "", side }) {
    const [shape, forward] = [canvas.shapes.get(id), side === "outputs"];
    if (!shape) return;
    const fixed = anchor(shape, forward ? "outputs" : "inputs", port);
    const barred = reach(store.graph, id, forward ? "up" : "down");
    /** @type {HTMLElement | null} */
    let aimed = null;
    /** @param {boolean} on */
    const dim = (on) => {
      for (const each of barred)
        canvas.cards.get(each)?.element.classList.toggle("barred", on && each !== id);
    };
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const loose = view.placeAt(event);
      dim(true);
      thread.setAttribute("d", forward ? curve(fixed, loose) : curve(loose, fixed));
      aimed?.classList.remove("aimed");
      aimed = portUnder(event, forward ? "inputs" : "outputs", id);
      aimed?.classList.add("aimed");
    };
    drag(press, follow, (release, moved) => {
      dim(false);
      thread.removeAttribute("d");
      aimed?.classList.remove("aimed");
      if (release && !moved) store.select([id]);
      const other = aimed?.closest(".card")?.getAttribute("data-id");
      if (!release || !other) return;
      const ends = [
        [id, port],
        [other, aimed?.dataset.port ?? ""],
      ];
      const [[source, sourceHandle], [target, targetHandle]] = forward ? ends : ends.reverse();
      editing.connect({ source, sourceHandle, target, targetHandle });
    });
  }

  element.addEventListener("pointerdown", (press) => {
    if (press.button > 1 || !press.isPrimary) return;
    const [id, port] = [within(press, ".card")?.dataset.id, within(press, ".port")];
    if (press.button === 1) pan(press);
    else if (id && port && within(press, ".dot")) pull(press, id, port.dataset);
    else if (id) carry(press, id);
    else if (press.shiftKey) encircle(press);
    else pan(press);
  });

  /** A touchpad's two fingers pan, and its pinch comes as a wheel with Ctrl.
   * @param {WheelEvent} event */
  const roll = (event) => {
    event.preventDefault();
    const [x, y] = [event.deltaX, event.deltaY].map((each) => each * (event.deltaMode ? 20 : 1));
    if (event.ctrlKey || event.metaKey)
      view.zoomBy(Math.exp(-Math.max(-25, Math.min(25, y)) / 120), event);
    else view.panBy(-x, -y);
  };
  element.addEventListener("wheel", roll, { passive: false });
}

/** The port under the pointer; over the rest of another node, its first free one.
 * @param {PointerEvent} event @param {string} side @param {string} from
 * @returns {HTMLElement | null} */
function portUnder({ x, y }, side, from) {
  const [under, wanted] = [document.elementFromPoint(x, y), `.port[data-side=${side}]:not(.stray)`];
  const card = under?.closest(".card");
  if (!under || !card) return null;
  if (under.closest(wanted) || card.getAttribute("data-id") === from) return under.closest(wanted);
  const free = `.sides ${wanted}:not(.wired)`;
  return (
    card.querySelector(free) ?? card.querySelector(`.sides ${wanted}`) ?? card.querySelector(wanted)
  );
}

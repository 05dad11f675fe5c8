/** The mouse on the canvas: panning, zooming, selecting, moving and wiring. */

import { within } from "../base/dom.js";
import { drag } from "../base/drag.js";
import { reach } from "../graph/graph.js";
import { ENDS } from "../graph/ports.js";
import { curve } from "./routes.js";
import { anchor, landing, touches } from "./shapes.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Editing } from "./editing.js" */
/** @import { Family } from "../frame/family.js" */
/** @import { Edge } from "../graph/graph.js" */
/** @import { Side } from "../graph/ports.js" */
/** @import { Store } from "../graph/store.js" */

/** @param {Store} store @param {Canvas} canvas @param {Editing} editing @param {Family} family */
export function followPointer(store, canvas, editing, family) {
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
        // The side panel may have widened over it.
        if (release && !moved) canvas.goTo(id);
      },
    );
  }

  /** A wired input's dot holds the end of its wire, and so does either dot of the selected wire.
   * From any other, a new wire is pulled.
   * @param {PointerEvent} press @param {string} id @param {Side} side @param {string} port */
  function grab(press, id, side, port) {
    const [end, handle] = ENDS[side];
    const here = store.graph.edges.filter((edge) => edge[end] === id && edge[handle] === port);
    const held =
      here.find((edge) => edge === store.wire) ?? (side === "inputs" ? here.at(-1) : undefined);
    if (!held) return pull(press, id, side, port);
    const far = side === "inputs" ? "outputs" : "inputs";
    pull(press, held[ENDS[far][0]], far, held[ENDS[far][1]], held);
  }

  /** The node under the pointer, and its port there or else the one that suits.
   * @param {PointerEvent} event @param {Side} side @param {string} id @param {string} port */
  function aimAt({ x, y }, side, id, port) {
    const under = document.elementFromPoint(x, y);
    const card = under?.closest(".card");
    const shape = canvas.shapes.get(card?.getAttribute("data-id") ?? "");
    if (!under || !card || !shape) return null;
    const ports = [...card.querySelectorAll(`.port[data-side=${side}]:not(.stray)`)];
    const exact = ports.find((each) => each.contains(under))?.getAttribute("data-port");
    if (exact === undefined && shape.node.id === id) return null;
    const asks = side === "inputs" && under.closest(".tucked");
    const name = asks ? undefined : (exact ?? landing(shape.face, side, port));
    const lit = ports.find((each) => each.getAttribute("data-port") === name) ?? card;
    return { id: shape.node.id, name, lit };
  }

  /** @param {PointerEvent} press @param {string} id @param {Side} side @param {string} port
   * The end that stays put. @param {Edge} [held] The wire that is being moved. */
  function pull(press, id, side, port, held) {
    const [shape, forward] = [canvas.shapes.get(id), side === "outputs"];
    if (!shape) return;
    const fixed = anchor(shape, side, port);
    const barred = reach(store.graph, id, forward ? "up" : "down");
    /** @type {ReturnType<typeof aimAt>} */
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
      canvas.lift(held);
      thread.setAttribute("d", forward ? curve(fixed, loose) : curve(loose, fixed));
      aimed?.lit.classList.remove("aimed");
      aimed = aimAt(event, forward ? "inputs" : "outputs", id, port);
      aimed?.lit.classList.add("aimed");
    };
    drag(press, follow, (release, moved) => {
      dim(false);
      canvas.lift();
      thread.removeAttribute("d");
      aimed?.lit.classList.remove("aimed");
      if (release && !moved) store.select(held ? [] : [id], held);
      if (!release || !aimed) return;
      if (aimed.name === undefined) return forward && editing.offer(id, port, [aimed.id], held);
      const ends = [
        [id, port],
        [aimed.id, aimed.name],
      ];
      const [[source, sourceHandle], [target, targetHandle]] = forward ? ends : ends.reverse();
      editing.connect({ source, sourceHandle, target, targetHandle }, held);
    });
  }

  element.addEventListener("pointerdown", (press) => {
    if (press.button > 1 || !press.isPrimary) return;
    const [id, port] = [within(press, ".card")?.dataset.id, within(press, ".port")];
    if (press.button === 1) pan(press);
    else if (id && port && within(press, ".dot"))
      grab(press, id, /** @type {Side} */ (port.dataset.side), port.dataset.port ?? "");
    else if (id) carry(press, id);
    else if (press.shiftKey) encircle(press);
    else pan(press);
  });

  element.addEventListener("dblclick", () => store.node && family.descend(store.node));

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

/** The keyboard, and the list of its keys. */

import { ask } from "../base/dialogs.js";
import { h, within } from "../base/dom.js";
import { t } from "../base/words.js";
import { boxAround, GRID } from "../canvas/shapes.js";
import { idsOf } from "../graph/graph.js";

/** @import { Point } from "../graph/graph.js" */
/** @import { Parts } from "../main.js" */
/** @import { Shape } from "../canvas/shapes.js" */
/** `anywhere` keys work in a text field too, and `canvas` keys not in the list or the side panel.
 * @typedef {{keys: string[], about: string, act?: (way: Point) => unknown,
 *   where?: "anywhere" | "canvas"}} Binding */

/** @type {Record<string, Point>} */
const WAYS = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};
const PAN = 80;

/** Gives the function that shows the help. @param {Parts} parts */
export function followKeys({ store, canvas, editing, files, palette, panel, launch }) {
  const { view } = canvas;

  /** @param {Point} way */
  function step(way) {
    const from = editing.chosen.at(-1);
    const all = [...canvas.shapes.values()];
    const next = from ? nearest(from, way, all) : all[0];
    if (next) canvas.goTo(next.node.id);
  }

  /** @param {number} by */
  function walk(by) {
    const ids = [...canvas.shapes.keys()];
    const at = ids.indexOf(store.node?.id ?? "");
    canvas.goTo(ids.at((at < 0 ? Math.min(by, 0) : at + by) % ids.length) ?? "");
  }

  /** @param {Point} way */
  function nudge({ x, y }) {
    if (!store.selected.size) return view.panBy(-x * PAN, -y * PAN);
    editing.move(
      editing.chosen,
      { x: x * 2 * GRID, y: y * 2 * GRID },
      `nudge ${[...store.selected]}`,
    );
    view.reveal(boxAround(editing.chosen));
  }

  function back() {
    if (canvas.element.contains(document.activeElement)) store.select([]);
    canvas.focus();
  }

  /** @type {Binding[]} */
  const bindings = [
    { keys: ["A", "/"], about: t("editor.key_add"), act: () => palette.focus() },
    { keys: ["Arrows"], about: t("editor.key_step"), act: step, where: "canvas" },
    { keys: ["N"], about: t("editor.key_next"), act: () => walk(1) },
    { keys: ["P"], about: t("editor.key_previous"), act: () => walk(-1) },
    { keys: ["Shift+Arrows"], about: t("editor.key_nudge"), act: nudge, where: "canvas" },
    { keys: ["W"], about: t("editor.key_wire"), act: () => editing.wire() },
    { keys: ["Enter"], about: t("editor.key_panel"), act: () => panel.focus(), where: "canvas" },
    { keys: ["Escape"], about: t("editor.key_back"), act: back, where: "anywhere" },
    {
      keys: ["Delete", "Backspace"],
      about: t("editor.delete"),
      act: () => editing.remove(),
      where: "canvas",
    },
    {
      keys: ["Ctrl+A"],
      about: t("editor.key_all"),
      act: () => store.select(idsOf(store.graph)),
      where: "canvas",
    },
    { keys: ["Ctrl+D"], about: t("editor.duplicate"), act: () => editing.duplicate() },
    { keys: ["Ctrl+Z"], about: t("editor.undo"), act: () => store.undo() },
    { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], about: t("editor.redo"), act: () => store.redo() },
    { keys: ["L"], about: t("editor.tidy"), act: () => editing.tidy() },
    { keys: ["F"], about: t("editor.fit"), act: () => canvas.fit() },
    { keys: ["+", "="], about: t("editor.zoom_in"), act: () => view.zoomBy(1.25) },
    { keys: ["-"], about: t("editor.zoom_out"), act: () => view.zoomBy(0.8) },
    { keys: ["Ctrl+O"], about: t("editor.open"), act: () => files.choose(), where: "anywhere" },
    { keys: ["Ctrl+S"], about: t("editor.deploy"), act: () => files.deploy(), where: "anywhere" },
    { keys: ["R"], about: t("editor.run"), act: () => launch() },
    { keys: ["?"], about: t("editor.help"), act: help },
    { keys: [t("editor.mouse_drag")], about: t("editor.mouse_drag_about") },
    { keys: [`Shift+${t("editor.mouse_drag")}`], about: t("editor.mouse_lasso_about") },
    { keys: [`Ctrl+${t("editor.mouse_wheel")}`], about: t("editor.mouse_wheel_about") },
  ];

  function help() {
    const rows = bindings.map(({ keys, about }) =>
      h(
        "div",
        {},
        h("dt", {}, about),
        h("dd", {}, ...keys.map((key) => h("kbd", {}, spelled(key)))),
      ),
    );
    const list = h("dl", { class: "keys" }, ...rows);
    return ask(t("editor.help"), [list], [], t("editor.close"));
  }

  addEventListener("keydown", (event) => {
    if (event.isComposing || event.defaultPrevented || document.querySelector("dialog[open]"))
      return;
    const binding = bindings.find(({ keys }) => keys.includes(chordOf(event)));
    const pressing = event.key === "Enter" && within(event, "button");
    const onCanvas = !within(event, ".panel, .palette") && !pressing;
    const typing = within(event, "input, textarea, select");
    if (!binding?.act || (binding.where === "canvas" && !onCanvas)) return;
    if (typing && binding.where !== "anywhere") return;
    event.preventDefault();
    binding.act(WAYS[event.key]);
  });
  return help;
}

/** Shift is not named where it only serves to type a sign. @param {KeyboardEvent} event */
function chordOf({ key = "", ctrlKey, metaKey, shiftKey, altKey }) {
  const name = key.length === 1 ? key.toUpperCase() : key.replace(/^Arrow.+/, "Arrows");
  const shift = shiftKey && /^[A-Z]/.test(name);
  return [altKey && "Alt", (ctrlKey || metaKey) && "Ctrl", shift && "Shift", name]
    .filter(Boolean)
    .join("+");
}

/** @param {string} chord */
function spelled(chord) {
  const command = navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl";
  return chord
    .replace("Ctrl", command)
    .replace("Arrows", "← ↑ ↓ →")
    .replace(/\+(?=.)/g, " ");
}

/** @param {Shape} from @param {Point} way @param {Shape[]} shapes @returns {Shape | undefined} */
function nearest(from, way, shapes) {
  const ahead = shapes
    .map((shape) => {
      const [x, y] = [shape.x - from.x, shape.y - from.y];
      return { shape, along: x * way.x + y * way.y, aside: Math.abs(x * way.y + y * way.x) };
    })
    .filter(({ along }) => along > 0);
  return ahead.sort((a, b) => a.along + 2 * a.aside - (b.along + 2 * b.aside))[0]?.shape;
}

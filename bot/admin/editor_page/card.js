/** One node on the canvas. */

import { fill, h, mark } from "./dom.js";
import { emblem, lookOf, STATES, stateChip } from "./looks.js";
import { NEW_PORT, TRIGGER } from "./shapes.js";
import { t, unescaped } from "./words.js";

/** @import { Shape, Socket } from "./shapes.js" */

export class Card {
  /** @type {Shape | undefined} */
  #shape;
  #flags = h("div", { class: "flags" });
  #flagged = "";

  /** @param {string} id */
  constructor(id) {
    this.element = h("div", { class: "card", role: "option", tabIndex: -1, "data-id": id });
  }

  /** @param {Shape} shape */
  draw(shape) {
    const [old, { x, y, face }] = [this.#shape, shape];
    this.#shape = shape;
    if (old?.x !== x) this.element.style.left = `${x}px`;
    if (old?.y !== y) this.element.style.top = `${y}px`;
    if (old?.face === face) return;
    const about = t("editor.trigger_about");
    const trigger = { name: TRIGGER, about, wired: face.trigger, required: false, stray: false };
    mark(this.element, "data-group", lookOf(face.type).group);
    this.element.style.height = `${face.height}px`;
    fill(
      this.element,
      h(
        "div",
        { class: "head", title: face.title },
        emblem(face.type),
        h("div", { class: "names" }, h("b", {}, face.title), h("small", {}, face.kind)),
        port(trigger, "inputs"),
      ),
      h(
        "div",
        { class: "sides" },
        h("div", { class: "side" }, ...face.inputs.map((each) => port(each, "inputs"))),
        h("div", { class: "side" }, ...face.outputs.map((each) => port(each, "outputs"))),
      ),
      face.summary && h("div", { class: "summary" }, face.summary),
      this.#flags,
    );
  }

  /** @param {boolean} selected @param {string[]} faults @param {string[]} warnings
   * @param {string | undefined} state */
  flag(selected, faults, warnings, state) {
    mark(this.element, "aria-selected", String(selected));
    const { title, kind } = this.#shape?.face ?? {};
    const remarks = [...faults, ...warnings];
    const label = [title, kind, state && STATES[state], ...remarks].filter(Boolean).join(", ");
    if (label === this.#flagged) return;
    this.#flagged = label;
    mark(this.element, "aria-label", label);
    mark(this.element, "data-state", state);
    mark(this.element, "data-faulty", faults.length ? "" : undefined);
    mark(this.element, "data-doubtful", warnings.length ? "" : undefined);
    const all = remarks.map(unescaped).join("\n");
    fill(
      this.#flags,
      !!all && h("span", { class: `chip remark ${faults.length ? "" : "mild"}`, title: all }, all),
      state && state !== "READY" && stateChip(state),
    );
  }
}

/** @param {Socket} socket @param {"inputs" | "outputs"} side */
function port({ name, about, required, wired, stray }, side) {
  const unmade = name === NEW_PORT;
  const label = unmade ? `+ ${t("editor.new_port")}` : name;
  const looks = Object.entries({ port: true, required, wired, stray, unmade }).filter(
    ([, on]) => on,
  );
  return h(
    "div",
    {
      class: looks.map(([look]) => look).join(" "),
      title: `${label}\n${stray ? t("editor.stray_port") : about}`,
      "data-side": side,
      "data-port": name,
    },
    h("i", { class: "dot" }),
    h("span", {}, label),
  );
}

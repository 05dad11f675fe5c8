/** One node on the canvas. */

import { fill, h, mark } from "../base/dom.js";
import { t, unescaped } from "../base/words.js";
import { emblem, lookOf, shownState, stateChip } from "./looks.js";
import { NEW_PORT, portLabel, TRIGGER } from "./shapes.js";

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
        { class: "head", title: `${face.title}\n${face.kind}` },
        emblem(face.type),
        h(
          "div",
          { class: "names" },
          h("b", {}, face.title),
          !face.title.startsWith(face.kind) && h("small", {}, face.kind),
        ),
      ),
      h(
        "div",
        { class: "flow" },
        port(trigger, "inputs"),
        face.tries && h("small", {}, face.tries),
        face.onError && port(face.onError, "outputs"),
      ),
      h(
        "div",
        { class: "sides" },
        h(
          "div",
          { class: "side" },
          ...face.inputs.map((each) => port(each, "inputs")),
          tuckedRow(face.tucked),
        ),
        h("div", { class: "side" }, ...face.outputs.map((each) => port(each, "outputs"))),
      ),
      face.summary && h("div", { class: "summary", title: face.summary }, face.summary),
      this.#flags,
    );
  }

  /** @param {boolean} selected @param {string[]} faults @param {string[]} warnings
   * @param {import("../runs/watch.js").Standing | undefined} standing */
  flag(selected, faults, warnings, standing) {
    const [state, words] = standing ? shownState(standing) : [];
    mark(this.element, "aria-selected", String(selected));
    const { title, kind } = this.#shape?.face ?? {};
    const remarks = [...faults, ...warnings];
    const label = [title, kind, words, ...remarks].filter(Boolean).join(", ");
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
      state && state !== "READY" && stateChip(state, words),
    );
  }
}

/** @param {Socket[]} tucked */
function tuckedRow(tucked) {
  const title = t("editor.more_ports_about", { ports: tucked.map((each) => each.name).join(", ") });
  return (
    tucked.length > 0 &&
    h("div", { class: "tucked", title }, t("editor.more_ports", { count: tucked.length }))
  );
}

/** @param {Socket} socket @param {"inputs" | "outputs"} side */
function port({ name, about, required, wired, stray }, side) {
  const unmade = name === NEW_PORT;
  const label = portLabel(name);
  const looks = Object.entries({ port: true, required, wired, stray, unmade }).filter(
    ([, on]) => on,
  );
  return h(
    "div",
    {
      class: looks.map(([look]) => look).join(" "),
      title: `${name || label}\n${stray ? t("editor.stray_port") : about}`,
      "data-side": side,
      "data-port": name,
    },
    h("i", { class: "dot" }),
    h("span", {}, label),
  );
}

/** The list of node types: search it, then click one or drag it onto the canvas. */

import { matches, steer } from "../base/dialogs.js";
import { fill, h } from "../base/dom.js";
import { drag } from "../base/drag.js";
import { icon } from "../base/icons.js";
import { local, t } from "../base/words.js";
import { emblem, GROUPS, lookOf } from "../canvas/looks.js";
import { WIDTH } from "../canvas/shapes.js";
import { LEGIBLE } from "../canvas/viewport.js";

/** @import { Canvas } from "../canvas/canvas.js" */
/** @import { Catalogue, Schema } from "../graph/catalogue.js" */
/** @import { Editing } from "../canvas/editing.js" */

const GRIP = 24;
const NARROW_WINDOW = 900;

export class Palette {
  #search = h("input", {
    type: "search",
    placeholder: t("editor.find_node"),
    "aria-label": t("editor.find_node"),
  });
  #list = h("div", { class: "kinds", tabIndex: -1 });
  element = h(
    "aside",
    { class: "palette", "aria-label": t("editor.nodes") },
    h("div", {}, icon("search"), this.#search, this.#list),
  );
  #chosen = false;
  #catalogue;
  #canvas;
  #editing;

  /** @param {Catalogue} catalogue @param {Canvas} canvas @param {Editing} editing */
  constructor(catalogue, canvas, editing) {
    this.#catalogue = catalogue;
    this.#canvas = canvas;
    this.#editing = editing;
    steer(this.#search, this.#list);
    this.#search.addEventListener("input", () => this.#show());
    catalogue.addEventListener("types", () => this.#show());
  }

  /** Narrows the list to its icons if the graph needs the width, unless the person has chosen. */
  makeRoom() {
    if (this.#chosen) return;
    const { classList } = this.element;
    classList.remove("narrow");
    const { box, view } = this.#canvas;
    classList.toggle(
      "narrow",
      innerWidth < NARROW_WINDOW || view.room.width < (box.right - box.left) * LEGIBLE,
    );
  }

  toggle() {
    this.#chosen = true;
    this.element.classList.toggle("narrow");
  }

  focus() {
    this.#search.focus();
    this.#search.select();
  }

  #show() {
    const query = this.#search.value;
    const all = [...this.#catalogue.types.values()];
    all.sort((a, b) => lookOf(a.type).rank - lookOf(b.type).rank);
    const named = all.filter((each) =>
      matches(`${each.name} ${each["name-zh"]} ${each.type}`, query),
    );
    const found = named.length
      ? named
      : all.filter((each) => matches(local(each, "description"), query));
    const rows = Object.entries(GROUPS).flatMap(([group, title]) => {
      const members = found.filter((each) => lookOf(each.type).group === group);
      return members.length ? [h("h3", {}, title), ...members.map((each) => this.#row(each))] : [];
    });
    fill(this.#list, ...rows, !rows.length && h("p", { class: "hint" }, t("editor.no_match")));
  }

  /** @param {Schema} schema */
  #row(schema) {
    const { type } = schema;
    const about = {
      class: "kind",
      tabIndex: -1,
      title: local(schema, "description"),
      "data-type": type,
    };
    const row = h("button", about, emblem(type), h("span", {}, local(schema, "name")));
    let dragged = false;
    row.addEventListener("click", (event) => {
      if (!dragged || !event.detail) this.#add(type);
    });
    row.addEventListener("pointerdown", (press) => {
      if (press.button) return;
      const ghost = h("div", { class: "kind ghost" }, emblem(type), local(schema, "name"));
      dragged = false;
      /** @param {PointerEvent} event */
      const follow = ({ x, y }) => {
        dragged = true;
        ghost.style.translate = `${x - GRIP}px ${y - GRIP}px`;
        if (!ghost.isConnected) document.body.append(ghost);
      };
      drag(press, follow, (release) => {
        ghost.remove();
        if (!release || !document.elementFromPoint(release.x, release.y)?.closest(".canvas"))
          return;
        const { x, y } = this.#canvas.view.placeAt(release);
        this.#add(type, { x: x - WIDTH / 2, y: y - GRIP });
      });
    });
    return row;
  }

  /** @param {string} type @param {import("../graph/graph.js").Point} [place] */
  #add(type, place) {
    this.#editing.add(type, place);
    if (!this.#search.value) return;
    this.#search.value = "";
    this.#show();
  }
}

/** The drawing of the graph. Only what has changed is touched. */

import { Card } from "./card.js";
import { h, mark, svg } from "./dom.js";
import { own } from "./json.js";
import { route } from "./routes.js";
import { boxAround, shapesOf, touches } from "./shapes.js";
import { Viewport } from "./viewport.js";
import { t } from "./words.js";

/** @import { Catalogue } from "./catalogue.js" */
/** @import { Edge } from "./graph.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Store } from "./store.js" */
/** @import { Watch } from "./watch.js" */
/** @typedef {{element: SVGGElement, source?: Shape, target?: Shape}} Wire */

export class Canvas {
  /** @type {Map<string, Shape>} */
  shapes = new Map();
  /** @type {Map<string, Card>} */
  cards = new Map();
  /** The wire that is being pulled. */
  thread = svg("path", { class: "thread" });
  lasso = h("div", { class: "lasso", hidden: true });
  /** @type {Map<Edge, Wire>} */
  #wires = new Map();
  #sheet = svg("svg", { class: "wires", "aria-hidden": "true" }, this.thread);
  #world = h("div", { class: "world" }, this.#sheet, this.lasso);
  #store;
  #catalogue;
  #watch;

  /** @param {Store} store @param {Catalogue} catalogue @param {Watch} watch */
  constructor(store, catalogue, watch) {
    this.#store = store;
    this.#catalogue = catalogue;
    this.#watch = watch;
    const role = {
      role: "listbox",
      "aria-multiselectable": true,
      "aria-label": t("editor.canvas"),
    };
    this.element = h("div", { class: "canvas", tabIndex: 0, ...role }, this.#world);
    this.view = new Viewport(this.element, this.#world);
    this.view.addEventListener("move", () => this.#cull());
    store.on(["graph"], () => this.#draw());
    store.on(["selection", "faults"], () => this.#flag());
    store.on(["opened"], () => this.fit());
    catalogue.addEventListener("ports", () => this.#draw());
    catalogue.addEventListener("types", () => this.#draw());
    watch.addEventListener("run", () => this.#flag());
  }

  fit() {
    if (this.shapes.size) this.view.fit(boxAround([...this.shapes.values()]));
  }

  /** Selects a node and brings it into view. @param {string} id */
  goTo(id) {
    const shape = this.shapes.get(id);
    if (!shape) return;
    this.#store.select([id]);
    this.view.reveal(boxAround([shape]));
    this.focus();
  }

  focus() {
    const [id] = this.#store.selected;
    (this.cards.get(id) ?? this).element.focus({ preventScroll: true });
  }

  /** @param {Element | null} element */
  edgeOf(element) {
    return [...this.#wires].find(([, wire]) => wire.element === element)?.[0];
  }

  #draw() {
    const { graph } = this.#store;
    const focused = this.element.contains(document.activeElement);
    this.shapes = shapesOf(graph, this.#catalogue, this.shapes);
    sweep(this.cards, this.shapes);
    for (const [id, shape] of this.shapes) {
      const card = this.cards.get(id) ?? new Card(id);
      card.draw(shape);
      if (!this.cards.has(id)) this.#world.append(card.element);
      this.cards.set(id, card);
    }
    const edges = graph.edges.filter((e) => this.shapes.has(e.source) && this.shapes.has(e.target));
    sweep(this.#wires, new Set(edges));
    for (const edge of edges) this.#drawWire(edge);
    this.#cull();
    this.#flag();
    if (focused && !this.element.contains(document.activeElement)) this.focus();
  }

  /** Browsers spend time on every frame for what is out of view too. */
  #cull() {
    const { box } = this.view;
    for (const [id, shape] of this.shapes) {
      this.cards.get(id)?.element.classList.toggle("away", !touches(shape, box));
    }
  }

  /** @param {Edge} edge */
  #drawWire(edge) {
    const [source, target] = [this.shapes.get(edge.source), this.shapes.get(edge.target)];
    const wire = this.#wires.get(edge);
    if (!source || !target || (wire?.source === source && wire.target === target)) return;
    const element = wire?.element ?? this.#newWire(edge);
    const line = route(edge, source, target);
    for (const each of element.children) mark(each, "d", line);
    this.#wires.set(edge, { element, source, target });
  }

  /** @param {Edge} edge */
  #newWire(edge) {
    const look = { class: edge.targetHandle === "trigger" ? "wire gate" : "wire" };
    const element = svg("g", look, svg("path", { class: "grip" }), svg("path", { class: "line" }));
    this.thread.before(element);
    return element;
  }

  #flag() {
    const { selected, wire, faults } = this.#store;
    const faultsOf = Map.groupBy(faults, (fault) => fault.node);
    /** @param {string} id @returns {string | undefined} */
    const stateOf = (id) => own(this.#watch.run?.nodes, id)?.state;
    for (const [id, card] of this.cards) {
      const messages = faultsOf.get(id)?.map((fault) => fault.message) ?? [];
      card.flag(selected.has(id), messages, stateOf(id));
    }
    for (const [edge, { element }] of this.#wires) {
      const near = selected.has(edge.source) || selected.has(edge.target) ? "near" : undefined;
      const [from, to] = [stateOf(edge.source), stateOf(edge.target)];
      const passed = from === "COMPLETED" ? "passed" : undefined;
      mark(element, "data-chosen", edge === wire ? "itself" : near);
      mark(element, "data-flow", from === "SKIPPED" || to === "SKIPPED" ? "skipped" : passed);
    }
  }
}

/** Removes what is no longer wanted.
 * @template K @param {Map<K, {element: Element}>} drawn @param {{has(key: K): boolean}} wanted */
function sweep(drawn, wanted) {
  for (const [key, { element }] of drawn) {
    if (wanted.has(key)) continue;
    element.remove();
    drawn.delete(key);
  }
}

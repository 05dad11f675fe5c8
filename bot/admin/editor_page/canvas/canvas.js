/** The drawing of the graph. Only what has changed is touched. */

import { h, mark, svg } from "../base/dom.js";
import { own } from "../base/json.js";
import { t } from "../base/words.js";
import { Card } from "./card.js";
import { overlap, route } from "./routes.js";
import { boxAround, ON_ERROR, shapesOf, TRIGGER, touches } from "./shapes.js";
import { Viewport } from "./viewport.js";

/** @import { Catalogue } from "../graph/catalogue.js" */
/** @import { Edge } from "../graph/graph.js" */
/** @import { Route } from "./routes.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Store } from "../graph/store.js" */
/** @import { Watch } from "../runs/watch.js" */
/** @typedef {{element: SVGGElement, route: Route}} Wire */

/** Dispatches `fitting` and `fitted` around showing the whole graph. */
export class Canvas extends EventTarget {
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
  /** Those that were drawn last. @type {Edge[]} */
  #edges = [];
  #store;
  #catalogue;
  #watch;

  /** @param {Store} store @param {Catalogue} catalogue @param {Watch} watch */
  constructor(store, catalogue, watch) {
    super();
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
    catalogue.addEventListener("ports", () => this.#draw(true));
    catalogue.addEventListener("types", () => this.#draw(true));
    watch.addEventListener("run", () => this.#flag());
  }

  /** What the nodes take up. */
  get box() {
    return boxAround([...this.shapes.values()]);
  }

  fit() {
    this.dispatchEvent(new Event("fitting"));
    if (!this.shapes.size) return;
    this.view.fit(this.box);
    this.dispatchEvent(new Event("fitted"));
  }

  /** @param {string} id */
  titleOf = (id) => this.shapes.get(id)?.face.title ?? id;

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

  /** Hides the wire whose end is being moved. @param {Edge} [held] */
  lift(held) {
    for (const [edge, { element }] of this.#wires)
      mark(element, "visibility", edge === held ? "hidden" : undefined);
  }

  /** @param {boolean} [learnt] Whether the catalogue has changed. */
  #draw(learnt = false) {
    const { graph } = this.#store;
    const focused = this.element.contains(document.activeElement);
    const before = this.shapes;
    // While a node is moved or typed in, only that node needs looking at.
    const steady = !learnt && this.#store.cause !== null && graph.edges === this.#edges;
    this.#edges = graph.edges;
    this.shapes = shapesOf(graph, this.#catalogue, before, steady);
    sweep(this.cards, this.shapes);
    for (const [id, shape] of this.shapes) {
      if (before.get(id) === shape) continue;
      const card = this.cards.get(id) ?? new Card(id);
      card.draw(shape);
      card.element.classList.toggle("away", !touches(shape, this.view.box));
      if (!this.cards.has(id)) this.#world.append(card.element);
      this.cards.set(id, card);
    }
    if (steady) {
      this.#drawWires([...this.#wires.keys()], before);
      for (const id of this.#store.selected) this.#flagCard(id);
    } else {
      const edges = graph.edges.filter(
        (e) => this.shapes.has(e.source) && this.shapes.has(e.target),
      );
      sweep(this.#wires, new Set(edges));
      this.#drawWires(edges, before);
      this.#flag();
    }
    if (focused && !this.element.contains(document.activeElement)) this.focus();
  }

  /** Browsers spend time on every frame for what is out of view too. */
  #cull() {
    const { box } = this.view;
    for (const [id, shape] of this.shapes) {
      this.cards.get(id)?.element.classList.toggle("away", !touches(shape, box));
    }
    for (const { element, route } of this.#wires.values()) {
      element.classList.toggle("away", !overlap(route.box, box));
    }
  }

  /** A wire keeps its way unless a card has come, gone or changed there.
   * @param {Edge[]} edges @param {Map<string, Shape>} before */
  #drawWires(edges, before) {
    const { shapes } = this;
    const all = [...shapes.values()];
    const changed = [
      ...all.filter((shape) => before.get(shape.node.id) !== shape),
      ...[...before.values()].filter((shape) => shapes.get(shape.node.id) !== shape),
    ];
    const ids = new Set(changed.map((shape) => shape.node.id));
    /** @type {Edge[]} */
    const stale = [];
    /** @type {Route["lanes"]} */
    const taken = [];
    for (const edge of edges) {
      const way = this.#wires.get(edge)?.route;
      const moved = !way || ids.has(edge.source) || ids.has(edge.target);
      if (moved || changed.some((shape) => touches(shape, way.box))) stale.push(edge);
      else taken.push(...way.lanes);
    }
    for (const edge of stale) {
      const [source, target] = [shapes.get(edge.source), shapes.get(edge.target)];
      if (!source || !target) continue;
      const way = route(edge, source, target, all, taken);
      const element = this.#wires.get(edge)?.element ?? this.#newWire(edge);
      for (const each of element.children) mark(each, "d", way.line);
      element.classList.toggle("away", !overlap(way.box, this.view.box));
      taken.push(...way.lanes);
      this.#wires.set(edge, { element, route: way });
    }
  }

  /** @param {Edge} edge */
  #newWire(edge) {
    const kinds = [
      edge.targetHandle === TRIGGER && "gate",
      edge.sourceHandle === ON_ERROR && "rescue",
    ];
    const look = { class: ["wire", ...kinds].filter(Boolean).join(" ") };
    const element = svg("g", look, svg("path", { class: "grip" }), svg("path", { class: "line" }));
    this.thread.before(element);
    return element;
  }

  /** @param {string} id @returns {string | undefined} */
  #stateOf(id) {
    return own(this.#watch.run?.nodes, id)?.state;
  }

  /** @param {string} id */
  #flagCard(id) {
    const { selected, faults, warnings } = this.#store;
    const [grave, mild] = [faults, warnings].map((all) =>
      all.filter((each) => each.node === id).map((each) => each.message),
    );
    this.cards.get(id)?.flag(selected.has(id), grave, mild, own(this.#watch.run?.nodes, id));
  }

  #flag() {
    const { selected, wire } = this.#store;
    for (const id of this.cards.keys()) this.#flagCard(id);
    for (const [edge, { element }] of this.#wires) {
      const near = selected.has(edge.source) || selected.has(edge.target) ? "near" : undefined;
      const [from, to] = [this.#stateOf(edge.source), this.#stateOf(edge.target)];
      const failed = !!own(this.#watch.run?.nodes, edge.source)?.error;
      const taken = failed === (edge.sourceHandle === ON_ERROR) ? "passed" : "skipped";
      const passed = from === "COMPLETED" ? taken : undefined;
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

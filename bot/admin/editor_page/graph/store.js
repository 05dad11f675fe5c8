/** The graph being edited, its history, and what is selected. */

import { emptyGraph, idsOf } from "./graph.js";

/** @import { Edge, Graph } from "./graph.js" */
/** @import { Fault } from "../base/api.js" */
/** @typedef {"graph" | "opened" | "file" | "selection" | "faults"} Change */
/** The service's copy that the edits began from. A new graph's has no name.
 * @typedef {{name: string, stamp: string, graph: Graph, bundled?: boolean}} Base */

const MOST_STEPS = 200;

export class Store extends EventTarget {
  graph = emptyGraph();
  name = "";
  /** @type {Base} */
  base = { name: "", stamp: "", graph: this.graph };
  /** @type {Set<string>} */
  selected = new Set();
  /** @type {Edge | null} */
  wire = null;
  /** @type {Fault[]} */
  faults = [];
  /** @type {Fault[]} */
  warnings = [];
  /** What made the last edit. Edits with the same cause are undone together. @type {unknown} */
  cause = null;
  /** @type {Graph[]} */
  past = [];
  /** @type {Graph[]} */
  future = [];

  get dirty() {
    return this.graph !== this.base.graph || this.name !== this.base.name;
  }

  /** Whether deploying would make another graph than the one that was opened. */
  get renamed() {
    return this.name.toLowerCase() !== this.base.name.toLowerCase();
  }

  /** The selected node, if there is just one. */
  get node() {
    if (this.selected.size !== 1) return undefined;
    return this.graph.nodes.find((node) => this.selected.has(node.id));
  }

  /** @param {Change[]} changes @param {() => unknown} listener */
  on(changes, listener) {
    for (const change of changes) this.addEventListener(change, () => listener());
  }

  /** @param {Base} base @param {Graph} graph @param {string} name */
  open(base, graph, name) {
    this.base = base;
    this.name = name;
    this.past = [];
    this.future = [];
    this.selected = new Set();
    this.#show(graph, null);
    this.report([], []);
    this.#tell("opened");
  }

  /** @param {string} name @param {Base} [base] */
  file(name, base = this.base) {
    this.name = name;
    this.base = base;
    this.cause = null;
    this.#tell("file");
  }

  /** @param {Graph} graph @param {unknown} [cause] */
  commit(graph, cause = null) {
    if (graph === this.graph) return;
    if (cause === null || cause !== this.cause) {
      this.past = [...this.past.slice(1 - MOST_STEPS), this.graph];
    }
    this.future = [];
    this.#show(graph, cause);
  }

  /** The graph as it was before the edits with this cause began. @param {unknown} cause */
  before(cause) {
    return (cause === this.cause && this.past.at(-1)) || this.graph;
  }

  undo() {
    this.#step(this.past, this.future);
  }

  redo() {
    this.#step(this.future, this.past);
  }

  /** @param {Iterable<string>} ids @param {Edge | null} [wire] */
  select(ids, wire = null) {
    this.selected = new Set(ids);
    this.wire = wire;
    this.#tell("selection");
  }

  /** @param {Fault[]} faults @param {Fault[]} warnings */
  report(faults, warnings) {
    this.faults = faults;
    this.warnings = warnings;
    this.#tell("faults");
  }

  /** @param {Graph[]} from @param {Graph[]} to */
  #step(from, to) {
    const graph = from.pop();
    if (!graph) return;
    to.push(this.graph);
    this.#show(graph, null);
  }

  /** @param {Graph} graph @param {unknown} cause */
  #show(graph, cause) {
    const ids = idsOf(graph);
    this.graph = graph;
    this.cause = cause;
    this.selected = new Set([...this.selected].filter((id) => ids.has(id)));
    if (this.wire && !graph.edges.includes(this.wire)) this.wire = null;
    this.#tell("graph");
  }

  /** @param {Change} change */
  #tell(change) {
    this.dispatchEvent(new Event(change));
  }
}

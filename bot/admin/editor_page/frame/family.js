/** Going down to the graph or the run that a node has started, and back up. */

/** @import { Catalogue } from "../graph/catalogue.js" */
/** @import { Drafts } from "../graph/drafts.js" */
/** @import { Files } from "../graph/files.js" */
/** @import { GraphNode } from "../graph/graph.js" */
/** @import { Store } from "../graph/store.js" */
/** @import { Watch } from "../runs/watch.js" */

/** Dispatches `trail`. */
export class Family extends EventTarget {
  /** The graphs that led to the open one, each with its draft's key.
   * @type {{name: string, key: string, label: string}[]} */
  trail = [];
  #store;
  #catalogue;
  #files;
  #drafts;
  #watch;

  /** @param {Store} store @param {Catalogue} catalogue @param {Files} files @param {Drafts} drafts
   * @param {Watch} watch */
  constructor(store, catalogue, files, drafts, watch) {
    super();
    this.#store = store;
    this.#catalogue = catalogue;
    this.#files = files;
    this.#drafts = drafts;
    this.#watch = watch;
    store.on(["opened"], () => this.#leave([]));
  }

  /** Opens the graph that a node runs, if it runs one. @param {GraphNode} node */
  async descend(node) {
    const [child, { base, name }] = [this.#catalogue.childOf(node), this.#store];
    if (!child) return;
    this.#drafts.flush();
    const trail = [
      ...this.trail,
      { name: base.name, key: this.#drafts.keyFor(base.name), label: name },
    ];
    await this.#files.open(child);
    this.#leave(trail);
  }

  async back() {
    const { trail } = this;
    const last = trail.at(-1);
    if (last) await this.#files.open(last.name, last.key);
    this.#leave(trail.slice(0, -1));
  }

  /** Shows a run on its own graph. @param {string} id @param {string} [node] To select. */
  async visit(id, node) {
    await this.#files.open(await this.#watch.graphOf(id));
    await this.#watch.follow(id);
    if (node) this.#store.select([node]);
  }

  /** @param {Family["trail"]} trail */
  #leave(trail) {
    this.trail = trail;
    this.dispatchEvent(new Event("trail"));
  }
}

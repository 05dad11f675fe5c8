/** Unsaved work, kept in the browser: one draft for each graph, and one for a new graph. */

import { toast } from "./dialogs.js";
import { parse } from "./json.js";
import { t } from "./words.js";

/** @import { Graph } from "./graph.js" */
/** @import { Store } from "./store.js" */
/** `stamp` is of the version that the edits began from.
 * @typedef {{name: string, stamp: string, graph: Graph}} Draft */

const PAUSE_MS = 300;

/** @param {string} base */
const keyOf = (base) => `purrcat.draft.${base.toLowerCase()}`;

export class Drafts {
  #store;
  #timer = 0;
  #unkept = false;
  /** Whether this tab has a draft. One that has none leaves another tab's alone. */
  #holding = false;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    store.on(["opened"], () => {
      this.#holding = store.dirty;
    });
    store.on(["graph", "file"], () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.keep(), PAUSE_MS);
    });
    addEventListener("pagehide", () => this.flush());
    addEventListener("beforeunload", (event) => {
      this.flush();
      if (this.#unkept) event.preventDefault();
    });
  }

  /** @param {string} base @returns {Draft | null} */
  of(base) {
    return parse(localStorage.getItem(keyOf(base)) ?? "null");
  }

  /** @param {string} base */
  drop(base) {
    localStorage.removeItem(keyOf(base));
  }

  flush() {
    if (this.#timer) this.keep();
  }

  keep() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const { base, name, graph, dirty } = this.#store;
    try {
      if (dirty)
        localStorage.setItem(keyOf(base.name), JSON.stringify({ name, stamp: base.stamp, graph }));
      else if (this.#holding) this.drop(base.name);
      this.#holding = dirty;
      this.#unkept = false;
    } catch {
      if (!this.#unkept) toast(t("editor.draft_unkept"), "bad");
      this.#unkept = true;
    }
  }
}

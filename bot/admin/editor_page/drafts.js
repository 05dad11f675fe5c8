/** Unsaved work, kept in the browser: one draft for each graph, and one for a new graph.
 * A graph's `env` may hold keys, so it is stored as null, and edits to it last as long as the page. */

import { toast } from "./dialogs.js";
import { parse, pretty } from "./json.js";
import { t } from "./words.js";

/** @import { Graph } from "./graph.js" */
/** @import { Store } from "./store.js" */
/** `stamp` is of the version that the edits began from.
 * @typedef {{name: string, stamp: string, graph: Graph}} Draft */

const PAUSE_MS = 300;

const PREFIX = "purrcat.draft.";

/** @param {string} base */
const keyOf = (base) => PREFIX + base.toLowerCase();

/** @param {string} key */
const isEnv = (key) => key.trim().toLowerCase() === "env";

/** @param {Graph} graph @returns {unknown} */
const envOf = (graph) => Object.entries(graph).find(([key]) => isEnv(key))?.[1];

/** A copy in which an `env`, if there is one, is replaced.
 * @param {Graph} graph @param {unknown} env @returns {Graph} */
function withEnv(graph, env) {
  const entries = Object.entries(graph).map(([key, value]) => [key, isEnv(key) ? env : value]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** A draft's graph, with the saved one's `env` if its own was not kept.
 * @param {Draft} draft @param {Graph} saved */
export const restored = ({ graph }, saved) => withEnv(graph, envOf(graph) ?? envOf(saved));

export class Drafts {
  #store;
  #timer = 0;
  #unkept = false;
  /** Whether this tab has a draft. One that has none leaves another tab's alone. */
  #holding = false;
  /** Each `env` that differs from its file's, by its draft's key. @type {Map<string, unknown>} */
  #edited = new Map();

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    // Earlier versions of this page stored the `env`.
    for (const key of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
      const draft = this.of(key.slice(PREFIX.length));
      if (draft && envOf(draft.graph)) this.#put(key, draft, undefined);
    }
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
      if (this.#unkept || this.#edited.size) event.preventDefault();
    });
  }

  /** @param {string} base @returns {Draft | null} */
  of(base) {
    const draft = parse(localStorage.getItem(keyOf(base)) ?? "null");
    const env = this.#edited.get(keyOf(base));
    return draft && env ? { ...draft, graph: withEnv(draft.graph, env) } : draft;
  }

  /** @param {string} base */
  drop(base) {
    localStorage.removeItem(keyOf(base));
    this.#edited.delete(keyOf(base));
  }

  /** @param {string} key @param {Draft} draft @param {unknown} savedEnv */
  #put(key, draft, savedEnv) {
    const env = envOf(draft.graph);
    if (env && pretty(env) !== pretty(savedEnv)) this.#edited.set(key, env);
    else this.#edited.delete(key);
    localStorage.setItem(key, JSON.stringify({ ...draft, graph: withEnv(draft.graph, null) }));
  }

  flush() {
    if (this.#timer) this.keep();
  }

  keep() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const { base, name, graph, dirty } = this.#store;
    try {
      if (dirty) this.#put(keyOf(base.name), { name, stamp: base.stamp, graph }, envOf(base.graph));
      else if (this.#holding) this.drop(base.name);
      this.#holding = dirty;
      this.#unkept = false;
    } catch {
      if (!this.#unkept) toast(t("editor.draft_unkept"), "bad");
      this.#unkept = true;
    }
  }
}

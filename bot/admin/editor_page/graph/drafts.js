/** Unsaved work, kept in the browser. Each version of a draft is stored under a key of its own and
 * replaces only the version that it came from, so no tab overwrites another's work.
 * A graph's `env` may hold keys, so it is stored as null, and edits to it last as long as the page. */

import { Refusal } from "../base/api.js";
import { toast } from "../base/dialogs.js";
import { parse, pretty } from "../base/json.js";
import { t } from "../base/words.js";

/** @import { Graph } from "./graph.js" */
/** @import { Store } from "./store.js" */
/** `stamp` is of the version that the edits began from.
 * @typedef {{name: string, stamp: string, graph: Graph, at?: number}} Draft */

const PAUSE_MS = 300;

const PREFIX = "purrcat.draft.";

/** The graph that a draft began from, in lower case; blank for a new one. @param {string} key */
export const baseOf = (key) => key.slice(PREFIX.length).split("/")[0];

/** Where a tab remembers which draft of a graph is its own. @param {string} base */
const ownKey = (base) => `purrcat.own.${base.toLowerCase()}`;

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
  /** The stored version of what is open, if it has one. */
  #held = { key: "", name: "", graph: /** @type {Graph | null} */ (null) };
  /** Each `env` that differs from its file's, by its draft's key. @type {Map<string, unknown>} */
  #edited = new Map();

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    // Earlier versions of this page stored the `env`.
    for (const [key, draft] of this.all()) if (envOf(draft.graph)) this.#put(key, draft, undefined);
    store.on(["graph", "file"], () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.keep(), PAUSE_MS);
    });
    // Another tab that began from this tab's draft has moved on from it.
    addEventListener("storage", ({ key, oldValue, newValue }) => {
      if (key === this.#held.key && oldValue && newValue === null)
        localStorage.setItem(key, oldValue);
    });
    addEventListener("pagehide", () => this.flush());
    addEventListener("beforeunload", (event) => {
      this.flush();
      if (this.#unkept || this.#edited.size) event.preventDefault();
    });
  }

  /** By key, the newest first. @returns {Map<string, Draft>} */
  all() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    /** @type {[string, Draft][]} */
    const found = keys.map((key) => {
      const [draft, env] = [parse(localStorage.getItem(key) ?? ""), this.#edited.get(key)];
      return [key, env ? { ...draft, graph: withEnv(draft.graph, env) } : draft];
    });
    return new Map(found.sort(([, a], [, b]) => (b.at ?? 0) - (a.at ?? 0)));
  }

  /** The key of the draft to open a graph with: this tab's own, or else a saved graph's newest.
   * Blank for none. @param {string} base */
  keyFor(base) {
    const own = sessionStorage.getItem(ownKey(base));
    if (own === "" || (own && localStorage.getItem(own))) return own;
    return (base && [...this.all().keys()].find((key) => baseOf(key) === base.toLowerCase())) || "";
  }

  /** Notes which draft the store has just been opened with. @param {string} key Blank for none. */
  hold(key) {
    const { base, name, graph } = this.#store;
    this.#held = { key, name, graph: key ? graph : null };
    sessionStorage.setItem(ownKey(base.name), key);
  }

  /** Deletes the draft of what is open. */
  drop() {
    localStorage.removeItem(this.#held.key);
    this.#edited.delete(this.#held.key);
    this.hold("");
  }

  /** @param {string} key @param {Draft} draft @param {unknown} savedEnv */
  #put(key, draft, savedEnv) {
    localStorage.setItem(key, JSON.stringify({ ...draft, graph: withEnv(draft.graph, null) }));
    const env = envOf(draft.graph);
    if (env && pretty(env) !== pretty(savedEnv)) this.#edited.set(key, env);
  }

  flush() {
    if (this.#timer) this.keep();
  }

  /** Stores what is open, before something else is opened. Refuses if there is no room for it. */
  leave() {
    this.keep();
    if (this.#unkept) throw new Refusal(t("editor.draft_unkept"));
  }

  keep() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const { base, name, graph, dirty } = this.#store;
    const held = this.#held;
    if (dirty ? graph === held.graph && name === held.name : !held.key) {
      this.#unkept = false;
      return;
    }
    const at = Date.now();
    const key = dirty ? `${PREFIX}${base.name.toLowerCase()}/${at}${Math.random()}` : "";
    try {
      if (key) this.#put(key, { name, stamp: base.stamp, graph, at }, envOf(base.graph));
      this.drop();
      this.hold(key);
      this.#unkept = false;
    } catch {
      if (!this.#unkept) toast(t("editor.draft_unkept"), "bad");
      this.#unkept = true;
    }
  }
}

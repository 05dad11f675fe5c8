/** The open graph's runs, and the one that is being watched. */

import { overlook, path } from "../base/api.js";
import { own } from "../base/json.js";

/** @import { Api } from "../base/api.js" */
/** @import { Json } from "../graph/graph.js" */
/** @import { Store } from "../graph/store.js" */
/** @typedef {{text: string, by: string, cleared_by: string}} Earlier */
/** @typedef {{name: string, type: string, description: string, options: string[], required: boolean}} FormField */
/** @typedef {{text: string, context: string, options: string[], number: number, earlier: Earlier | null,
 *   only_options?: boolean, fields?: FormField[], people?: {name: string, identity: string}[], closes?: number | null}} Question */
/** @typedef {{state: string, seconds: number, tokens: number, error?: string, note?: string, retried?: number,
 *   question?: Question, children?: {total: number, done: number, failed: number}}} Standing */
/** @typedef {{id: string, title: string, graph_name: string, state: string, created: number,
 *   parent: {id: string, node: string, index: number} | null}} Listed */
/** @typedef {Listed & {nodes: Record<string, Standing>, outputs: Json, outdated: boolean, attempt: number, starter: string, error: string, skipped_by?: Output[]}} Run */
/** @typedef {{node: string, inputs: Json, outputs: Json, skipped_by?: Output[], children: Listed[], log: {at: number, text: string}[]}} Detail */
/** @typedef {{node: string, port: string}} Output */
/** @typedef {{before: string[], after: string[], again: string[], rewired: boolean}} Mends */

const BUSY_MS = 500;
const IDLE_MS = 2000;

/** Dispatches `run`. Its asking also tells the page whether the service is there. */
export class Watch extends EventTarget {
  /** @type {Listed[]} */
  runs = [];
  /** @type {Run | null} */
  run = null;
  /** Of the selected node. @type {Detail | null} */
  detail = null;
  #id = "";
  #round = 0;
  #timer = 0;
  #detailed = "";
  #api;
  #store;

  /** @param {Api} api @param {Store} store */
  constructor(api, store) {
    super();
    this.#api = api;
    this.#store = store;
    let key = "";
    const resume = () => {
      key = this.#key;
      this.runs = [];
      this.follow(sessionStorage.getItem(key) ?? "");
    };
    store.on(["opened"], resume);
    // A copy has runs of its own.
    store.on(["file"], () => key === this.#key || resume());
    store.on(["selection"], () => this.run && store.node && this.refresh());
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** Where this tab remembers the run that it watches of the open graph. */
  get #key() {
    return `purrcat.run.${this.#store.base.name.toLowerCase()}`;
  }

  /** @param {string} id Blank to watch none. */
  follow(id) {
    this.#id = id;
    sessionStorage.setItem(this.#key, id);
    this.run = this.detail = null;
    this.dispatchEvent(new Event("run"));
    return this.refresh();
  }

  /** @param {string} node @param {string} content @param {number} [question] */
  submit(node, content, question) {
    const body = { node_id: node, content, question, attempt: this.run?.attempt };
    return this.#order(path`/api/tasks/${this.#id}/submit`, body);
  }

  /** Runs a node again.
   * @param {string} node @param {number | undefined} attempt The run's, when this was asked for.
   * @param {"retry" | "rollback" | "mended"} how The last goes on from the nodes that have changed. */
  reset(node, attempt, how) {
    const body = { attempt, retry: how === "retry", mended: how === "mended" };
    return this.#order(path`/api/tasks/${this.#id}/nodes/${node}/reset`, body);
  }

  /** What has been changed around a node since the run began.
   * @param {string} node @returns {Promise<Mends>} */
  mends(node) {
    return this.#api.get(path`/api/tasks/${this.#id}/nodes/${node}/mends`);
  }

  /** @param {string} id A run's. @returns {Promise<string>} */
  async graphOf(id) {
    return (await this.#api.get(path`/api/tasks/${id}/state`)).graph_name;
  }

  /** What the run was started with. @returns {Promise<Json>} */
  async inputs() {
    const entry = this.#store.graph.nodes.find(
      ({ id, type }) => type === "task_input" && own(this.run?.nodes, id),
    );
    return entry
      ? (await this.#api.get(path`/api/tasks/${this.#id}/nodes/${entry.id}`)).inputs
      : {};
  }

  stop() {
    return this.#order(path`/api/tasks/${this.#id}/stop`);
  }

  async refresh() {
    const round = ++this.#round;
    clearTimeout(this.#timer);
    if (document.hidden) return;
    const found = await this.#look().catch((error) => {
      // A remembered run may have been cleared away since.
      if (error.status === 404 && round === this.#round && !this.run) this.#id = "";
      overlook(error);
    });
    if (round !== this.#round) return;
    if (found) {
      ({ runs: this.runs, run: this.run, detail: this.detail, key: this.#detailed } = found);
      this.dispatchEvent(new Event("run"));
    }
    this.#timer = setTimeout(
      () => this.refresh(),
      this.run?.state === "RUNNING" ? BUSY_MS : IDLE_MS,
    );
  }

  /** @param {string} url @param {Json} [body] */
  async #order(url, body) {
    await this.#api.post(url, body);
    this.#detailed = "";
    await this.refresh();
  }

  async #look() {
    const [api, id, node] = [this.#api, this.#id, this.#store.node?.id ?? ""];
    /** @type {[Listed[], Run | null]} */
    const [all, run] = await Promise.all([
      api.get("/api/tasks"),
      id ? api.get(path`/api/tasks/${id}/state`) : null,
    ]);
    const runs = all.filter(
      (each) => each.graph_name.toLowerCase() === this.#store.base.name.toLowerCase(),
    );
    if (!run || !Object.hasOwn(run.nodes, node)) return { runs, run, detail: null, key: "" };
    // Values can be large, so they are asked for again only when something may have changed them.
    const key = JSON.stringify([id, node, run.nodes]);
    const known = key === this.#detailed && this.detail;
    const [values, log, children] = await Promise.all([
      known || api.get(path`/api/tasks/${id}/nodes/${node}`),
      api.get(path`/api/tasks/${id}/log?node=${node}`),
      run.nodes[node].children ? api.get(path`/api/tasks/${id}/nodes/${node}/children`) : [],
    ]);
    return { runs, run, detail: { ...values, node, log, children }, key };
  }
}

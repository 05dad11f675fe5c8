/** Keeps the ports and the faults up to date while a graph is edited. */

import { overlook, path } from "../base/api.js";

/** @import { Api } from "../base/api.js" */
/** @import { Catalogue } from "./catalogue.js" */
/** @import { Store } from "./store.js" */

const PORTS_MS = 120;
const FAULTS_MS = 600;

/** @param {Api} api @param {Store} store @param {Catalogue} catalogue */
export function keepChecking(api, store, catalogue) {
  async function check() {
    const { graph, base } = store;
    if (!graph.nodes.length) return store.report([], []);
    const url = path`/api/graphs/draft/check?name=${base.name}`;
    const found = await api.post(url, graph).catch(overlook);
    if (found && store.graph === graph) store.report(found.faults, found.warnings);
  }

  /** @type {number[]} */
  let timers = [];
  function soon() {
    timers.forEach(clearTimeout);
    timers = [
      setTimeout(() => catalogue.learn(store.graph), PORTS_MS),
      setTimeout(check, FAULTS_MS),
    ];
  }

  store.on(["graph"], soon);
  catalogue.addEventListener("types", soon);
  catalogue.addEventListener("names", soon);
  api.addEventListener("connection", () => api.online && soon());
  // A node of one's own is written in another window.
  addEventListener("focus", () => catalogue.load().catch(overlook));
  return soon;
}

/** Opening, deploying, deleting, importing and exporting. */

import { overlook, path, Refusal } from "../base/api.js";
import { ask, pick, toast } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { pretty } from "../base/json.js";
import { dated, t, unescaped } from "../base/words.js";
import { layOut } from "../canvas/layout.js";
import { shapesOf } from "../canvas/shapes.js";
import { finishTyping, labelled, untaken } from "../forms/fields.js";
import { baseOf, restored } from "./drafts.js";
import { emptyGraph, freeId, idsOf, moved, positionOf } from "./graph.js";

/** @import { Api } from "../base/api.js" */
/** @import { Catalogue } from "./catalogue.js" */
/** @import { Drafts } from "./drafts.js" */
/** @import { Graph } from "./graph.js" */
/** @import { Store } from "./store.js" */

const LARGEST_IMPORT = 32 * 2 ** 20;
const LOOK_MS = 3000;

/** Dispatches `faults` when a deployment is refused for them. */
export class Files extends EventTarget {
  #api;
  #store;
  #catalogue;
  #drafts;
  #deploying = false;
  /** The stamp of the newer version that the person has been told of. */
  #told = "";

  /** @param {Api} api @param {Store} store @param {Catalogue} catalogue @param {Drafts} drafts */
  constructor(api, store, catalogue, drafts) {
    super();
    this.#api = api;
    this.#store = store;
    this.#catalogue = catalogue;
    this.#drafts = drafts;
  }

  async choose() {
    const chosen = await pick(t("editor.open"), this.#choices());
    if (chosen) await this.open(chosen.name, chosen.key);
  }

  /** Notices from now on when the open graph's file changes. */
  async keepUp() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
      if (!document.hidden) await this.catchUp();
    }
  }

  /** Loads a newer version of the file, or tells of it if there are edits to lose. */
  async catchUp() {
    const store = this.#store;
    const { base } = store;
    if (!base.name) return;
    const { name } = base;
    const headers = { "If-None-Match": base.stamp };
    const found = await this.#api
      .send("GET", path`/api/graphs/${name}`, { headers })
      .catch(overlook);
    if (!found?.data || (store.dirty && found.stamp === this.#told)) return;
    const graph = await this.#read(`${name}.json`, JSON.stringify(found.data)).catch(overlook);
    if (!graph || store.base !== base || this.#deploying) return;
    this.#told = found.stamp;
    if (store.dirty || untaken()) return toast(t("editor.fell_behind", { name }), "refused");
    store.commit(graph);
    store.file(name, { name, stamp: found.stamp, graph, bundled: found.bundled });
    toast(t("editor.caught_up", { name }));
  }

  async #choices() {
    this.#drafts.flush();
    /** @type {{name: string, description: string, bundled: boolean, error: string | null}[]} */
    const listed = await this.#api.get("/api/graphs");
    const drafts = this.#drafts.all();
    const choices = listed.map(({ name, description, bundled, error }) => {
      const key = this.#drafts.keyFor(name);
      const tags = [
        drafts.delete(key) && t("editor.unsaved"),
        error && t("editor.faulty"),
        bundled && t("editor.bundled"),
      ];
      return {
        label: name,
        note: description,
        tag: tags.find(Boolean) || "",
        value: { name, key },
      };
    });
    // New graphs, other tabs' edits, and edits to a graph that has been deleted.
    const others = [...drafts].map(([key, { name, graph, at = Date.now() }]) => ({
      label: name || t("editor.untitled"),
      note: t("editor.draft_about", { count: graph.nodes.length, when: dated(at) }),
      tag: t("editor.unsaved"),
      value: {
        name: listed.find((each) => each.name.toLowerCase() === baseOf(key))?.name ?? baseOf(key),
        key,
      },
    }));
    return [...others, ...choices];
  }

  /** @param {string} name Blank for a new graph.
   * @param {string} [wanted] Its draft's key, or blank for none. By default, the one that suits. */
  async open(name, wanted) {
    this.#drafts.flush();
    const key = wanted ?? this.#drafts.keyFor(name);
    const draft = this.#drafts.all().get(key);
    const saved = await this.#fetch(name).catch((error) => {
      // A draft outlives its file, and a file that can no longer be read.
      if (!draft || !(error instanceof Refusal)) throw error;
      return { name, stamp: draft.stamp, graph: emptyGraph() };
    });
    if (draft) await this.#catalogue.learn(draft.graph);
    this.#drafts.leave();
    if (draft)
      this.#store.open({ ...saved, stamp: draft.stamp }, restored(draft, saved.graph), draft.name);
    else this.#store.open(saved, saved.graph, name);
    this.#drafts.hold(draft ? key : "");
    if (draft) toast(t("editor.draft_restored"));
    else if (!name && [...this.#drafts.all().keys()].some((each) => !baseOf(each)))
      toast(t("editor.drafts_kept"));
  }

  async remove() {
    const { name } = this.#store.base;
    const act = async () => {
      this.#drafts.leave();
      const { data } = await this.#api.send("DELETE", path`/api/graphs/${name}`);
      this.#catalogue.loadNames().catch(overlook);
      // A bundled graph of that name is in use again.
      await this.open(name, "").catch(() => this.open("", ""));
      toast(unescaped(data.message).replaceAll("`", ""), "kept");
    };
    const answer = { label: t("editor.delete"), look: "danger", act };
    await ask(t("editor.delete_graph"), [h("p", {}, t("editor.delete_about", { name }))], [answer]);
  }

  async discard() {
    const { name } = this.#store.base;
    const answer = { label: t("editor.discard"), look: "danger", act: () => this.#reload(name) };
    await ask(t("editor.discard"), [h("p", {}, t("editor.discard_about"))], [answer]);
  }

  /** @param {File} file */
  async import(file) {
    if (file.size > LARGEST_IMPORT) throw new Refusal(t("editor.too_large", { file: file.name }));
    const graph = await this.#read(file.name, file);
    this.#drafts.leave();
    const name =
      typeof graph.name === "string" && graph.name ? graph.name : file.name.replace(/\.json$/i, "");
    this.#store.open({ name: "", stamp: "", graph: emptyGraph() }, graph, name);
    this.#drafts.hold("");
  }

  async export() {
    await finishTyping();
    const { graph, name } = this.#store;
    const href = URL.createObjectURL(
      new Blob([`${pretty(graph)}\n`], { type: "application/json" }),
    );
    h("a", { href, download: `${name || "graph"}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }

  /** Whether the graph was saved. */
  async deploy() {
    if (this.#deploying) return false;
    this.#deploying = true;
    try {
      await finishTyping();
      return (
        (await this.#named()) && (await this.#mayReplaceBundled()) && (await this.#saveOrAsk())
      );
    } catch (error) {
      if (!(error instanceof Refusal && error.faults.length)) throw error;
      this.#store.report(error.faults, []);
      this.dispatchEvent(new Event("faults"));
      toast(t("editor.not_deployed", { count: error.faults.length }), "refused");
      return false;
    } finally {
      this.#deploying = false;
    }
  }

  async #named() {
    if (this.#store.name) return true;
    const box = h("input", { required: true, spellcheck: false });
    const answer = { label: t("editor.deploy"), act: () => this.#store.file(box.value.trim()) };
    await ask(
      t("editor.deploy"),
      [labelled(t("editor.graph_name"), box, t("editor.graph_name_about"))],
      [answer],
    );
    return !!this.#store.name;
  }

  /** A bundled graph is replaced only on request. The usual answer gives the work a new name. */
  async #mayReplaceBundled() {
    const store = this.#store;
    const { name, bundled } = store.base;
    if (!bundled || store.renamed) return true;
    const { faults } = await this.#api.post(
      path`/api/graphs/draft/check?name=${name}`,
      store.graph,
    );
    if (faults.length) throw new Refusal("", 400, faults);
    const box = h("input", {
      required: true,
      spellcheck: false,
      value: t("editor.copy_of", { name }),
    });
    const answer = await ask(
      t("editor.deploy"),
      [h("p", {}, t("editor.is_bundled", { name })), labelled(t("editor.graph_name"), box)],
      [
        { label: t("editor.save_copy"), act: () => store.file(box.value.trim()) },
        { label: t("editor.replace_bundled", { name }), look: "" },
      ],
    );
    return answer >= 0;
  }

  async #saveOrAsk() {
    const { name, base } = this.#store;
    const same = !this.#store.renamed;
    try {
      await this.#save(same ? { "If-Match": base.stamp } : { "If-None-Match": "*" });
      return true;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 409)) throw error;
    }
    const overwrite = { label: t("editor.overwrite"), look: "danger" };
    const theirs = { label: t("editor.load_theirs"), look: "", act: () => this.#reload(name) };
    const why = same ? t("editor.changed_meanwhile", { name }) : t("editor.name_taken", { name });
    const answer = await ask(
      t("editor.overwrite_title"),
      [h("p", {}, why)],
      same ? [overwrite, theirs] : [overwrite],
    );
    if (answer === 0) await this.#save({});
    return answer === 0;
  }

  /** @param {Record<string, string>} headers */
  async #save(headers) {
    const store = this.#store;
    const { name, base } = store;
    if (name !== base.name && store.graph.name !== name) store.commit({ ...store.graph, name });
    const { graph } = store;
    const { data, stamp } = await this.#api.send("POST", path`/api/graphs/${name}`, {
      body: pretty(graph),
      headers,
    });
    if (store.base === base) {
      this.#drafts.drop();
      store.file(data.name, { name: data.name, stamp, graph });
    }
    this.#catalogue.loadNames().catch(overlook);
    toast(t("editor.deployed", { name: data.name }), "good");
  }

  /** @param {string} name */
  async #reload(name) {
    const saved = await this.#fetch(name);
    this.#drafts.drop();
    this.#store.open(saved, saved.graph, name);
  }

  /** @param {string} name */
  async #fetch(name) {
    if (!name) return { name, stamp: "", graph: emptyGraph() };
    const { data, stamp, bundled } = await this.#api.send("GET", path`/api/graphs/${name}`);
    return { name, stamp, bundled, graph: await this.#read(`${name}.json`, JSON.stringify(data)) };
  }

  /** The service reads it, in whatever encoding, and says what is wrong with it. Each node then
   * gets an id of its own and a place. @param {string} file @param {BodyInit} body */
  async #read(file, body) {
    /** @type {Graph} */
    const graph = (
      await this.#api.send("POST", path`/api/graphs/draft/read?file=${file}`, { body })
    ).data;
    const [taken, seen] = [idsOf(graph), new Set()];
    for (const node of graph.nodes) {
      const { id } = node;
      if (seen.has(id)) {
        node.id = freeId(id, taken);
        toast(t("editor.id_repeated", { id, to: node.id }), "bad");
      }
      seen.add(id);
    }
    await this.#catalogue.learn(graph);
    const spots = new Set(graph.nodes.map((node) => pretty(positionOf(node))));
    const heaped = spots.size === 1 && graph.nodes.length > 1;
    return heaped || spots.has("null")
      ? moved(graph, layOut(graph, shapesOf(graph, this.#catalogue)))
      : graph;
  }
}

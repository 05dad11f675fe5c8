/** Retrying and rolling back, with what has been mended since the run began. */

import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { own } from "../base/json.js";
import { listed, t, timed } from "../base/words.js";

/** @import { Canvas } from "../canvas/canvas.js" */
/** @import { Files } from "../graph/files.js" */
/** @import { Json } from "../graph/graph.js" */
/** @import { Store } from "../graph/store.js" */
/** @import { Mends, Watch } from "./watch.js" */

export class Repairs {
  /** The latest retry, so that a second failure can be told from the first. */
  #last = { run: "", node: "", attempt: 0, error: "", at: 0 };
  #store;
  #titleOf;
  #watch;
  #files;
  #launch;

  /** @param {Store} store @param {Canvas} canvas @param {Watch} watch @param {Files} files
   * @param {(inputs: Json) => unknown} launch */
  constructor(store, canvas, watch, files, launch) {
    this.#store = store;
    this.#titleOf = canvas.titleOf;
    this.#watch = watch;
    this.#files = files;
    this.#launch = launch;
  }

  /** Whether a repair deploys first. Edits under another name are no part of the run's graph. */
  get deploys() {
    return this.#store.dirty && !this.#store.renamed;
  }

  /** What to say of a node that failed, or whose items did, if it has just been retried.
   * @param {string} node */
  remarkOn(node) {
    const [{ run }, last] = [this.#watch, this.#last];
    if (run?.id !== last.run || node !== last.node || run.attempt !== last.attempt + 1) return "";
    const when = timed(last.at);
    const { state, error, children } = own(run.nodes, node);
    if (state === "COMPLETED")
      return t("editor.items_failed_again", { when, count: children.failed });
    const same = error === last.error;
    return same ? t("editor.failed_alike", { when }) : t("editor.failed_again", { when });
  }

  async runAgain() {
    await this.#launch(await this.#watch.inputs());
  }

  /** @param {string} node */
  async retry(node) {
    const { run } = this.#watch;
    if (!run || !(await this.#deployed())) return;
    const mends = await this.#watch.mends(node);
    /** @param {boolean} mended */
    const again = (mended) => {
      const { error } = own(run.nodes, node);
      this.#last = { run: run.id, node, attempt: run.attempt, error, at: Date.now() };
      return this.#watch.reset(node, run.attempt, mended ? "mended" : "retry");
    };
    if (!mends.rewired && !mends.before.length) return again(false);
    const only = {
      label: t("editor.retry_only", { node: this.#titleOf(node) }),
      look: "",
      act: () => again(false),
    };
    await this.#offer(t("editor.retry"), node, mends, () => again(true), [only]);
  }

  /** @param {string} node */
  async rollBack(node) {
    const watch = this.#watch;
    const attempt = watch.run?.attempt;
    const mends = await watch.mends(node);
    const edited = this.deploys || (!mends.rewired && mends.before.length + mends.after.length > 0);
    const plain = {
      label: t("editor.roll_back"),
      look: edited ? "" : "primary",
      act: () => watch.reset(node, attempt, "rollback"),
    };
    const answer = await ask(
      t("editor.roll_back"),
      [
        h("p", {}, t("editor.roll_back_about", { node: this.#titleOf(node) })),
        (edited || watch.run?.outdated) &&
          h("p", { class: "fault mild" }, t("editor.roll_back_version")),
      ],
      edited ? [{ label: t("editor.with_changes") }, plain] : [plain],
    );
    if (!edited || answer !== 0 || !(await this.#deployed())) return;
    const [now, act] = [await watch.mends(node), () => watch.reset(node, attempt, "mended")];
    await (now.rewired || now.before.length
      ? this.#offer(t("editor.roll_back"), node, now, act, [])
      : act());
  }

  /** Offers the way to use changes that lie before a node: to run on from them, or a new run.
   * @param {string} title @param {string} id @param {Mends} mends @param {() => unknown} act
   * @param {import("../base/dialogs.js").Answer[]} others */
  async #offer(title, id, { before, again, rewired }, act, others) {
    const [node, nodes] = [this.#titleOf(id), listed(before.map(this.#titleOf))];
    if (rewired) {
      const why = h("p", {}, t("editor.rewired", { node }));
      if ((await ask(title, [why], [{ label: t("editor.new_run") }, ...others])) === 0)
        await this.runAgain();
      return;
    }
    const done = again.filter((each) => own(this.#watch.run?.nodes, each)?.state === "COMPLETED");
    const repeats = t("editor.repeats", { nodes: listed(done.map(this.#titleOf)) });
    await ask(
      title,
      [
        h("p", {}, t("editor.mended_before", { nodes, node })),
        done.length > 0 && h("p", { class: "fault mild" }, repeats),
      ],
      [{ label: t("editor.run_on", { nodes }), act }, ...others],
    );
  }

  /** Whether the run can go on. If the edits became a copy, a run of that is offered instead. */
  async #deployed() {
    if (!this.deploys) return true;
    const [{ name }, inputs] = [this.#store.base, await this.#watch.inputs()];
    if (!(await this.#files.deploy())) return false;
    if (this.#store.base.name.toLowerCase() === name.toLowerCase()) return true;
    await this.#launch(inputs);
    return false;
  }
}

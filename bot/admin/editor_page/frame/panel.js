/** The side panel and its two tabs. */

import { h } from "../base/dom.js";
import { t } from "../base/words.js";

/** @import { Watch } from "../runs/watch.js" */

const TAB = "purrcat.tab";

export class Panel {
  #views;
  #tabs;

  /** @param {HTMLElement} edit @param {HTMLElement} run @param {Watch} watch */
  constructor(edit, run, watch) {
    this.#views = {
      edit: h("div", { class: "view", role: "tabpanel", tabIndex: -1 }, edit),
      run: h("div", { class: "view", role: "tabpanel", tabIndex: -1 }, run),
    };
    this.#tabs = {
      edit: h("button", { role: "tab", onclick: () => this.show("edit") }, t("editor.tab_edit")),
      run: h("button", { role: "tab", onclick: () => this.show("run") }, t("editor.tab_runs")),
    };
    const tabs = h("div", { class: "tabs", role: "tablist" }, ...Object.values(this.#tabs));
    const named = { class: "panel", "aria-label": t("editor.panel") };
    this.element = h("aside", named, tabs, ...Object.values(this.#views));
    this.show(sessionStorage.getItem(TAB) === "run" ? "run" : "edit");
    watch.addEventListener("run", () => {
      this.#tabs.run.classList.toggle(
        "calling",
        watch.runs.some((each) => each.state === "WAITING"),
      );
    });
  }

  /** @param {"edit" | "run"} tab */
  show(tab) {
    sessionStorage.setItem(TAB, tab);
    for (const each of /** @type {const} */ (["edit", "run"])) {
      this.#views[each].hidden = each !== tab;
      this.#tabs[each].ariaSelected = String(each === tab);
    }
  }

  focus() {
    const view = this.#views.edit.hidden ? this.#views.run : this.#views.edit;
    /** @type {HTMLElement | null} */
    const first = view.querySelector("input, textarea, select") ?? view.querySelector("button");
    first?.focus();
  }
}

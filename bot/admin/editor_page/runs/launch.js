/** Asking for a run's inputs, and starting it. */

import { ask } from "../base/dialogs.js";
import { h, Slot } from "../base/dom.js";
import { asNumber } from "../base/json.js";
import { t } from "../base/words.js";
import { control, converted, fieldType, labelled } from "../forms/fields.js";
import { inputsOf } from "../graph/graph.js";

/** @import { Api } from "../base/api.js" */
/** @import { Files } from "../graph/files.js" */
/** @import { Panel } from "../frame/panel.js" */
/** @import { Store } from "../graph/store.js" */
/** @import { Watch } from "./watch.js" */

/** @param {unknown} value @param {string} type A field's. */
function fits(value, type) {
  if (type === "number") return !Number.isNaN(asNumber(value));
  return type === "textarea" || typeof value === (type === "json" ? "object" : type);
}

/** Gives the function that asks, which may be given values to begin with.
 * @param {Api} api @param {Store} store @param {Files} files @param {Watch} watch @param {Panel} panel */
export function launcher(api, store, files, watch, panel) {
  /** What was typed last time, since a graph is tried again and again. @type {Map<string, unknown>} */
  const typed = new Map();
  store.on(["opened"], () => typed.clear());

  /** @param {Promise<unknown>} fresh */
  async function start(fresh) {
    await fresh;
    if ((store.dirty || !store.base.name) && !(await files.deploy())) return;
    const names = [...inputsOf(store.graph).keys()];
    const inputs = Object.fromEntries(names.map((name) => [name, typed.get(name)]));
    const { task_id } = await api.post("/api/tasks/run", { graph_name: store.base.name, inputs });
    store.select([]);
    panel.show("run");
    await watch.follow(task_id);
  }

  /** @param {[string, import("../graph/graph.js").Json]} input */
  function field([name, entry]) {
    const type = fieldType(entry.type);
    // The input may have had another type when this was typed.
    const value = converted(typed.get(name), entry.type);
    if (value !== undefined && fits(value, type)) typed.set(name, value);
    else typed.delete(name);
    if (type === "boolean" && !typed.has(name)) typed.set(name, entry.default ?? false);
    const box = control({ name, type, default: entry.default }, typed.get(name), (value) =>
      typed.set(name, value),
    );
    const needed = entry.required !== false && (entry.default ?? null) === null;
    box.toggleAttribute("required", needed && type !== "boolean");
    return labelled(name, box, entry.description);
  }

  // It always asks, and at once: a stray key must not deploy or run anything.
  return async (/** @type {import("../graph/graph.js").Json} */ given = {}) => {
    for (const [name, value] of Object.entries(given)) typed.set(name, value);
    const fields = new Slot();
    const show = () => {
      const inputs = [...inputsOf(store.graph)];
      const old = fields.element.firstChild;
      fields.show(inputs, () => [
        ...inputs.map(field),
        inputs.length > 0 && h("small", {}, t("editor.enter_starts")),
      ]);
      if (fields.element.firstChild !== old) fields.element.querySelector("textarea")?.focus();
    };
    show();
    const fresh = files.catchUp().then(show);
    const unsaved = store.dirty || !store.base.name;
    const label = unsaved ? t("editor.deploy_and_run") : t("editor.start");
    await ask(
      t("editor.run_graph", { name: store.name || t("editor.untitled") }),
      [unsaved && h("p", { class: "fault mild" }, t("editor.deploys_first")), fields.element],
      [{ label, act: () => start(fresh) }],
    );
  };
}

/** Asking for a run's inputs, and starting it. */

import { ask } from "./dialogs.js";
import { control, labelled } from "./fields.js";
import { inputsOf } from "./graph.js";
import { t } from "./words.js";

/** @import { Api } from "./api.js" */
/** @import { Files } from "./files.js" */
/** @import { Panel } from "./panel.js" */
/** @import { Store } from "./store.js" */
/** @import { Watch } from "./watch.js" */

/** @type {[RegExp, string][]} */
const CONTROLS = [
  [/^(number|float|int(eger)?)$/i, "number"],
  [/^bool(ean)?$/i, "boolean"],
  [/^(array|list|object|dict)$/i, "json"],
];

/** @param {Api} api @param {Store} store @param {Files} files @param {Watch} watch @param {Panel} panel */
export function launcher(api, store, files, watch, panel) {
  /** What was typed last time, since a graph is tried again and again. @type {Map<string, unknown>} */
  const typed = new Map();
  store.on(["opened"], () => typed.clear());

  /** @param {string[]} names */
  async function start(names) {
    const inputs = Object.fromEntries(names.map((name) => [name, typed.get(name)]));
    const { task_id } = await api.post("/api/tasks/run", { graph_name: store.base.name, inputs });
    store.select([]);
    panel.show("run");
    await watch.follow(task_id);
  }

  return async () => {
    if ((store.dirty || !store.base.name) && !(await files.deploy())) return;
    const inputs = inputsOf(store.graph);
    const fields = [...inputs].map(([name, entry]) => {
      const type = CONTROLS.find(([kind]) => kind.test(entry.type))?.[1] ?? "textarea";
      if (type === "boolean" && !typed.has(name)) typed.set(name, entry.default ?? false);
      const box = control({ name, type, default: entry.default }, typed.get(name), (value) =>
        typed.set(name, value),
      );
      const needed = entry.required !== false && (entry.default ?? null) === null;
      box.toggleAttribute("required", needed && type !== "boolean");
      return labelled(name, box, entry.description);
    });
    const answer = { label: t("editor.start"), act: () => start([...inputs.keys()]) };
    await (fields.length
      ? ask(t("editor.run_graph", { name: store.base.name }), fields, [answer])
      : answer.act());
  };
}

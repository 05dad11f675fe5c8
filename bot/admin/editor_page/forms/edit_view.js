/** The side panel's first tab: the selection's faults, its form and its wires. */

import { toast } from "../base/dialogs.js";
import { button, h, Slot } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { local, t, unescaped } from "../base/words.js";
import { emblem } from "../canvas/looks.js";
import { idsOf, keyOf } from "../graph/graph.js";
import { untaken } from "./fields.js";
import { graphForm } from "./graph_form.js";
import { nodeForm, wireRows } from "./node_form.js";

/** @import { Fault } from "../base/api.js" */
/** @import { Canvas } from "../canvas/canvas.js" */
/** @import { Catalogue } from "../graph/catalogue.js" */
/** @import { Editing } from "../canvas/editing.js" */
/** @import { Store } from "../graph/store.js" */

const MOST_FAULTS = 50;

/** @param {Store} store @param {Catalogue} catalogue @param {Canvas} canvas @param {Editing} editing
 * @param {import("../frame/family.js").Family} family */
export function editView(store, catalogue, canvas, editing, family) {
  const [head, faults, form, wires] = [new Slot(), new Slot(), new Slot(), new Slot()];
  const wireButton = () => button(t("editor.add_wire"), () => editing.wire(), "dashed");
  /** Goes up when the form's values were changed by something else than the form. */
  let version = 0;
  let updateForm = () => {};

  function heading() {
    const { node, selected, wire } = store;
    const schema = catalogue.types.get(node?.type ?? "");
    let title = wire ? t("editor.wire") : t("editor.graph");
    if (selected.size > 1) title = t("editor.selected", { count: selected.size });
    if (node) title = schema ? local(schema, "name") : node.type;
    const copy =
      selected.size > 0 && iconButton("copy", t("editor.duplicate"), () => editing.duplicate());
    const remove =
      (copy || wire) && iconButton("trash", t("editor.delete"), () => editing.remove());
    const about = wire
      ? `${canvas.titleOf(wire.source)} › ${wire.sourceHandle} → ${canvas.titleOf(wire.target)} › ${wire.targetHandle}`
      : local(schema ?? {}, "description");
    return [
      h("div", { class: "row" }, node && emblem(node.type), h("h2", {}, title), copy, remove),
      about && h("p", { class: "hint" }, about),
    ];
  }

  /** @param {Fault} fault @param {string} look */
  function remark({ node, message }, look) {
    const shape = !store.node && canvas.shapes.get(node ?? "");
    if (!shape) return h("p", { class: look }, unescaped(message));
    const go = { class: look, onclick: () => canvas.goTo(shape.node.id) };
    return h("button", go, h("b", {}, shape.face.title), unescaped(message));
  }

  function sweeper() {
    const { graph } = store;
    const ids = idsOf(graph);
    /** @param {import("../graph/graph.js").Edge} edge */
    const held = (edge) => ids.has(edge.source) && ids.has(edge.target);
    const sweep = () => store.commit({ ...store.graph, edges: store.graph.edges.filter(held) });
    return !graph.edges.every(held) && button(t("editor.remove_loose"), sweep);
  }

  function show() {
    const { node, selected, wire, graph } = store;
    const whole = !selected.size && !wire;
    const subject = [node?.id, selected.size, wire && keyOf(wire), version];
    const [grave, mild] = [store.faults, store.warnings].map((all) =>
      all.filter((each) => whole || each.node === node?.id).slice(0, MOST_FAULTS),
    );
    const joined = graph.edges.filter(
      (edge) => edge.source === node?.id || edge.target === node?.id,
    );
    head.show(subject, heading);
    faults.show([subject, grave, mild], () => [
      ...grave.map((each) => remark(each, "fault")),
      whole && sweeper(),
      ...mild.map((each) => remark(each, "fault mild")),
    ]);
    form.show(subject, () => {
      if (untaken()) toast(untaken(), "bad");
      if (!node) return whole ? graphForm(store) : [];
      const { content, update } = nodeForm(store, catalogue, family, node, canvas.titleOf);
      updateForm = update;
      return content;
    });
    if (node) updateForm();
    wires.show([subject, joined.map(keyOf)], () => {
      if (!node) return [];
      const rows = wireRows(store, node.id, canvas.titleOf, () =>
        wires.element.querySelector("button")?.focus(),
      );
      return [h("h3", {}, t("editor.wires")), h("div", { class: "rows" }, ...rows, wireButton())];
    });
  }

  function refresh() {
    version++;
    show();
  }

  // An edit with a cause is typing or moving, and neither makes the form stale.
  store.on(["graph"], () => (store.cause === null ? refresh() : show()));
  store.on(["selection", "faults"], show);
  store.on(["selection"], () => head.element.closest(".view")?.scrollTo(0, 0));
  catalogue.addEventListener("types", refresh);
  catalogue.addEventListener("ports", show);
  // Not under someone's fingers.
  catalogue.addEventListener("names", () =>
    form.element.matches(":focus-within") || untaken() ? show() : refresh(),
  );
  addEventListener("beforeunload", (event) => untaken() && event.preventDefault());
  return h("div", { class: "slot" }, head.element, faults.element, form.element, wires.element);
}

/** The form for one node, made from its schema. */

import { h } from "./dom.js";
import { control, labelled, labelOf, objectTo } from "./fields.js";
import { configOf, idsOf, renamed, titleOf, withNode } from "./graph.js";
import { iconButton } from "./icons.js";
import { own, withKey } from "./json.js";
import { listOf, namesIn, reconfigured } from "./ports.js";
import { local, t } from "./words.js";

/** @import { Field, Schema } from "./catalogue.js" */
/** @import { GraphNode } from "./graph.js" */
/** @import { Store } from "./store.js" */

const LONGEST_ID = 200;

/** @param {Store} store @param {GraphNode} node @param {Schema | undefined} schema */
export function nodeForm(store, node, schema) {
  const { id } = node;
  /** @param {string} what @param {(node: GraphNode) => GraphNode} edit */
  const change = (what, edit) =>
    store.commit(withNode(store.graph, id, edit), `form ${id} ${what}`);
  /** @param {Field} field */
  const setting = (field) => {
    const key = field.name;
    const made = control(field, own(configOf(node), key), (value, part) => {
      // From where the typing began, so that a name's wires follow it through every letter.
      const cause = `form ${id} config ${key} ${part}`;
      store.commit(reconfigured(store.before(cause), id, schema, key, value), cause);
    });
    const port = schema?.inputs.find((each) => each.name === key);
    const about = local(field, "description") || local(port ?? {}, "description");
    const whole = labelled(labelOf(field), made, about);
    // The card and the wires call it by its port's name.
    if (port) whole.firstElementChild?.append(h("code", {}, key));
    const valued =
      listOf(schema, "inputs") === key && field.item_schema?.some((each) => each.name === "value");
    const notes = [...(valued ? namesIn(own(configOf(node), key)) : [key])].flatMap(sources);
    whole.classList.toggle("overridden", !valued && !field.joins && notes.length > 0);
    made.before(...notes);
    return whole;
  };
  /** @param {string} port */
  const sources = (port) =>
    store.graph.edges
      .filter((edge) => edge.target === id && edge.targetHandle === port)
      .map(({ source, sourceHandle }) => {
        const from = store.graph.nodes.find((each) => each.id === source);
        const where = `${from ? titleOf(from) : source} › ${sourceHandle}`;
        return h("p", { class: "source" }, t("editor.comes_from", { port, source: where }));
      });
  const fields = schema?.config ?? [];
  // An input with no wire takes the configuration's value of its name, listed or not.
  const presets = (schema?.inputs ?? [])
    .filter(
      ({ name, dynamic_rules }) => !dynamic_rules && !fields.some((each) => each.name === name),
    )
    .filter(({ name, alias }) => !alias || own(configOf(node), name) !== undefined)
    .map((port) => ({
      ...port,
      type: ["array", "object"].includes(port.type) ? "json" : "string",
    }));
  const naming = { name: "name", type: "string", default: titleOf({ ...node, name: "" }) };
  const name = control(naming, node.name, (value) =>
    change("name", (now) => withKey(now, "name", value)),
  );
  const more = [
    ...presets.map(setting),
    labelled(t("editor.id"), idBox(store, id), t("editor.id_about")),
  ];
  return [
    labelled(t("editor.name"), name),
    ...fields.map(setting),
    h("details", {}, h("summary", {}, t("editor.more")), h("div", { class: "slot" }, ...more)),
  ];
}

/** @param {Store} store @param {string} id */
function idBox(store, id) {
  const box = h("input", { value: id, maxLength: LONGEST_ID, spellcheck: false });
  box.addEventListener("change", () => {
    const to = box.value.trim();
    if (to === id) return objectTo(box, "");
    if (!to || idsOf(store.graph).has(to)) return objectTo(box, t("editor.id_taken"));
    // Later, since this rebuilds the form while the box is losing the focus.
    setTimeout(() => {
      if (!idsOf(store.graph).has(id)) return;
      const stayed = store.selected.has(id);
      store.commit(renamed(store.graph, id, to));
      if (stayed) store.select([to]);
    });
  });
  return box;
}

/** A node's wires, which the keyboard can remove here.
 * @param {Store} store @param {string} id @param {() => void} removed */
export function wireRows(store, id, removed) {
  const titles = new Map(store.graph.nodes.map((node) => [node.id, titleOf(node)]));
  /** @param {string} node @param {string} port */
  const end = (node, port) =>
    node === id ? h("b", {}, port) : `${titles.get(node) ?? node} › ${port}`;
  return store.graph.edges
    .filter((edge) => edge.source === id || edge.target === id)
    .map((edge) => {
      const cut = () => {
        store.commit({ ...store.graph, edges: store.graph.edges.filter((each) => each !== edge) });
        removed();
      };
      const words = h(
        "span",
        {},
        end(edge.source, edge.sourceHandle),
        " → ",
        end(edge.target, edge.targetHandle),
      );
      return h(
        "div",
        { class: "row link" },
        words,
        iconButton("close", t("editor.remove_wire"), cut),
      );
    });
}

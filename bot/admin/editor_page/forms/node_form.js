/** The form for one node, made from its schema. */

import { button, fill, h, Slot } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { asText, own, withKey } from "../base/json.js";
import { local, t } from "../base/words.js";
import { ON_ERROR, TRIGGER } from "../canvas/shapes.js";
import { graphField } from "../graph/catalogue.js";
import { configOf, idsOf, renamed, withNode } from "../graph/graph.js";
import { listOf, namesIn, reconfigured } from "../graph/ports.js";
import { givenName, titleOf } from "../graph/titles.js";
import { control, fieldType, labelled, labelOf, objectTo } from "./fields.js";

/** @import { Catalogue, Field } from "../graph/catalogue.js" */
/** @import { Family } from "../frame/family.js" */
/** @import { GraphNode } from "../graph/graph.js" */
/** @import { Store } from "../graph/store.js" */

const LONGEST_ID = 200;

/** Gives the form, and what brings the part about a child graph up to date.
 * @param {Store} store @param {Catalogue} catalogue @param {Family} family @param {GraphNode} node
 * @param {(id: string) => string} title Any node's. */
export function nodeForm(store, catalogue, family, node, title) {
  const { id } = node;
  const schema = catalogue.types.get(node.type);
  const now = () => store.graph.nodes.find((each) => each.id === id) ?? node;
  /** @param {Field} field */
  const setting = (field) => {
    const key = field.name;
    const shown =
      key === graphField(schema)
        ? {
            ...field,
            type: "select",
            options: Object.keys(catalogue.names.graphs).map((name) => ({
              label: name,
              value: name,
            })),
          }
        : field;
    const made = control(shown, own(configOf(now()), key), (value, part) => {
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
    const ports = valued ? [...namesIn(own(configOf(node), key))] : [key];
    const notes = ports.flatMap((each) => sources(each, field.joins));
    whole.classList.toggle("overridden", !valued && !field.joins && notes.length > 0);
    made.before(...notes);
    // The panel widens, over the canvas, only for a node whose chief setting is code.
    made.classList.toggle("wide", !!field.code && field === schema?.config[0]);
    if (made instanceof HTMLInputElement) suggest(made, key, () => namesFor(key, now(), catalogue));
    return whole;
  };
  /** @param {string} port @param {boolean} joins Whether the wire adds to the value. */
  const sources = (port, joins) =>
    store.graph.edges
      .filter((edge) => edge.target === id && edge.targetHandle === port)
      .map(({ source, sourceHandle }) => {
        const words = { port, source: `${title(source)} › ${sourceHandle}` };
        return h(
          "p",
          { class: "source" },
          joins ? t("editor.followed_by", words) : t("editor.comes_from", words),
        );
      });
  const fields = schema?.config ?? [];
  /** @param {string} name */
  const isField = (name) => fields.some((each) => each.name === name);
  const child = new Slot();
  const update = () => {
    const name = catalogue.childOf(now());
    const ports = (name && catalogue.portsOf(now())?.inputs) || [];
    const passed = ports.filter((port) => port.name !== TRIGGER && !isField(port.name));
    child.show([name, passed], () => [
      name && button(t("editor.open_child", { name }), () => family.descend(now())),
      ...passed.map((port) =>
        setting({
          name: port.name,
          type: fieldType(asText(port.type)),
          description: t("editor.child_input", { name }),
        }),
      ),
    ]);
  };
  // An input with no wire takes the configuration's value of its name, listed or not.
  const presets = (schema?.inputs ?? [])
    .filter(({ name, dynamic_rules }) => !dynamic_rules && !isField(name))
    .filter(({ name, alias }) => !alias || own(configOf(node), name) !== undefined)
    .map((port) => ({
      ...port,
      type: ["array", "object"].includes(port.type) ? "json" : "string",
    }));
  const naming = { name: "name", type: "string", default: titleOf({ ...node, name: "" }, schema) };
  const name = control(naming, node.name && givenName(node, schema), (value) =>
    store.commit(
      withNode(store.graph, id, (each) => withKey(each, "name", value)),
      `form ${id} name`,
    ),
  );
  const common = fields.filter((field) => field.common);
  const content = [
    labelled(t("editor.name"), name),
    ...fields
      .filter((field) => !field.common)
      .flatMap((field) => [setting(field), field.name === graphField(schema) && child.element]),
    common.length > 0 &&
      section(
        t("editor.if_it_fails"),
        [...common.map(setting), h("p", { class: "hint" }, t("editor.if_it_fails_about"))],
        common.some((field) => own(configOf(node), field.name) !== undefined),
      ),
    section(t("editor.more"), [
      ...presets.map(setting),
      labelled(t("editor.id"), idBox(store, id), t("editor.id_about")),
    ]),
  ];
  return { content, update };
}

/** @param {string} title @param {HTMLElement[]} content */
function section(title, content, open = false) {
  return h("details", { open }, h("summary", {}, title), h("div", { class: "slot" }, ...content));
}

/** What a field of this name may hold. @param {string} key @param {GraphNode} node @param {Catalogue} catalogue
 * @returns {string[]} */
function namesFor(key, node, catalogue) {
  const { models, servers } = catalogue.names;
  const outputs = catalogue.portsOf(node)?.outputs.map((port) => port.name) ?? [];
  const server = asText(configOf(node).server).trim().toLowerCase();
  const names = {
    model: models,
    server: Object.keys(servers),
    tool: Object.entries(servers).find(([name]) => name.toLowerCase() === server)?.[1],
    repeat_until: outputs.filter((name) => name !== ON_ERROR),
  };
  return own(names, key) ?? [];
}

/** Has a box offer names, as they are when it is entered.
 * @param {HTMLInputElement} box @param {string} key @param {() => string[]} names */
function suggest(box, key, names) {
  const list = h("datalist", { id: `names-${encodeURIComponent(key)}` });
  box.addEventListener("focus", () => {
    fill(list, ...names().map((value) => h("option", { value })));
    if (!list.firstChild) return;
    box.parentElement?.append(list);
    box.setAttribute("list", list.id);
  });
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
 * @param {Store} store @param {string} id @param {(id: string) => string} title
 * @param {() => void} removed */
export function wireRows(store, id, title, removed) {
  /** @param {string} node @param {string} port */
  const end = (node, port) => (node === id ? h("b", {}, port) : `${title(node)} › ${port}`);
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

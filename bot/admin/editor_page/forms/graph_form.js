/** The form for the graph as a whole. */

import { h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { withKey } from "../base/json.js";
import { t } from "../base/words.js";
import { inputsOf } from "../graph/graph.js";
import { control, converted, fieldType, labelled } from "./fields.js";

/** @import { Json } from "../graph/graph.js" */
/** @import { Store } from "../graph/store.js" */

const TYPES = ["any", "string", "number", "integer", "boolean", "array", "object"];

/** @param {Store} store */
export function graphForm(store) {
  /** @param {string} name @param {string} type @param {string} label @param {string} [about] */
  const field = (name, type, label, about) => {
    /** @param {unknown} value */
    const change = (value) => store.commit(withKey(store.graph, name, value), `form ${name}`);
    return labelled(label, control({ name, type }, store.graph[name], change), about);
  };
  const inputs = [...inputsOf(store.graph)].map(([name, entry]) => inputForm(store, name, entry));
  const more = [
    field("core", "string", t("editor.model"), t("editor.model_about")),
    field("env", "json", t("editor.env"), t("editor.env_about")),
  ];
  return [
    field("description", "textarea", t("editor.description")),
    field("description-zh", "textarea", t("editor.description_zh")),
    h("h3", {}, t("editor.inputs")),
    ...inputs,
    !inputs.length && h("p", { class: "hint" }, t("editor.no_inputs")),
    h("details", {}, h("summary", {}, t("editor.more")), h("div", { class: "slot" }, ...more)),
  ];
}

/** @param {Store} store @param {string} name @param {Json} entry */
function inputForm(store, name, entry) {
  /** @param {Json | undefined} declared @param {string} [cause] */
  const declare = (declared, cause) => {
    const global_schema = withKey(store.graph.global_schema ?? {}, name, declared);
    store.commit({ ...store.graph, global_schema }, cause);
  };
  const now = () => inputsOf(store.graph).get(name) ?? {};
  /** @param {import("../graph/catalogue.js").Field} field @param {string} label */
  const part = (field, label) => {
    /** @param {unknown} value */
    const change = (value) =>
      declare(withKey(now(), field.name, value), `form input ${name} ${field.name}`);
    return labelled(label, control(field, now()[field.name], change));
  };
  const defaultField = () => {
    const { type, default: value = "" } = now();
    const kind = fieldType(type);
    const field = { name: "default", type: kind === "textarea" ? "string" : kind };
    if (kind === "boolean")
      Object.assign(field, {
        type: "select",
        options: [{ value: undefined }, true, false],
      });
    else if (kind === "textarea" && value !== null && typeof value !== "string")
      field.type = "json";
    return part(field, t("editor.default"));
  };
  let preset = defaultField();
  /** @param {string} type */
  const retype = (type) => {
    declare(
      withKey({ ...now(), type }, "default", converted(now().default, type)),
      `form input ${name} type`,
    );
    const stale = preset;
    preset = defaultField();
    stale.replaceWith(preset);
  };
  const types = { name: "type", type: "select", options: TYPES, default: "any" };
  const unused = !inputsOf({ ...store.graph, global_schema: {} }).has(name);
  const remove = unused && iconButton("close", t("editor.remove"), () => declare(undefined));
  return h(
    "div",
    { class: "box", role: "group", "aria-label": name },
    h("div", { class: "row" }, h("b", {}, name), remove),
    labelled(t("editor.type"), control(types, entry.type, retype)),
    part({ name: "description", type: "string" }, t("editor.description")),
    preset,
    part({ name: "required", type: "boolean", default: true }, t("editor.required")),
  );
}

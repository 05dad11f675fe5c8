/** A control for each type of field. It reports a value only when a person changes it, and a
 * value that its type cannot show is edited as JSON, so nothing is bent to fit. */

import { button, fill, h } from "./dom.js";
import { entriesIn } from "./graph.js";
import { iconButton } from "./icons.js";
import { asNumber, asText, isObject, own, parse, pretty, withKey } from "./json.js";
import { t } from "./words.js";

/** @import { Field } from "./catalogue.js" */
/** Undefined takes the value away. @typedef {(value: any) => void} Change */

/** @param {string} label @param {HTMLElement} control @param {string} [about] */
export function labelled(label, control, about = "") {
  const named = control.matches("input, textarea, select") ? control : null;
  named?.setAttribute("aria-label", label);
  const frame = {
    class: "field",
    role: named ? undefined : "group",
    "aria-label": named ? undefined : label,
  };
  const hint = about && h("small", {}, about);
  return h(named ? "label" : "div", frame, h("span", {}, label), control, hint);
}

/** @param {Field} field @param {any} value @param {Change} change @returns {HTMLElement} */
export function control(field, value, change) {
  const unset = value === undefined || value === null;
  const plain = unset || typeof value !== "object" || !Number.isNaN(asNumber(value));
  if (field.type === "list" && (plain || Array.isArray(value))) return list(field, value, change);
  if (!plain) return json(field, value, change);
  if (field.type === "boolean") return tick(field, value, change);
  if (field.type === "select") return select(field, value, change);
  if (["string", "textarea", "number"].includes(field.type)) return text(field, value, change);
  return json(field, value, change);
}

/** @param {Field} field @param {any} value @param {Change} change */
function text(field, value, change) {
  const shown = asText(value ?? "");
  const placeholder = asText(field.default ?? "");
  const long = field.type === "textarea" || shown.includes("\n");
  const box = h(long ? "textarea" : "input", { value: shown, placeholder, spellcheck: false });
  box.addEventListener("input", () => {
    const typed = field.type === "number" ? box.value.normalize("NFKC").trim() : box.value;
    if (field.type !== "number" || !typed) return accept(box, change, typed || undefined);
    if (/^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/.test(typed)) accept(box, change, parse(typed));
    else objectTo(box, t("editor.want_number"));
  });
  return box;
}

/** @param {Field} field @param {any} value @param {Change} change */
function json(field, value, change) {
  const placeholder = field.default ? pretty(field.default) : "JSON";
  const box = h("textarea", {
    class: "json",
    value: pretty(value ?? undefined),
    placeholder,
    spellcheck: false,
  });
  box.addEventListener("input", () => {
    let meant;
    try {
      meant = box.value.trim() ? parse(box.value) : undefined;
    } catch (error) {
      return objectTo(box, t("editor.want_json", { cause: /** @type {Error} */ (error).message }));
    }
    accept(box, change, meant);
  });
  return box;
}

/** @param {HTMLInputElement | HTMLTextAreaElement} box @param {Change} change @param {unknown} value */
function accept(box, change, value) {
  objectTo(box, "");
  change(value);
}

/** Says under a box why its text is not taken.
 * @param {HTMLInputElement | HTMLTextAreaElement} box @param {string} why */
export function objectTo(box, why) {
  box.setCustomValidity(why);
  box.ariaInvalid = String(!!why);
  if (box.nextElementSibling?.matches(".fault")) box.nextElementSibling.remove();
  if (why) box.after(h("p", { class: "fault" }, why));
}

/** @param {Field} field @param {any} value @param {Change} change */
function tick(field, value, change) {
  const checked = asText(value ?? field.default).toLowerCase() === "true";
  const box = h("input", { type: "checkbox", checked, onchange: () => change(box.checked) });
  return box;
}

/** @param {Field} field @param {any} value @param {Change} change */
function select(field, value, change) {
  const options = (field.options ?? []).map((each) => (isObject(each) ? each : { value: each }));
  const now = value ?? field.default ?? undefined;
  if (!options.some((each) => asText(each.value) === asText(now))) options.unshift({ value: now });
  const rows = options.map(({ label, value }) =>
    h("option", { selected: asText(value) === asText(now) }, asText(label ?? value)),
  );
  const box = h("select", { onchange: () => change(options[box.selectedIndex].value) }, ...rows);
  return box;
}

/** @param {Field} field @param {any} value @param {Change} change */
function list(field, value, change) {
  const columns = field.item_schema ?? [];
  const single = typeof value === "string" && !columns.length;
  let entries = single ? [value] : entriesIn(value ?? field.default);
  const rows = h("div", { class: "rows" });
  /** @param {any[]} edited */
  const set = (edited) => {
    entries = edited;
    change(edited.filter((entry) => entry !== "" && pretty(entry) !== "{}"));
  };
  /** @param {number} index */
  const cells = (index) => {
    if (!columns.length) {
      const cell = control({ name: field.name, type: "string" }, entries[index], (typed) =>
        set(entries.with(index, typed ?? "")),
      );
      cell.ariaLabel = `${field.name} ${index + 1}`;
      return [cell];
    }
    const entry = () => (isObject(entries[index]) ? entries[index] : { name: entries[index] });
    return columns.map((column) => {
      /** @type {Change} */
      const edit = (typed) => set(entries.with(index, withKey(entry(), column.name, typed)));
      const cell = control(column, own(entry(), column.name), edit);
      cell.ariaLabel = `${field.name} ${index + 1} ${column.name}`;
      if (!cell.getAttribute("placeholder")) cell.setAttribute("placeholder", column.name);
      return cell;
    });
  };
  const add = button(
    t("editor.add"),
    () => {
      entries = [...entries, columns.length ? {} : ""];
      show();
      /** @type {HTMLElement | undefined} */ (rows.lastElementChild?.firstElementChild)?.focus();
    },
    "dashed",
  );
  /** @param {number} index */
  const drop = (index) => {
    set(entries.toSpliced(index, 1));
    show();
    add.focus();
  };
  const show = () => {
    const made = entries.map((_, index) =>
      h(
        "div",
        { class: "row" },
        ...cells(index),
        iconButton("close", t("editor.remove"), () => drop(index)),
      ),
    );
    fill(rows, ...made);
  };
  show();
  return h("div", { class: "rows" }, rows, add);
}
